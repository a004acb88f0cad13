"""An image's true boxes, as arrays of the classes that a detector is held to."""

from dataclasses import dataclass, replace

import numpy as np

from drivewatch.arrays import Array
from drivewatch.messages import DONT_CARE, Box
from drivewatch_monitor.objects.boxes import as_array
from drivewatch_monitor.training.datasets.image import Classes, class_index


@dataclass(frozen=True)
class TrueBoxes:
    """An image's true boxes with their class indices, and its regions to ignore."""

    boxes: Array
    classes: Array
    others: Array
    """Labelled objects of classes that the detector is not meant to find."""
    ignored: Array

    @classmethod
    def of(cls, labels: list[Box], classes: Classes) -> "TrueBoxes":
        objects = [(box, class_index(classes, box.label)) for box in labels if box.label != DONT_CARE]
        objects = [(box, index) for box, index in objects if box.right > box.left and box.bottom > box.top]
        return cls(
            as_array(box for box, index in objects if index is not None),
            np.array([index for _, index in objects if index is not None], int),
            as_array(box for box, index in objects if index is None),
            as_array(box for box in labels if box.label == DONT_CARE),
        )

    def moved(self, scale: Array, shift: Array) -> "TrueBoxes":
        """Returns the boxes under x → scale · x + shift. A negative scale mirrors."""

        def move(boxes: Array) -> Array:
            return np.sort(boxes.reshape(-1, 2, 2) * scale + shift, axis=1).reshape(-1, 4).astype(np.float32)

        return replace(self, boxes=move(self.boxes), others=move(self.others), ignored=move(self.ignored))
