"""Which drives a path stands for, and which files belong to a drive."""

from pathlib import Path

from natsort import natsorted, ns

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"}
VIDEO_SUFFIXES = {
    *(".3gp", ".asf", ".avi", ".flv", ".h264", ".h265", ".hevc", ".m2ts", ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov"),
    *(".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv", ".y4m"),
}
DRIVE_SUFFIXES = {*VIDEO_SUFFIXES, ".mcap"}
UDACITY_LOG = "driving_log.csv"


def files_in(folder: Path, suffixes: set[str]) -> list[Path]:
    """The folder's files with these suffixes, in natural order and without the hidden ones."""
    files = (file for file in folder.iterdir() if file.suffix.lower() in suffixes and file.name[0] != ".")
    return natsorted(files, key=lambda file: file.name, alg=ns.IGNORECASE)


def labels_path(drive: Path) -> Path:
    """Where the labels of a video or an image folder are, if it has any."""
    return Path(f"{drive.resolve()}.csv") if drive.is_dir() else drive.with_suffix(".csv")


def files_read_for(drive: Path) -> list[Path]:
    """The drive, and every file that is or would be read as a part of it, apart from its images."""
    return [drive, labels_path(drive), drive / UDACITY_LOG] if drive.exists() else [drive]


def _drives_in(path: Path) -> list[Path]:
    """The recordings and videos that a folder stands for. One image for each, and one more, count as covers."""
    if not path.is_dir() or (path / UDACITY_LOG).is_file():
        return []
    files = files_in(path, DRIVE_SUFFIXES)
    if len(files_in(path, IMAGE_SUFFIXES)) > len(files) + 1:
        files = [file for file in files if file.suffix.lower() == ".mcap"]
    return sorted(files)


def drive_paths(paths: list[Path]) -> list[Path]:
    """A folder of recordings or videos stands for all of them. A drive named twice counts once."""
    found: dict[Path, Path] = {}
    for path in paths:
        for each in _drives_in(path) or [path]:
            found.setdefault(each.resolve(), each)
    return list(found.values())


def passed_over(paths: list[Path]) -> list[str]:
    """Notes on the footage in these folders that belongs to none of their drives."""
    taken, notes = {each.resolve() for each in [*paths, *drive_paths(paths)]}, []
    for folder in paths:
        if not folder.is_dir() or (folder / UDACITY_LOG).is_file():
            continue
        subfolders = [each for each in sorted(folder.iterdir()) if each.is_dir() and _holds_footage(each)]
        left = [each.name for each in [*files_in(folder, DRIVE_SUFFIXES), *subfolders] if each.resolve() not in taken]
        drives, images = _drives_in(folder), files_in(folder, IMAGE_SUFFIXES)
        if drives and len(images) > len(drives) + 1:
            left.append(f"{len(images)} images")
        if left:
            more = f" and {len(left) - 3} more" if len(left) > 3 else ""
            notes.append(f"{folder}: passed over {', '.join(left[:3])}{more}; name each drive to have it judged")
    return notes


def _holds_footage(folder: Path) -> bool:
    """A bundle has one picture, and holds no footage for that."""
    if folder.name[0] == "." or (folder / "manifest.json").is_file():
        return False
    return any(file.suffix.lower() in DRIVE_SUFFIXES | IMAGE_SUFFIXES for file in folder.rglob("*"))
