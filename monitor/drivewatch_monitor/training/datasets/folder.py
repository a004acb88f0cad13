"""A folder of images and label files, in any layout: labels find their images by name."""

import os
from collections import defaultdict
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path

import yaml
from natsort import natsorted, ns
from pydantic import ValidationError

from drivewatch.drives.paths import IMAGE_SUFFIXES
from drivewatch.errors import UserError, explain
from drivewatch.images import size_of
from drivewatch.messages import Box
from drivewatch_monitor.training.datasets.formats import READERS, Labels
from drivewatch_monitor.training.datasets.image import LabelledImage

NAME_LISTS = ("classes.txt", "obj.names")
NAMED_IN_A_NOTE = 10


def read_folder(path: Path, notes: list[str]) -> list[LabelledImage]:
    """Returns a folder's labelled images, in natural order.

    `path` is the folder, or one COCO file in or beside it.
    """
    root = path if path.is_dir() else path.parent.parent if path.parent.name == "annotations" else path.parent
    files = _files(root)
    files_by_name: dict[str, list[Path]] = defaultdict(list)
    for file in files:
        if file.suffix.lower() in IMAGE_SUFFIXES:
            files_by_name[file.stem.lower()].append(file)
    matched: dict[Path, Labels] = {}
    orphans = []
    for file in files if path.is_dir() else [path]:
        for labels in _read(file, expected=file == path or file.stem.lower() in files_by_name):
            if (image_file := _find(labels, files_by_name)) is None:
                orphans.append(labels.images[0] if file.suffix.lower() == ".json" else str(file.relative_to(root)))
            elif (other := matched.setdefault(image_file, labels)) is not labels:
                raise UserError(
                    f"{other.file} and {file} both label {image_file}; keep one set of labels in the folder"
                )
    if orphans:
        more = f" and {len(orphans) - NAMED_IN_A_NOTE} more" if len(orphans) > NAMED_IN_A_NOTE else ""
        notes.append(f"{path}: labels without an image were left out: {', '.join(orphans[:NAMED_IN_A_NOTE])}{more}")
    if not matched:
        raise UserError(notes[-1] if orphans else f"{path} holds no KITTI, Pascal VOC, YOLO or COCO labels")
    # Tools write no file for an image without objects, but a COCO file lists every image that it covers.
    folders = {image_file.parent for image_file, labels in matched.items() if labels.file.suffix.lower() != ".json"}
    empty = [f for f in files if f.suffix.lower() in IMAGE_SUFFIXES and f.parent in folders and f not in matched]
    if empty:
        notes.append(f"{path}: {len(empty)} images have no label file, and count as showing no objects")
    names_beside = cache(lambda folder: _yolo_names(folder, root))
    images = []
    for image_file in natsorted([*matched, *empty], alg=ns.PATH | ns.IGNORECASE):
        labels = matched.get(image_file) or Labels(image_file, [], [])
        image = LabelledImage(str(image_file), image_file, labels.boxes, labels.size)
        size = size_of(image.load())
        if labels.relative:
            image.boxes[:] = [
                _in_pixels(box, size, names_beside(labels.file.parent), labels.file) for box in image.boxes
            ]
        images.append(image)
    return images


def _files(root: Path) -> list[Path]:
    found = []
    for folder, below, names in os.walk(root, followlinks=True):
        below[:] = [name for name in below if not name.startswith((".", "__MACOSX"))]
        found += [Path(folder, name) for name in names if not name.startswith(".")]
    return natsorted(found, alg=ns.PATH)


def _read(file: Path, expected: bool) -> list[Labels]:
    """Returns the labels in a file, if it is a label file.

    Data sets come with read-me files and lists. A text file that has no image and does not parse is one of those.
    """
    reader = READERS.get(file.suffix.lower())
    if reader is None or file.name.lower() in NAME_LISTS:
        return []
    try:
        return reader(file)
    except ValueError as error:
        if file.suffix.lower() == ".txt" and (not expected or file.parent.name == "calib"):  # KITTI's calibration
            return []
        if isinstance(error, UnicodeDecodeError):
            raise UserError(f"{file} is not UTF-8 text; save it as UTF-8") from error
        raise UserError(f"{file}: {explain(error)[:300] if isinstance(error, ValidationError) else error}") from error


def _find(labels: Labels, files_by_name: dict[str, list[Path]]) -> Path | None:
    """Returns the image file that the labels belong to, if there is one.

    Of several with the right name, such as one in `train` and one in `val`, it takes that with the nearest path.
    """
    candidates = next((files_by_name[name.lower()] for name in labels.images if name.lower() in files_by_name), [])
    if len(candidates) < 2:
        return next(iter(candidates), None)
    own = str(labels.file.with_suffix("") / labels.folder)

    def nearness(image_file: Path) -> tuple[bool, int, float]:
        shared = len(Path(os.path.commonpath([image_file, labels.file])).parts)
        return (
            image_file.parent.name == labels.folder,
            shared,
            SequenceMatcher(None, own, str(image_file.parent)).ratio(),
        )

    best, second, *_ = sorted(candidates, key=nearness, reverse=True)
    if nearness(best) == nearness(second):
        raise UserError(f"{labels.file} could belong to {best} or to {second}")
    return best


def _yolo_names(folder: Path, root: Path) -> dict[str, str]:
    """Returns YOLO class names by number, from the nearest list of names.

    For `train/labels`, that list may lie two folders above the one that was given.
    """
    folder, top = folder.absolute(), root.absolute().parent.parent
    for place in (each for each in (folder, *folder.parents) if each.is_relative_to(top)):
        for file in (*(place / name for name in NAME_LISTS), *sorted(place.glob("*.y*ml"))):
            if not file.is_file():
                continue
            try:
                text = file.read_text(encoding="utf-8-sig")
                fields = {"names": text.strip().splitlines()} if file.name in NAME_LISTS else yaml.safe_load(text)
            except (UnicodeDecodeError, yaml.YAMLError) as error:
                raise UserError(f"{file} cannot be read for its class names: {error}") from error
            if isinstance(fields, dict) and isinstance(names := fields.get("names"), list | dict):
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return {str(number): str(name).strip() for number, name in pairs}
    raise UserError(f"the YOLO labels in {folder} need their class names: a data.yaml or a classes.txt")


def _in_pixels(box: Box, size: tuple[int, int], names: dict[str, str], file: Path) -> Box:
    if box.label not in names:
        raise UserError(f"{file} uses class {box.label}, but only {len(names)} classes are named")
    width, height = size
    edges = {
        "left": box.left * width,
        "top": box.top * height,
        "right": box.right * width,
        "bottom": box.bottom * height,
    }
    return Box(label=names[box.label], **edges)
