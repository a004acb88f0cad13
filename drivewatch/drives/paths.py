"""Which drives a path stands for, and which files belong to a drive."""

from collections import defaultdict
from itertools import islice
from pathlib import Path

import av
from natsort import natsorted, ns

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"}
VIDEO_SUFFIXES = {
    *(".3gp", ".asf", ".avi", ".flv", ".h264", ".h265", ".hevc", ".m2ts", ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov"),
    *(".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv", ".y4m"),
}
DRIVE_SUFFIXES = {*VIDEO_SUFFIXES, ".mcap"}
TRIED_PER_SUFFIX = 5
TEXT_FORMATS = ("tty", "bin", "adf", "idf", "xbin")
"""FFmpeg takes text files for animations of a terminal."""
UDACITY_LOG = "driving_log.csv"


def files_in(folder: Path, suffixes: set[str]) -> list[Path]:
    """Returns the folder's files with these suffixes, in natural order and without the hidden ones."""
    files = (file for file in folder.iterdir() if file.suffix.lower() in suffixes and file.name[0] != ".")
    return natsorted(files, key=lambda file: file.name, alg=ns.IGNORECASE)


def labels_path(drive: Path) -> Path:
    """Returns the path where the labels of a video or an image folder are, if it has any."""
    return Path(f"{drive.resolve()}.csv") if drive.is_dir() else drive.with_suffix(".csv")


def files_read_for(drive: Path) -> list[Path]:
    """Returns the drive, and every file that is or would be read as a part of it, apart from its images."""
    return [drive, labels_path(drive), drive / UDACITY_LOG] if drive.exists() else [drive]


def _drives_in(path: Path) -> list[Path]:
    """Returns the recordings and videos that a folder stands for.

    Up to one image for each of them, and one more, count as cover images. With more images than that, the videos are
    left out.
    """
    if not path.is_dir() or (path / UDACITY_LOG).is_file():
        return []
    files = files_in(path, DRIVE_SUFFIXES)
    if len(files_in(path, IMAGE_SUFFIXES)) > len(files) + 1:
        files = [file for file in files if file.suffix.lower() == ".mcap"]
    return sorted(files)


def drive_paths(paths: list[Path]) -> list[Path]:
    """Returns the paths of the drives that these paths stand for.

    A folder of recordings or videos stands for all of them. A drive named twice counts once.
    """
    found: dict[Path, Path] = {}
    for path in paths:
        for each in _drives_in(path) or [path]:
            found.setdefault(each.resolve(), each)
    return list(found.values())


def passed_over(paths: list[Path]) -> list[str]:
    """Returns notes on the footage in these folders that belongs to none of their drives."""
    taken, notes = {each.resolve() for each in [*paths, *drive_paths(paths)]}, []
    for folder in paths:
        if not folder.is_dir() or (folder / UDACITY_LOG).is_file():
            continue
        subfolders = [each for each in sorted(folder.iterdir()) if each.is_dir() and _holds_footage(each)]
        left = [each.name for each in [*files_in(folder, DRIVE_SUFFIXES), *subfolders] if each.resolve() not in taken]
        left += [each.name for each in _other_videos(folder) if each.resolve() not in taken]
        drives, images = _drives_in(folder), files_in(folder, IMAGE_SUFFIXES)
        if drives and len(images) > len(drives) + 1:
            left.append(f"{len(images)} images")
        if left:
            more = f" and {len(left) - 3} more" if len(left) > 3 else ""
            notes.append(f"{folder}: passed over {', '.join(left[:3])}{more}; name each drive to have it judged")
    return notes


def _holds_footage(folder: Path) -> bool:
    """Says whether a folder holds drives or images. A bundle does not count, although it has one image."""
    if folder.name[0] == "." or (folder / "manifest.json").is_file():
        return False
    return any(file.suffix.lower() in DRIVE_SUFFIXES | IMAGE_SUFFIXES for file in folder.rglob("*"))


def _other_videos(folder: Path) -> list[Path]:
    """Returns the folder's videos that have an unusual suffix, or none. Only a few files of each suffix are tried."""
    by_suffix: dict[str, list[Path]] = defaultdict(list)
    for file in sorted(folder.iterdir()):
        if file.suffix.lower() not in DRIVE_SUFFIXES | IMAGE_SUFFIXES and file.name[0] != "." and file.is_file():
            by_suffix[file.suffix.lower()].append(file)
    return [file for files in by_suffix.values() for file in files[:TRIED_PER_SUFFIX] if _is_video(file)]


def _is_video(file: Path) -> bool:
    try:
        with av.open(str(file.resolve()), metadata_errors="replace") as container:
            if not container.streams.video or container.format.name in TEXT_FORMATS:
                return False
            return len(list(islice(container.decode(video=0), 2))) == 2
    except av.FFmpegError:
        return False
