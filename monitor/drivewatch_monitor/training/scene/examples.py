"""Teaching a name from a short clip of a shift."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from drivewatch.arrays import Array
from drivewatch.drives import Drive
from drivewatch.errors import WeakExample
from drivewatch.images import Image, Size
from drivewatch_monitor.training.footage import Footage
from drivewatch_monitor.training.scene.augmentation import Factor, example_unit, vary
from drivewatch_monitor.training.scene.novelty import Novelty
from drivewatch_monitor.training.scene.samples import Sampler

LEAST_FRAMES, MOST_FRAMES = 5, 300
SAMPLES = 600
STRENGTH = 0.8
"""The target of a unit for the frames of its example."""
NOMINAL_QUANTILE = 0.98


@dataclass(frozen=True)
class ExampleClip:
    """A short drive that shows a shift, with the name to give that shift."""

    name: str
    drive: Drive


def read_example(clip: ExampleClip, footage: Footage, size: Size) -> list[Image]:
    """Returns an even sample of the clip's frames, without any that its labels call nominal."""
    stride = max(1, (clip.drive.count() + MOST_FRAMES - 1) // MOST_FRAMES)
    shifted = (sample for sample in clip.drive.samples() if sample.shift != [])
    return [footage.image(clip.drive, sample, size) for n, sample in enumerate(shifted) if n % stride == 0]


def shifted_frames(
    clip: ExampleClip, images: list[Image], sampler: Sampler, novelty: Novelty, nominal: Tensor
) -> list[Image]:
    """Returns the images that differ from nominal, since a clip may begin before its shift.

    `nominal` has the distances of nominal frames.
    """
    if images:
        found = sampler.features(images)
        distances = novelty(torch.from_numpy(found.scene), torch.from_numpy(found.road)).scores
        excess = (distances / nominal.quantile(NOMINAL_QUANTILE, dim=0)).amax(1) - 1
        least = max(0.0, 0.3 * float(excess.quantile(0.8)))
        images = [image for image, value in zip(images, excess, strict=True) if value > least]
    if len(images) < LEAST_FRAMES:
        raise WeakExample(
            clip.name,
            f"{clip.drive.path} cannot teach '{clip.name}': {len(images)} of its frames are shifted, and it takes "
            f"{LEAST_FRAMES}. The others look like the nominal drives, or are labelled as nominal",
        )
    return images


def example_samples(
    name: str, images: list[Image], factors: Sequence[Factor], sampler: Sampler, nominal: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns β-VAE inputs and targets: varied frames of the clip, and nominal frames moved as far in its direction.

    The latter keep the unit from learning the clip's place instead of its shift.
    """
    unit = [factor.unit for factor in factors].index(example_unit(name))
    targets = np.zeros(len(factors), np.float32)
    targets[unit] = STRENGTH

    def make(number: int, rng: Generator) -> tuple[Image, Array]:
        return vary(images[number % len(images)], rng), targets

    shown = sampler.draw(make, SAMPLES, f"Learning {name}")
    share = torch.empty(SAMPLES, 1).uniform_(0.5, 1.2)
    direction = shown.inputs.mean(0) - nominal.mean(0)
    moved = nominal[torch.randint(len(nominal), (SAMPLES,))] + share * direction
    return torch.cat([shown.inputs, moved]), torch.cat([shown.targets, share * shown.targets])
