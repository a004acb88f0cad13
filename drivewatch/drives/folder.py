"""A folder of images as a drive, in natural order of their names."""

import re
from collections.abc import Iterator
from pathlib import Path

from drivewatch.drives.drive import Drive, Sample
from drivewatch.drives.gaps import numbering_notes
from drivewatch.drives.labels import Row, labelled, read_labels
from drivewatch.drives.paths import IMAGE_SUFFIXES, files_in, labels_path
from drivewatch.errors import UserError
from drivewatch.images import decode

_NUMBERED = re.compile(r"(.*?)(\d{1,30})(\D*)")


class ImageFilesDrive(Drive):
    """A drive that has one image file for each frame."""

    def __init__(self, path: Path, files: list[Path], times: list[float]) -> None:
        super().__init__(path, "images")
        self.files, self.times = files, times
        self.rows: dict[int, Row] = {}
        self.gaps: list[str] = []

    def count(self) -> int:
        return len(self.files)

    def samples(self) -> Iterator[Sample]:
        unreadable = []
        for index, (file, time) in enumerate(zip(self.files, self.times, strict=True)):
            try:
                image = decode(file.read_bytes())
            except (ValueError, FileNotFoundError, IsADirectoryError):
                unreadable.append(file.name)
                continue
            yield labelled(image, index, time, self.rows)
        if len(unreadable) == len(self.files):
            raise UserError(f"none of the {len(self.files)} images of {self.path} can be found and read")
        self.notes = list(self.gaps)
        if unreadable:
            self.notes.append(f"skipped {len(unreadable)} unreadable images, first {unreadable[0]}")


class FolderDrive(ImageFilesDrive):
    """Reads a folder of images at a fixed frame rate, with the labels beside it."""

    def __init__(self, path: Path, fps: float) -> None:
        files = files_in(path, IMAGE_SUFFIXES)
        if not files:
            raise UserError(f"{path} holds no images, videos or recordings; name the folder that does")
        super().__init__(path, files, [index / fps for index in range(len(files))])
        self.rows = read_labels(labels_path(path), self)
        self.gaps = numbering_notes(_numbers(files))


def _numbers(files: list[Path]) -> list[int]:
    """Returns the files' numbers if their names differ only in a last number, and otherwise an empty list."""
    names = [found for file in files if (found := _NUMBERED.fullmatch(file.stem.lower()))]
    alike = len(names) == len(files) and len({(name[1], name[3]) for name in names}) == 1
    return [int(name[2]) for name in names] if alike else []
