"""Recordings, videos, bags, image folders and driving logs, all read as the frames that the bus would carry."""

import logging
from pathlib import Path
from typing import Literal

from drivewatch.drives.donkey import TubDrive
from drivewatch.drives.drive import DEFAULT_FPS, Drive, Sample
from drivewatch.drives.folder import FolderDrive
from drivewatch.drives.paths import drive_paths, is_bag_folder, is_tub, udacity_log
from drivewatch.drives.recorded import RecordedDrive
from drivewatch.drives.rigs import choose_drives
from drivewatch.drives.udacity import UdacityDrive
from drivewatch.drives.video import VideoDrive
from drivewatch.errors import UserError
from drivewatch.recording import ForeignMcap, Recording

__all__ = ["DEFAULT_FPS", "Drive", "Sample", "check_fps", "drive_paths", "open_drive", "open_drives"]
log = logging.getLogger(__name__)


def check_fps(fps: float) -> float:
    """Returns a frame rate, and raises if it is out of range."""
    if not 1 <= fps <= 240:
        raise UserError(f"the frame rate is from 1 to 240, and not {fps}")
    return fps


def open_drive(path: Path, fps: float = DEFAULT_FPS, camera: str = "") -> Drive:
    """Opens a drive of any kind.

    `fps` is the frame rate of a drive that has no clock. `camera` picks one of several: a recording's camera, a bag's
    topic, a subfolder or a series of file names.
    """
    check_fps(fps)
    if not path.exists():
        raise UserError(f"{path} does not exist")
    if path.is_dir():
        return _open_folder(path, fps, camera)
    if path.suffix.lower() == ".csv":
        return UdacityDrive(path, path, fps)
    with path.open("rb") as file:
        head = file.read(32)
    if b"CARLA_RECORDER" in head:
        raise UserError(
            f"{path} is a CARLA recorder log, which holds poses but no images. Replay it on a CARLA server, "
            "and record that with `drivewatch up --record` in attach mode"
        )
    is_part = path.suffix.lower() in (".db3", ".mcap", ".zstd") and is_bag_folder(path.parent)
    if is_part and b"zstd" in (path.parent / "metadata.yaml").read_bytes():
        raise UserError(f"{path} is a part of a compressed ROS 2 bag; name its folder, {path.parent}")
    if head.startswith(b"\x89MCAP") or path.suffix.lower() == ".mcap":
        try:
            drive = RecordedDrive(Recording(path))
        except ForeignMcap:
            return _open_bag(path, camera, "mcap")
        return drive.only(camera) if camera else drive
    if head.startswith(b"#ROSBAG") or path.suffix.lower() == ".bag":
        return _open_bag(path, camera, "ros1")
    if head.startswith(b"SQLite format") or path.suffix.lower() == ".db3":
        return _open_bag(path, camera, "ros2")
    return VideoDrive(path, fps)


def _open_folder(path: Path, fps: float, camera: str) -> Drive:
    if log := udacity_log(path):
        return UdacityDrive(path, log, fps)
    if is_tub(path):
        return TubDrive(path, path, fps)
    if path.resolve().name == "images" and is_tub(path.resolve().parent):
        return TubDrive(path, path.resolve().parent, fps)
    if is_bag_folder(path):
        return _open_bag(path, camera, "ros2")
    drives = choose_drives([path], camera).paths
    if len(drives) > 1 and path not in drives:
        raise UserError(f"{path} holds {len(drives)} drives, such as {drives[0]}; name one")
    return FolderDrive(path, fps, camera) if path in drives else open_drive(drives[0], fps, camera)


def _open_bag(path: Path, camera: str, storage: Literal["mcap", "ros1", "ros2"]) -> Drive:
    from drivewatch.drives.bag import BagDrive  # its libraries are slow to import
    from drivewatch.drives.bag_files import McapBag, RosBag

    return BagDrive(path, McapBag(path) if storage == "mcap" else RosBag(path, storage == "ros1"), camera)


def open_drives(paths: list[Path], fps: float = DEFAULT_FPS, camera: str | None = "") -> list[Drive]:
    """Opens every drive that the paths stand for, with each stream of a recording as a drive of its own.

    A recording of several cameras needs `camera` to pick one, unless that is None, which takes them all.
    """
    drives: list[Drive] = []
    chosen = choose_drives(paths, camera or "")
    for remark in chosen.remarks:
        log.warning("%s", remark)
    for path in chosen.paths:
        drive = open_drive(path, fps, camera or "")
        if not isinstance(drive, RecordedDrive):
            drives.append(drive)
        elif camera is None or len(drive.cameras()) < 2:
            drives += drive.by_stream()
        else:
            raise UserError(f"{path} has the cameras {' and '.join(drive.cameras())}; choose one with --camera")
    return drives
