"""Recordings, videos, image folders and Udacity logs, all read as the frames that the bus would carry."""

from pathlib import Path

from drivewatch.drives.drive import DEFAULT_FPS, Drive, Sample
from drivewatch.drives.folder import FolderDrive
from drivewatch.drives.paths import UDACITY_LOG, drive_paths
from drivewatch.drives.recorded import RecordedDrive
from drivewatch.drives.udacity import UdacityDrive
from drivewatch.drives.video import VideoDrive
from drivewatch.errors import UserError
from drivewatch.recording import Recording

__all__ = ["DEFAULT_FPS", "Drive", "Sample", "check_fps", "drive_paths", "open_drive", "open_drives"]


def check_fps(fps: float) -> float:
    """Returns a frame rate, and raises if it is out of range."""
    if not 1 <= fps <= 240:
        raise UserError(f"the frame rate is from 1 to 240, and not {fps}")
    return fps


def open_drive(path: Path, fps: float = DEFAULT_FPS, camera: str = "") -> Drive:
    """Opens a drive of any kind.

    `fps` is the frame rate of an image folder; the other kinds have their own clock. Of a recording, `camera`
    picks one camera.
    """
    check_fps(fps)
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
    if path.suffix.lower() != ".mcap" and not head.startswith(b"\x89MCAP"):
        return VideoDrive(path)
    drive = RecordedDrive(Recording(path))
    return drive.only(camera) if camera else drive


def open_drives(paths: list[Path], fps: float = DEFAULT_FPS, camera: str | None = "") -> list[Drive]:
    """Opens every drive that the paths stand for, with each stream of a recording as a drive of its own.

    A recording of several cameras needs `camera` to pick one, unless that is None, which takes them all.
    """
    drives: list[Drive] = []
    for path in drive_paths(paths):
        drive = open_drive(path, fps, camera or "")
        if not isinstance(drive, RecordedDrive):
            drives.append(drive)
        elif camera is None or len(drive.cameras()) < 2:
            drives += drive.by_stream()
        else:
            raise UserError(f"{path} has the cameras {' and '.join(drive.cameras())}; choose one with --camera")
    return drives
