"""A folder of images as a drive, in natural order of their names."""

from collections.abc import Iterator
from pathlib import Path

from natsort import natsorted, ns

from drivewatch.drives.drive import Drive, Sample
from drivewatch.drives.labels import Row, labelled, read_labels
from drivewatch.errors import UserError
from drivewatch.images import decode

SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"}


class PictureDrive(Drive):
    """A file for each frame."""

    def __init__(self, path: Path, files: list[Path], times: list[float]) -> None:
        super().__init__(path, "images")
        self.files, self.times = files, times
        self.rows: dict[int, Row] = {}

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
        self.notes = [f"skipped {len(unreadable)} unreadable images, first {unreadable[0]}"] if unreadable else []


class FolderDrive(PictureDrive):
    def __init__(self, path: Path, fps: float) -> None:
        pictures = (file for file in path.iterdir() if file.suffix.lower() in SUFFIXES and file.name[0] != ".")
        files = natsorted(pictures, key=lambda file: file.name, alg=ns.IGNORECASE)
        if not files:
            raise UserError(f"{path} holds no images; if it holds recordings or videos, name the files themselves")
        super().__init__(path, files, [index / fps for index in range(len(files))])
        self.rows = read_labels(Path(f"{path.resolve()}.csv"), self)
