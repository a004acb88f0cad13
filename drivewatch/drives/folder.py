"""A folder of images as a drive, or one camera of a folder that holds several."""

from collections.abc import Iterator
from pathlib import Path

from drivewatch.camera_names import choose_camera
from drivewatch.drives.drive import Drive, Sample
from drivewatch.drives.gaps import Clock, assumed_rate, numbering_notes
from drivewatch.drives.labels import Row, labelled, read_labels
from drivewatch.drives.paths import IMAGE_SUFFIXES, camera_folders, files_in, labels_path
from drivewatch.drives.routes import Measurements, timestamps_for
from drivewatch.drives.series import counters, find_series
from drivewatch.errors import UserError
from drivewatch.images import decode
from drivewatch.messages import DEFAULT_CAMERA


class ImageFilesDrive(Drive):
    """A drive that has one image file for each frame."""

    def __init__(self, path: Path, files: list[Path], times: list[float]) -> None:
        super().__init__(path, "images")
        self.files, self.times = files, times
        self.rows: dict[int, Row] = {}
        self.lacking: list[str] = []
        """The notes that do not depend on reading its images."""

    def count(self) -> int:
        return len(self.files)

    def row_of(self, index: int) -> Row | None:
        """Returns the labels of a frame."""
        return self.rows.get(index)

    def samples(self) -> Iterator[Sample]:
        unreadable = []
        for index, (file, time) in enumerate(zip(self.files, self.times, strict=True)):
            try:
                image = decode(file.read_bytes())
            except (ValueError, FileNotFoundError, IsADirectoryError):
                unreadable.append(file.name)
                continue
            yield labelled(image, index, time, self.row_of(index))
        if len(unreadable) == len(self.files):
            raise UserError(f"none of the {len(self.files)} images of {self.path} can be found and read")
        self.notes = list(self.lacking)
        if unreadable:
            self.notes.append(f"skipped {len(unreadable)} unreadable images, first {unreadable[0]}")


class FolderDrive(ImageFilesDrive):
    """Reads one series of a folder's images, with the clock, measurements and labels beside it."""

    def __init__(self, path: Path, fps: float, camera: str = "") -> None:
        series = _series_in(path)
        if not series:
            raise UserError(f"{path} holds no images, videos, bags or recordings, and nor do its subfolders")
        strays = [name for name, files in series.items() if len(files) == 1 and name != camera]
        if len(strays) == len(series):
            strays = []
        cameras = [name for name in series if name not in strays]
        by_file = [name for name in cameras if camera.lower() in series[name][0].stem.lower()]
        if camera and len(by_file) == 1 and camera.lower() not in map(str.lower, cameras):
            camera = by_file[0]  # any part of its files' names stands for a series
        # The name of the only camera may be one that chooses its bundle, in the settings.
        is_only = len(cameras) == 1 and (camera == DEFAULT_CAMERA or series[cameras[0]][0].parent == path)
        choice = choose_camera(path, cameras, "" if is_only else camera)
        files, clock = series[choice.name], Clock()
        stamps = timestamps_for(files)
        super().__init__(path, files, [*map(clock.tick, stamps)] or [index / fps for index in range(len(files))])
        self.remarks += choice.remarks if stamps else [*choice.remarks, assumed_rate(fps)]
        if strays:
            self.remarks.append(f"no frames, by their names: {', '.join(series[name][0].name for name in strays)}")
        self.lacking = choice.notes + (clock.notes() if stamps else numbering_notes(counters(files)))
        self.rows, self.measurements = read_labels(labels_path(path), self), Measurements(files[0].parent)

    def row_of(self, index: int) -> Row | None:
        measured, stated = self.measurements.of(self.files[index], index), self.rows.get(index)
        return measured.overlaid(stated) if measured else stated


def _series_in(path: Path) -> dict[str, list[Path]]:
    """Returns every series of images in a folder and in its cameras' subfolders, by name."""
    own = files_in(path, IMAGE_SUFFIXES)
    found = find_series(own) if own else {}
    for name, folder in camera_folders(path).items():
        inner = find_series(files_in(folder, IMAGE_SUFFIXES))
        found |= {f"{name}/{title}" if len(inner) > 1 else name: files for title, files in inner.items()}
    return found
