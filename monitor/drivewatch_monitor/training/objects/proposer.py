"""Training the verifier's proposer."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from drivewatch.arrays import Array
from drivewatch.progress import ProgressBar
from drivewatch_monitor.objects.boxes import covered, sides
from drivewatch_monitor.objects.verifier import STRIDE
from drivewatch_monitor.training.objects.augmentation import reframe, relight
from drivewatch_monitor.training.objects.optimise import device, optimise
from drivewatch_monitor.training.objects.sampling import ImageSampler
from drivewatch_monitor.training.objects.truth import TrueBoxes
from drivewatch_monitor.training.objects.verifier_networks import USUAL_SIDE_PX, ProposerNetwork

WINDOW, BATCH, RATES = (192, 128), 8, (1.5e-4, 1.5e-3)
SPREAD_SHARE, LEAST_SPREAD_PX = 0.16, 3.5
POSITIVE_HEAT, FOCUS = 0.2, 1.5
CELLS = np.stack(np.meshgrid(*(np.arange(STRIDE / 2, side, STRIDE) for side in WINDOW)), -1).reshape(-1, 2)


def _targets(truth: TrueBoxes, classes: int) -> tuple[Array, Array, Array]:
    """Returns each cell's heat for each class, its object's box, and whether it counts.

    An object's heat is a bell around its centre, which is 1 in the nearest cell.
    """
    centres, spreads = (
        truth.boxes.reshape(-1, 2, 2).mean(1),
        np.maximum(LEAST_SPREAD_PX, SPREAD_SHARE * sides(truth.boxes)),
    )
    distances = np.square((CELLS[:, None] - centres) / spreads).sum(2) / 2
    # The first column stands for no object.
    bells = np.column_stack([np.zeros(len(CELLS)), np.exp(distances.min(0) - distances)])
    nearest, heat = bells.argmax(1), bells.max(1)
    heats = heat[:, None] * (np.append(-1, truth.classes)[nearest, None] == np.arange(classes))
    counts = (covered(np.hstack([CELLS - 1, CELLS + 1]), truth.ignored) < 0.5) | (heat > POSITIVE_HEAT)
    return heats, np.vstack([(0, 0, 1, 1), truth.boxes])[nearest], counts


def train_proposer(sampler: ImageSampler, steps: int, rng: Generator, track: ProgressBar) -> ProposerNetwork:
    """Trains on small windows around the objects, with a focal loss on the heat and GIoU on the boxes."""
    classes = len(sampler.detector.classes)
    network = ProposerNetwork(classes).to(device(), memory_format=torch.channels_last)  # type: ignore[call-overload]

    def next_loss() -> Tensor:
        windows = [reframe(image, truth, WINDOW, rng, stretch=0.18) for _, image, truth in sampler.draw(BATCH, rng)]
        images = np.array([relight(image, rng, weather_share=0.3) for image, _ in windows])
        targets = zip(*(_targets(truth, classes) for _, truth in windows), strict=True)
        heats, true_boxes, counts = (torch.tensor(np.array(each), device=device()).float() for each in targets)
        logits, boxes = network(torch.from_numpy(images).to(device()))
        # A large object has many warm cells, and each of them counts for less.
        heat, extent = heats.amax(2), (true_boxes[..., 2:] - true_boxes[..., :2]).prod(2).sqrt()
        positive, share = heat > POSITIVE_HEAT, USUAL_SIDE_PX / extent.clamp(min=USUAL_SIDE_PX)
        errors = functional.binary_cross_entropy_with_logits(logits, heats, reduction="none")
        focal = (errors * (logits.sigmoid() - heats).abs().pow(FOCUS)).sum(2) * counts * torch.where(positive, share, 1)
        weights = (heat * share)[positive]
        misfit = (generalized_box_iou_loss(boxes[positive], true_boxes[positive]) * weights).sum() / (weights.sum() + 1)
        loss: Tensor = focal.sum() / (2 * BATCH) + 2 * misfit
        return loss

    trained: ProposerNetwork = optimise(
        network, next_loss, RATES, steps, track(range(steps), "Training the proposer", steps)
    )
    return trained
