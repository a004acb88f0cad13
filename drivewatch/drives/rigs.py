"""Choosing a camera where each has a video or a folder of its own, which would otherwise count as a drive."""

from pathlib import Path
from typing import NamedTuple

from drivewatch.camera_names import has_part
from drivewatch.drives.paths import drive_paths, first_few, is_plain


class ChosenDrives(NamedTuple):
    """The drives to read, with what there is to say about the choice."""

    paths: list[Path]
    remarks: list[str]


def choose_drives(paths: list[Path], camera: str) -> ChosenDrives:
    """Returns the drives that these paths stand for, without those of other cameras.

    Where a video or a subfolder has the camera's name, those of its kind beside it are the other cameras.
    """
    if not (camera := camera.strip("/")):
        return ChosenDrives(drive_paths(paths), [])
    chosen: dict[Path, Path] = {}
    remarks = []
    for path in paths:
        drives = drive_paths([path])
        others, unnamed = _sort_out(path, drives, camera)
        left_out = set(others)
        for each in drives:
            if each not in left_out:
                chosen.setdefault(each.resolve(), each)
        if others:
            remarks.append(f"{path}: with --camera {camera}, left out as other cameras: {_listed(others, path)}")
        if unnamed and len(drives) > 1:
            remarks.append(f"{path}: not named '{camera}', and read as drives all the same: {_listed(unnamed, path)}")
    return ChosenDrives(list(chosen.values()), remarks)


def _sort_out(root: Path, drives: list[Path], camera: str) -> tuple[list[Path], list[Path]]:
    """Returns a folder's drives that are of other cameras, and the plain ones of which the name tells nothing."""
    levels = {
        drive: [each for each in (drive, *drive.parents) if root in each.parents] for drive in filter(is_plain, drives)
    }
    rigs = {
        (entry.parent, entry.is_dir())
        for entries in levels.values()
        for entry in entries
        if camera.lower() in (entry.name.lower(), entry.stem.lower())
    }
    others, unnamed = [], []
    for drive, entries in levels.items():
        if any(has_part(entry.name, camera) for entry in entries):
            continue
        if any((entry.parent, entry.is_dir()) in rigs for entry in entries):
            others.append(drive)
        elif not (drive.is_dir() and any(camera.lower() in file.name.lower() for file in drive.iterdir())):
            unnamed.append(drive)
    return others, unnamed


def _listed(drives: list[Path], root: Path) -> str:
    return first_few([str(each.relative_to(root)) for each in drives])
