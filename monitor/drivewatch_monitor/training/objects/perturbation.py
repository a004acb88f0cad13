"""The two scores that run the detector again on an image after nudging it towards what they take for normal."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from drivewatch.arrays import Array
from drivewatch.images import Image
from drivewatch.object_bundle import Task
from drivewatch_monitor.objects.detector_output import DetectorOutput, scaled
from drivewatch_monitor.objects.scores import Fitted, Score
from drivewatch_monitor.training.objects.instrumented import InstrumentedDetector, as_input

EPSILONS = np.linspace(0, 0.004, 21).tolist()


def _loss(score: Score, values: Tensor, fitted: Fitted) -> Tensor:
    if score.part == "logits":
        return -values.double().log_softmax(1).amax(1).sum()
    whitening, means = (torch.from_numpy(fitted[name]).to(values) for name in ("whitening", "means"))
    return ((values @ whitening)[:, None] - means).square().sum(2).amin(1).sum()


def perturbed_novelty(
    instrumented: InstrumentedDetector,
    image: Image,
    output: DetectorOutput,
    task: Task,
    score: Score,
    fitted: Fitted,
    epsilons: Sequence[float],
) -> Iterator[Array]:
    """Yields, for each ε, the score at x − ε sign(∇ₓ loss), with the loss summed over the image's subjects.

    The first pass's proposals are kept: on the nudged image the proposal network would find others.
    """
    proposals = torch.from_numpy(output["proposals"][output.subjects(task)]).to(instrumented.device)
    if not len(proposals):
        yield from (np.zeros(0) for _ in epsilons)
        return
    resized, _ = scaled(image, instrumented.detector)
    pixels = as_input(torch.from_numpy(resized).to(instrumented.device)).requires_grad_()
    (gradient,) = torch.autograd.grad(
        _loss(score, instrumented.classify(pixels, proposals)[score.part], fitted), pixels
    )
    for epsilon in epsilons:
        values = instrumented.classify(pixels.detach() - epsilon * gradient.sign(), proposals)[score.part]
        yield score.formula(values.detach().cpu().numpy(), fitted)
