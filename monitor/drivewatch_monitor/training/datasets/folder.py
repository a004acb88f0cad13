"""A folder of images and label files, in any layout: labels find their images by name."""

import json
import os
import re
from collections import defaultdict
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path, PureWindowsPath

from natsort import natsorted, ns
from pydantic import ValidationError

from drivewatch.drives.paths import IMAGE_SUFFIXES, first_few
from drivewatch.errors import UserError, explain
from drivewatch.images import size_of
from drivewatch_monitor.objects.boxes import are_shares, as_array, outside_image
from drivewatch_monitor.training.datasets.image import LabelledImage
from drivewatch_monitor.training.datasets.json_labels import read_json
from drivewatch_monitor.training.datasets.labels import Labels
from drivewatch_monitor.training.datasets.text_labels import read_text
from drivewatch_monitor.training.datasets.xml_labels import read_xml
from drivewatch_monitor.training.datasets.yolo import (
    NAME_LISTS,
    YoloSet,
    refuse_corners,
    refuse_undeclared_poses,
    split_folders,
)

READERS = {".xml": read_xml, ".json": read_json, ".txt": read_text}
NAMED_IN_A_NOTE = 10
PAIRED_FOLDERS = (("images", "labels"), ("images", "labelTxt"), ("JPEGImages", "Annotations"), ("image_2", "label_2"))
VOC_MASKS = ("SegmentationClass", "SegmentationObject")
NO_PHOTO = re.compile(r"seg|mask|depth|semantic|instance|panoptic", re.IGNORECASE)
OTHER_COCO_TASKS = re.compile(r"(person_keypoints|panoptic|stuff|image_info)_")


def read_folder(path: Path, notes: list[str]) -> list[LabelledImage]:
    """Returns the labelled images of a data set, in natural order.

    `path` is its folder, one split's list or folder of images or labels, its data.yaml, or one COCO or CVAT file.
    """
    description = path if path.suffix.lower() in (".yaml", ".yml") and path.is_file() else None
    root, label_files, image_files = _gather(path, description)
    matched = _match(path, label_files, image_files, notes)
    empty = _without_label_file(image_files, matched)
    if empty:
        notes.append(f"{path}: {len(empty)} images have no label file, and count as showing no objects")
    yolo_set = cache(lambda folder: YoloSet.nearest(folder, root, description))
    in_yolo = [labels for labels in matched.values() if labels.yolo_rows]
    refuse_undeclared_poses([labels for labels in in_yolo if not yolo_set(labels.file.parent).keypoint_values])
    refuse_corners(in_yolo)
    images, outside = [], 0
    for image_file in natsorted([*matched, *empty], alg=ns.PATH | ns.IGNORECASE):
        labels = matched.get(image_file) or Labels(image_file, [], [])
        image = LabelledImage(str(image_file), image_file, labels.boxes, labels.size)
        size = size_of(image.load())
        if labels.yolo_rows:
            image.boxes[:] = yolo_set(labels.file.parent).boxes(labels, size)
        outside += int(outside_image(as_array(image.boxes), size).sum())
        images.append(image)
    if are_shares(as_array(box for image in images for box in image.boxes)):
        raise UserError(f"{path}: its boxes are shares of the image, and in this format they must be in pixels")
    if outside:
        notes.append(f"{path}: {outside} boxes reach well past their image; a COCO bbox is left, top, width and height")
    return images


def _gather(path: Path, description: Path | None) -> tuple[Path, list[Path], list[Path]]:
    """Returns the folder from which class names are looked for, the files that may be labels, and the images."""
    if description:
        root, folders = path.parent, split_folders(path) or [path.parent]
    elif path.is_dir():
        root, folders = path, [path]
    elif path.suffix.lower() == ".txt":
        return _gather_listed(path)
    else:
        root = path.parent.parent if path.parent.name == "annotations" else path.parent
        return root, [path], [file for file in _files(root) if file.suffix.lower() in IMAGE_SUFFIXES]
    files = list(dict.fromkeys(file for folder in folders for file in _with_other_half(folder)))
    label_files = [file for file in files if file.suffix.lower() in READERS and not _is_other_coco_task(file)]
    return root, label_files, [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]


def _gather_listed(split: Path) -> tuple[Path, list[Path], list[Path]]:
    """Gathers the images that a YOLO split lists, one path a line, from the folder of that list."""
    lines = split.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    listed = [PureWindowsPath(line.strip()) for line in lines if line.strip()]
    if not listed or any(each.suffix.lower() not in IMAGE_SUFFIXES for each in listed):
        raise UserError(f"{split} is no list of images; name the data set's folder, or its data.yaml")
    root, label_files, image_files = _gather(split.parent, None)
    # The paths may be another machine's, so an image is known by its name and its folder's.
    wanted = {each.parts[-2:] for each in listed}
    images = [file for file in image_files if {file.absolute().parts[-2:], (file.name,)} & wanted]
    if len(images) != len(wanted):
        raise UserError(f"{split} lists {len(wanted)} images, and {len(images)} in {root} have their names")
    folders, stems = {file.parent.name for file in images}, {file.stem for file in images}
    other_splits = {file.parent.name for file in image_files} - folders
    return root, [file for file in label_files if file.stem in stems and file.parent.name not in other_splits], images


def _with_other_half(folder: Path) -> list[Path]:
    """Returns a folder's files. If it lacks images or labels, it adds those of the folder that pairs with it."""
    files = _files(folder)
    suffixes = {file.suffix.lower() for file in files if file.name not in NAME_LISTS}
    if suffixes & IMAGE_SUFFIXES and suffixes & READERS.keys():
        return files
    at = folder.resolve()
    if (coco := at.parent / "annotations" / f"instances_{at.name}.json").is_file():
        return [*files, coco]
    if at.name == "images" and (cvat := at.with_name("annotations.xml")).is_file():
        return [*files, cvat]
    for own, other in (*PAIRED_FOLDERS, *(pair[::-1] for pair in PAIRED_FOLDERS)):
        if at.name == own and (paired := at.with_name(other)).is_dir():
            return files + _files(paired)
        if at.parent.name == own and (paired := at.parent.with_name(other) / at.name).is_dir():
            return files + _files(paired)
    return files


def _is_other_coco_task(file: Path) -> bool:
    return bool(OTHER_COCO_TASKS.match(file.name)) and any(file.parent.glob("instances_*.json"))


def _match(path: Path, label_files: list[Path], image_files: list[Path], notes: list[str]) -> dict[Path, Labels]:
    """Returns the labels by their image, and notes those without one."""
    files_by_name: dict[str, list[Path]] = defaultdict(list)
    for file in image_files:
        if file.parent.name not in VOC_MASKS:
            files_by_name[file.stem.lower()].append(file)
    matched: dict[Path, Labels] = {}
    orphans: list[str] = []
    choices: list[str] = []
    for file in label_files:
        in_file = _read(file, expected=file == path or file.stem.lower() in files_by_name)
        for labels in in_file:
            if (image_file := _find(labels, files_by_name, choices)) is None:
                own = labels.images[0] == file.stem
                orphans.append(
                    os.path.relpath(file, path if path.is_dir() else path.parent) if own else labels.images[0]
                )
            elif (other := matched.setdefault(image_file, labels)) is not labels:
                raise UserError(
                    f"{other.file} and {file} both label {image_file}; keep one set of labels in the folder"
                )
    notes += choices[:1]
    if orphans:
        notes.append(f"{path}: labels without an image were left out: {first_few(orphans, NAMED_IN_A_NOTE)}")
    if not matched:
        formats = "KITTI, Pascal VOC, YOLO, COCO, CVAT, LabelMe or DOTA"
        raise UserError(notes[-1] if orphans else f"{path} holds no {formats} labels of boxes")
    return matched


def _without_label_file(image_files: list[Path], matched: dict[Path, Labels]) -> list[Path]:
    """Returns the photos that lie among labelled ones, and have no labels.

    Tools write no file for an image without objects, but a file for many images lists all that it covers.
    """
    folders = {image.parent for image, labels in matched.items() if labels.images[0] == labels.file.stem}
    taken = {image.with_suffix("") for image in matched}
    masks_differ = not any(NO_PHOTO.search(image.stem) for image in matched)
    return [
        file
        for file in image_files
        if file.parent in folders and file.with_suffix("") not in taken
        if not (masks_differ and NO_PHOTO.search(file.stem))
    ]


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
        found = reader(file)
        if expected and not found and file.suffix.lower() == ".json":  # it may be labels that were cut short
            json.loads(file.read_text(encoding="utf-8-sig"))
        return found
    except (ValueError, OverflowError) as error:
        if file.suffix.lower() == ".txt" and (not expected or file.parent.name == "calib"):  # KITTI's calibration
            return []
        if isinstance(error, UnicodeDecodeError):
            raise UserError(f"{file} is not UTF-8 text; save it as UTF-8") from error
        raise UserError(f"{file}: {explain(error)[:300] if isinstance(error, ValidationError) else error}") from error


def _find(labels: Labels, files_by_name: dict[str, list[Path]], choices: list[str]) -> Path | None:
    """Returns the image file that the labels belong to, if there is one.

    Of several with the right name, it takes a photo before a mask, then one in the folder that the labels name, then
    the nearest, and then one with their extension. If only the likeness of paths decides, `choices` gains a note.
    """
    candidates = next((files_by_name[name.lower()] for name in labels.images if name.lower() in files_by_name), [])
    if len(candidates) < 2:
        return next(iter(candidates), None)
    own, common = labels.file.absolute(), os.path.commonpath([file.absolute() for file in candidates])

    def evidence(image_file: Path) -> tuple[bool, bool, int, bool]:
        return (
            not NO_PHOTO.search(os.path.relpath(image_file.absolute().parent, common)),
            image_file.parent.name == (labels.folder or own.parent.name),
            len(Path(os.path.commonpath([image_file.absolute(), own])).parts),
            image_file.suffix.lower() == labels.suffix.lower(),
        )

    def nearness(image_file: Path) -> tuple[tuple[bool, bool, int, bool], float]:
        likeness = SequenceMatcher(None, str(own.with_suffix("") / labels.folder), str(image_file.absolute().parent))
        return evidence(image_file), likeness.ratio()

    best, second, *_ = sorted(candidates, key=nearness, reverse=True)
    if nearness(best) == nearness(second):
        raise UserError(f"{labels.file} could belong to {best} or to {second}")
    if evidence(best) == evidence(second):
        choices.append(f"several images share a name: {labels.file} was taken for {best}, and not for {second}")
    return best
