"""The output of a Faster R-CNN for one image: every proposal with all that the network made of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from drivewatch.arrays import Array
from drivewatch.images import Image, Size, resize, size_of
from drivewatch.object_bundle import UNSCORED, DetectorSpec, Task
from drivewatch_monitor.objects.boxes import suppress

FINAL_NMS = 0.3


def scaled(image: Image, detector: DetectorSpec) -> tuple[Image, Array]:
    """Returns the image at the detector's scale, and the horizontal and vertical scale factors."""
    size = np.array(size_of(image))
    factor = min(detector.short_side / size.min(), detector.long_side / size.max())
    width, height = np.maximum(1, size * factor + 1e-6).astype(int).tolist()
    return resize(image, (width, height)), (width, height) / size


def softmax(logits: Array) -> Array:
    exponentials = np.exp(logits - logits.max(-1, keepdims=True), dtype=np.float64)
    shares: Array = exponentials / exponentials.sum(-1, keepdims=True)
    return shares


def log_odds_against(logits: Array, chosen: Array) -> Array:
    """Returns log((1 − p) / p) for each row's chosen class.

    It ranks as −p does, and keeps its precision where p rounds to 1.
    """
    rows, others = np.arange(len(logits)), logits.astype(np.float64)
    others[rows, chosen] = -np.inf
    odds: Array = np.logaddexp.reduce(others, axis=1) - logits[rows, chosen]
    return odds


@dataclass(frozen=True)
class DetectorOutput:
    """A detector's proposals for one image, with the network's outputs for each."""

    detector: DetectorSpec
    size: Size
    """The size of the scaled image, in whose pixels all boxes are."""
    scale: Array
    parts: dict[str, Array]
    """The network's outputs, each with a row per proposal. `InstrumentedDetector` lists them."""

    def __getitem__(self, part: str) -> Array:
        return self.parts[part]

    @cached_property
    def chances(self) -> Array:
        """Each proposal's softmax probabilities."""
        return softmax(self["logits"])

    @cached_property
    def chosen(self) -> Array:
        """Each proposal's likeliest output; 0 is the background."""
        return np.asarray(self["logits"].argmax(1))

    @cached_property
    def classes(self) -> Array:
        """Each proposal's likeliest class other than the background, which its refined box belongs to."""
        return np.asarray(np.take(self.detector.outputs, self["logits"][:, 1:].argmax(1) + 1))

    @cached_property
    def confidence(self) -> Array:
        """Each proposal's highest probability of a class other than the background."""
        return np.asarray(self.chances[:, 1:].max(1))

    def best(self, among: Array) -> Array:
        """Returns the proposals of a scored class that survive the final NMS, out of those where `among` is true."""
        indices = np.flatnonzero(among & (self.classes != UNSCORED))
        # By logit, since float32 probabilities of 1 would tie.
        strength = np.argsort(np.argsort(-log_odds_against(self["logits"], self["logits"][:, 1:].argmax(1) + 1))) + 1.0
        return indices[suppress(self["boxes"][indices], strength[indices], self.classes[indices], FINAL_NMS)]

    @cached_property
    def detections(self) -> Array:
        """The indices of the proposals that became detections."""
        return self.best(self.chosen > 0)

    def subjects(self, task: Task) -> Array:
        """Returns the proposals that a task judges: detections for `fp`, and those classed as background for `fn`."""
        return self.detections if task == "fp" else np.flatnonzero(self.chosen == 0)

    def regions(self, task: Task) -> Array:
        """Returns the boxes that a task judges: a detection's refined box, or a discarded proposal's own."""
        return np.asarray(self["boxes" if task == "fp" else "proposals"][self.subjects(task)])
