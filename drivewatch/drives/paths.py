"""Which drives a path stands for, and which files belong to a drive."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

import av

from drivewatch.camera_names import is_colour, names_a_camera

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"}
VIDEO_SUFFIXES = {
    *(".3gp", ".asf", ".avi", ".flv", ".h264", ".h265", ".hevc", ".m2ts", ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov"),
    *(".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv", ".y4m", ".264", ".265"),
}
BAG_SUFFIXES = {".active", ".bag", ".db3", ".mcap"}
"""ROS 1 calls a bag `.bag.active` until it is closed."""
DRIVE_SUFFIXES = VIDEO_SUFFIXES | BAG_SUFFIXES
TRIED_PER_SUFFIX = 5
TEXT_FORMATS = ("tty", "bin", "adf", "idf", "xbin")
"""FFmpeg takes text files for animations of a terminal."""
UDACITY_LOG = "driving_log.csv"
ROUTE_FOLDERS = {"anno", "measurements", "oxts"}
"""Subfolders that hold a route's speed and steering, beside its cameras."""


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return [entry for entry in entries if entry.name[0] != "."]


def _suffix(name: str) -> str:
    return name[name.rindex(".") :].lower() if "." in name else ""


def _names_in(folder: Path, suffixes: Collection[str]) -> list[str]:
    """Returns the names that `files_in` lists, in any order. For a large folder, paths take far longer to make."""
    return [entry.name for entry in _entries(folder) if _suffix(entry.name) in suffixes and not entry.is_dir()]


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Returns the folder's files with these suffixes, without the hidden ones."""
    return [folder / name for name in sorted(_names_in(folder, suffixes))]


def _subfolders(folder: Path) -> list[Path]:
    return [folder / name for name in sorted(entry.name for entry in _entries(folder) if entry.is_dir())]


def in_any_case(path: Path) -> Path:
    """Returns the file of this name in any letter case, or the path itself if there is none."""
    if path.exists() or not path.parent.is_dir():
        return path
    wanted = path.name.lower()
    return path.parent / min(
        (each.name for each in _entries(path.parent) if each.name.lower() == wanted), default=path.name
    )


def labels_path(drive: Path) -> Path:
    """Returns the path where the labels of a drive are, if it has any."""
    return in_any_case(Path(f"{drive.resolve()}.csv") if drive.is_dir() else drive.with_suffix(".csv"))


def udacity_log(folder: Path) -> Path | None:
    log = in_any_case(folder / UDACITY_LOG)
    return log if log.is_file() else None


def is_tub(folder: Path) -> bool:
    """Says whether a folder is a DonkeyCar tub, of either version."""
    return any(folder.glob("*.catalog")) or ((folder / "meta.json").is_file() and any(folder.glob("record_*.json")))


def is_bag_folder(folder: Path) -> bool:
    """Says whether a folder is a ROS 2 bag."""
    return (folder / "metadata.yaml").is_file() and bool(files_in(folder, {".db3", ".mcap", ".zstd"}))


def camera_folders(folder: Path, depth: int = 2) -> dict[str, Path]:
    """Returns the subfolders of a route that hold its cameras' images, by name. A folder of drives has none."""
    subfolders = _subfolders(folder)
    is_route = any(each.name.lower() in ROUTE_FOLDERS for each in subfolders)
    cameras: dict[str, Path] = {}
    others = 0
    for each in subfolders:
        if not (is_route or names_a_camera(each.name)):
            others += _holds_footage(each)
        elif _names_in(each, IMAGE_SUFFIXES):
            cameras[each.name] = each
        elif data := [inner for inner in sorted(each.glob("data*/")) if _names_in(inner, IMAGE_SUFFIXES)]:
            cameras[each.name] = data[0]
        elif depth > 1:
            cameras |= {f"{each.name}/{name}": inner for name, inner in camera_folders(each, depth - 1).items()}
    if len(cameras) < others:
        return {}
    if cameras and not any(map(is_colour, cameras)):  # the photographs are in a folder of some other name
        cameras |= {each.name: each for each in subfolders if _names_in(each, IMAGE_SUFFIXES)}
    if not cameras and [each.name for each in subfolders] == ["data"] and (folder / "timestamps.txt").is_file():
        return {"data": folder / "data"}
    return cameras


def files_read_for(drive: Path) -> list[Path]:
    """Returns the drive, and every file that is or would be read as a part of it, apart from its images."""
    if not drive.is_dir():
        return [drive, labels_path(drive)] if drive.exists() else [drive]
    records = []
    if is_tub(drive) or camera_folders(drive):
        records = [*drive.glob("*.json"), *(file for name in ROUTE_FOLDERS for file in (drive / name).glob("*.json"))]
    return [drive, labels_path(drive), udacity_log(drive) or drive / UDACITY_LOG, *records]


def _is_one_drive(folder: Path) -> bool:
    """Says whether a folder is a drive by its layout, so that all in it belongs to that drive."""
    return bool(udacity_log(folder)) or is_tub(folder) or is_bag_folder(folder)


def _drives_in(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Yields the drives that a folder stands for, which may be itself.

    Up to one image for each drive in it, and one more, count as cover images. With more, it is a drive of images.
    """
    if folder.resolve() in seen:  # links may go round in a circle
        return
    seen.add(folder.resolve())
    if _is_one_drive(folder):
        yield folder
        return
    files, images = files_in(folder, DRIVE_SUFFIXES), _names_in(folder, IMAGE_SUFFIXES)
    cameras = camera_folders(folder)
    inner = [] if cameras else [each for each in _subfolders(folder) if _holds_footage(each)]
    has_covers = (files or inner) and len(images) <= len(files) + len(inner) + 1
    if cameras or (images and not has_covers):
        bags = [file for file in files if file.suffix.lower() in BAG_SUFFIXES]
        yield from bags if bags and not cameras else [folder, *(files if cameras else ())]
        return
    yield from files
    for each in inner:
        yield from _drives_in(each, seen)


def is_plain(drive: Path) -> bool:
    """Says whether a drive is a video or a bare folder of images, with no layout that names its cameras."""
    if drive.is_dir():
        return not (_is_one_drive(drive) or camera_folders(drive))
    return drive.suffix.lower() in VIDEO_SUFFIXES


def drive_paths(paths: list[Path]) -> list[Path]:
    """Returns the paths of the drives that these paths stand for.

    A folder of drives of any kind stands for all of them, at any depth. A drive named twice counts once.
    """
    found: dict[Path, Path] = {}
    for path in paths:
        for each in (list(_drives_in(path, set())) if path.is_dir() else []) or [path]:
            found.setdefault(each.resolve(), each)
    return list(found.values())


def first_few(names: list[str], most: int = 3) -> str:
    """Lists the first names, and counts the rest."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def passed_over(paths: list[Path]) -> list[str]:
    """Returns notes on the footage in these folders that belongs to none of their drives."""
    drives = drive_paths(paths)
    taken = {each.resolve() for each in drives}
    # Every folder from a given one down to its drives has been looked into.
    folders = {each: None for each in paths if each.is_dir()}
    for drive in drives:
        folders |= {each: None for each in (drive, *drive.parents) if each.is_dir() and folders.keys() & each.parents}
    reached, notes = taken | {each.resolve() for each in folders}, []
    for folder in folders:
        if _is_one_drive(folder):
            continue
        cameras = {each.relative_to(folder).parts[0] for each in camera_folders(folder).values()}
        inner = [each for each in _subfolders(folder) if each.name not in cameras and _holds_footage(each)]
        found = [*files_in(folder, DRIVE_SUFFIXES), *inner, *_other_videos(folder)]
        left = [each.name for each in found if each.resolve() not in reached]
        images = len(_names_in(folder, IMAGE_SUFFIXES))
        if folder.resolve() not in taken and images > len(found) + 1:
            left.append(f"{images} images")
        if left:
            notes.append(f"{folder}: passed over {first_few(left)}; name each drive to have it judged")
    return notes


def _holds_footage(folder: Path) -> bool:
    """Says whether a folder holds drives or images. A bundle does not count, although it has one image."""
    if (folder / "manifest.json").is_file() and (folder / "scene.onnx").is_file():
        return False
    suffixes = DRIVE_SUFFIXES | IMAGE_SUFFIXES | {".zstd"}
    return any(_suffix(name) in suffixes and name[0] != "." for _, _, names in os.walk(folder) for name in names)


def _other_videos(folder: Path) -> list[Path]:
    """Returns the folder's videos that have an unusual suffix, or none. Only a few files of each suffix are tried."""
    by_suffix: dict[str, list[Path]] = defaultdict(list)
    usual = DRIVE_SUFFIXES | IMAGE_SUFFIXES
    for name in sorted(each.name for each in _entries(folder) if _suffix(each.name) not in usual and each.is_file()):
        by_suffix[_suffix(name)].append(folder / name)
    return [file for files in by_suffix.values() for file in files[:TRIED_PER_SUFFIX] if _is_video(file)]


def _is_video(file: Path) -> bool:
    try:
        with av.open(str(file.resolve()), metadata_errors="replace") as container:
            if not container.streams.video or container.format.name in TEXT_FORMATS:
                return False
            return len(list(islice(container.decode(video=0), 2))) == 2
    except av.FFmpegError:
        return False
