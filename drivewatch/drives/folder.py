"""A folder of images as a drive, in natural order of their names."""

from collections.abc import Iterator
from pathlib import Path

from natsort import natsorted, ns

from drivewatch.drives.drive import Drive, Sample
from drivewatch.drives.labels import labelled, read_labels
from drivewatch.errors import UserError
from drivewatch.images import decode

SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"}


class FolderDrive(Drive):
    def __init__(self, path: Path, fps: float) -> None:
        super().__init__(path, "images")
        self.fps = fps
        pictures = (file for file in path.iterdir() if file.suffix.lower() in SUFFIXES and file.name[0] != ".")
        self.files = natsorted(pictures, key=lambda file: file.name, alg=ns.IGNORECASE)
        if not self.files:
            raise UserError(f"{path} holds no images; if it holds recordings or videos, name the files themselves")
        self.rows = read_labels(Path(f"{path.resolve()}.csv"), self)

    def count(self) -> int:
        return len(self.files)

    def samples(self) -> Iterator[Sample]:
        unreadable = []
        for index, file in enumerate(self.files):
            try:
                image = decode(file.read_bytes())
            except ValueError:
                unreadable.append(file.name)
                continue
            yield labelled(image, index, index / self.fps, self.rows)
        if len(unreadable) == len(self.files):
            raise UserError(f"none of the {len(self.files)} images in {self.path} can be read")
        self.notes = [f"skipped {len(unreadable)} unreadable images, first {unreadable[0]}"] if unreadable else []
