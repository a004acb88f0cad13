"""Drawing training images at a detector's scale."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from drivewatch.images import Image
from drivewatch.object_bundle import DetectorSpec
from drivewatch_monitor.objects.detector_output import scaled
from drivewatch_monitor.training.datasets.image import LabelledImage
from drivewatch_monitor.training.objects.truth import TrueBoxes


class ImageSampler:
    """Draws images at random, and more often those with more objects."""

    def __init__(self, images: list[LabelledImage], detector: DetectorSpec) -> None:
        self.images, self.detector = images, detector
        self.truths = [TrueBoxes.of(image.boxes, detector.classes) for image in images]
        weights = np.array([0.3 + np.sqrt(len(truth.boxes)) for truth in self.truths])
        self.chances = weights / weights.sum()

    def draw(self, count: int, rng: Generator) -> Iterator[tuple[int, Image, TrueBoxes]]:
        """Yields images, each with its index and its true boxes."""
        for index in rng.choice(len(self.images), count, p=self.chances).tolist():
            pixels, scale = scaled(self.images[index].load(), self.detector)
            yield index, pixels, self.truths[index].moved(scale, np.zeros(2))
