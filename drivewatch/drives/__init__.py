"""Recordings, videos, image folders and Udacity logs, all read as the frames that the bus would carry."""

from pathlib import Path

from drivewatch.drives.drive import DEFAULT_FPS, Drive, Sample
from drivewatch.drives.folder import FolderDrive
from drivewatch.drives.paths import UDACITY_LOG, drive_paths
from drivewatch.drives.recorded import RecordedDrive
from drivewatch.drives.udacity import UdacityDrive
from drivewatch.drives.video import VideoDrive
from drivewatch.errors import UserError

__all__ = ["DEFAULT_FPS", "Drive", "Sample", "drive_paths", "open_drive", "open_drives"]


def open_drive(path: Path, fps: float = DEFAULT_FPS) -> Drive:
    """Opens a drive of any kind.

    `fps` is the frame rate of an image folder; the other kinds have their own clock.
    """
    if not path.exists():
        raise UserError(f"{path} does not exist")
    if (path / UDACITY_LOG).is_file() or path.suffix.lower() == ".csv":
        return UdacityDrive(path, fps)
    if path.is_dir():
        return FolderDrive(path, fps)
    with path.open("rb") as file:
        head = file.read(32)
    if b"CARLA_RECORDER" in head:
        raise UserError(
            f"{path} is a CARLA recorder log, which holds poses but no images. Replay it on a CARLA server, "
            "and record that with `drivewatch up --record` in attach mode"
        )
    return RecordedDrive(path) if path.suffix.lower() == ".mcap" or head.startswith(b"\x89MCAP") else VideoDrive(path)


def open_drives(paths: list[Path], fps: float = DEFAULT_FPS) -> list[Drive]:
    """Opens every drive that the paths stand for, as `drive_paths` finds them."""
    return [open_drive(path, fps) for path in drive_paths(paths)]
