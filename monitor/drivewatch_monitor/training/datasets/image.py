"""An image with its true boxes, and the classes that a detector is held to."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from drivewatch.errors import UserError
from drivewatch.images import Image, Size, decode, size_of
from drivewatch.messages import DONT_CARE, Box


@dataclass(frozen=True)
class LabelledImage:
    """An image file, or its bytes, with its true boxes."""

    name: str
    source: Path | bytes
    boxes: list[Box]
    declared_size: Size | None = None

    def _data(self) -> bytes:
        return self.source.read_bytes() if isinstance(self.source, Path) else self.source

    def digest(self) -> int:
        """Returns a hash of the image's bytes, which identifies it under any name."""
        return int.from_bytes(hashlib.sha256(self._data()).digest()[:7])

    def load(self) -> Image:
        """Decodes the image. Raises UserError if it is unreadable, or not of the size that its labels declare."""
        try:
            image = decode(self._data())
        except ValueError as error:
            raise UserError(f"{self.name}: {error}") from error
        if self.declared_size not in (None, size := size_of(image)):
            raise UserError(
                f"{self.name} is {size[0]}x{size[1]}, but its labels were made for {self.declared_size}; "
                "was it resized or turned afterwards?"
            )
        return image


Classes = dict[str, list[str]]
"""Each class, with the names that stand for it in label files and among a detector's outputs."""


def parse_classes(text: str) -> Classes:
    """Parses the value of `--classes`.

    `vehicle=car+truck,person` is two classes, the first of which also goes by two other names.
    """
    classes: Classes = {}
    for part in filter(str.strip, text.split(",")):
        name, _, others = (each.strip() for each in part.partition("="))
        names = list(dict.fromkeys(filter(None, (each.strip().lower() for each in (name, *others.split("+"))))))
        if not name or any(class_index(classes, each) is not None for each in names):
            raise UserError(
                f"'{part}' in --classes has no name, or repeats one; write it like vehicle=car+truck,person"
            )
        classes[name] = names
    return classes


def classes_in(images: Iterable[LabelledImage]) -> Classes:
    """Returns a class for each label in the images, ignoring case."""
    names = {box.label.lower(): box.label for image in images for box in image.boxes if box.label != DONT_CARE}
    return {names[key]: [key] for key in sorted(names)}


def class_index(classes: Classes, label: str) -> int | None:
    """Returns the index of the class that a label stands for, or None."""
    return next((index for index, names in enumerate(classes.values()) if label.lower() in names), None)
