"""Training the verifier's classifier, chiefly on the places where its proposer goes wrong."""

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from drivewatch.arrays import Array
from drivewatch.images import Image, size_of
from drivewatch.progress import ProgressBar
from drivewatch_monitor.objects.boxes import covered, iou, sides
from drivewatch_monitor.objects.verifier import CROP_SIDE, SAME_OBJECT_IOU, Proposer, crop
from drivewatch_monitor.training.objects.augmentation import relight
from drivewatch_monitor.training.objects.optimise import device, optimise
from drivewatch_monitor.training.objects.outcomes import IGNORED_SHARE
from drivewatch_monitor.training.objects.sampling import ImageSampler
from drivewatch_monitor.training.objects.truth import TrueBoxes
from drivewatch_monitor.training.objects.verifier_networks import ClassifierNetwork

IMAGES_A_STEP, RATES = 8, (5e-5, 2e-3)
TIGHT, LOOSE = 0.08, 0.3
"""How far a box's edges are moved at random, as a share of its sides."""
SOFT_IOU, LEAST_MISTAKE_PX, BLURRED_SHARE = 0.06, 11, 0.4


def _mistakes(proposer: Proposer, image: Image, truth: TrueBoxes, rng: Generator) -> Array:
    """Returns the proposer's surest candidates that lie on no object, in the image under other light."""
    boxes = proposer(relight(image, rng, weather_share=0.4)).boxes
    wrong = (iou(boxes, truth.boxes).max(1, initial=0) < SAME_OBJECT_IOU) & (sides(boxes)[:, 1] > LEAST_MISTAKE_PX)
    return np.asarray(boxes[wrong][:12])


def _boxes_in(image: Image, truth: TrueBoxes, mistakes: Array, rng: Generator) -> Array:
    """Returns three boxes to learn from: an object, a mistake, and a loose box, a look-alike or any place."""
    extent = np.exp(rng.uniform(np.log(12), np.log(160)) + rng.normal(0, 0.25, 2))
    corner = rng.random(2) * size_of(image) - extent / 2
    anywhere = np.concatenate([corner, corner + extent])[None]
    third = ((truth.boxes, LOOSE), (truth.others, TIGHT), (anywhere, TIGHT))[rng.choice(3, p=(0.35, 0.4, 0.25))]
    boxes = []
    for pool, spread in ((truth.boxes, TIGHT), (mistakes, TIGHT), third):
        box = rng.choice(next(each for each in (pool, mistakes, anywhere) if len(each)))
        boxes.append(np.sort((box + np.tile(sides(box), 2) * rng.normal(0, spread, 4)).reshape(2, 2), axis=0).ravel())
    return np.array(boxes)


def _augmented(image: Image, box: Array, rng: Generator) -> Image:
    patch = crop(image, box, mirrored=rng.random() < 0.5)
    if rng.random() < BLURRED_SHARE:  # as if it were farther off
        side = int(rng.uniform(0.3, 0.8) * CROP_SIDE)
        patch = cv2.resize(cv2.resize(patch, (side, side), interpolation=cv2.INTER_AREA), (CROP_SIDE, CROP_SIDE))
    return relight(patch, rng, weather_share=0.3)


def train_classifier(
    sampler: ImageSampler, proposer: Proposer, steps: int, rng: Generator, track: ProgressBar
) -> ClassifierNetwork:
    """Trains on crops. A box counts as on an object from an IoU of 0.3, so that a loose one is not taken for none."""
    network = ClassifierNetwork().to(device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    mistakes: dict[int, Array] = {}

    def next_loss() -> Tensor:
        crops: list[Image] = []
        overlaps, counts = [], []
        for index, image, truth in sampler.draw(IMAGES_A_STEP, rng):
            # A few images are searched in each step, so that a short fit stays short.
            if not crops or (index not in mistakes and rng.random() < 0.25):
                mistakes[index] = _mistakes(proposer, image, truth, rng)
            boxes = _boxes_in(image, truth, mistakes.get(index, truth.boxes[:0]), rng)
            crops += [_augmented(image, box, rng) for box in boxes]
            overlaps += iou(boxes, truth.boxes).max(1, initial=0).tolist()
            counts += (covered(boxes, truth.ignored) <= IGNORED_SHARE).tolist()
        overlap, weights = (torch.tensor(each, device=device()).float() for each in (overlaps, counts))
        wanted = torch.stack([((overlap - SAME_OBJECT_IOU) / SOFT_IOU).sigmoid(), overlap], 1)
        logits = network(torch.from_numpy(np.array(crops)).to(device()))
        return functional.binary_cross_entropy_with_logits(logits, wanted, weights[:, None])

    trained: ClassifierNetwork = optimise(
        network, next_loss, RATES, steps, track(range(steps), "Training the classifier", steps)
    )
    return trained
