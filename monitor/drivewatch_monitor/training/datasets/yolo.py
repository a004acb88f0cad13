"""A YOLO data set's description, and what it makes of the rows of its label files."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from drivewatch.errors import UserError
from drivewatch.images import Size
from drivewatch.messages import Box
from drivewatch_monitor.training.datasets.labels import Labels, box_around

NAME_LISTS = ("classes.txt", "obj.names")
SPLITS = ("train", "val", "test")
SLACK = 0.1
"""Tools write boxes that reach a little past the image's edge. Pixels reach much further."""
LEAST_TELLING_ROWS = 3
POSE_REMEDY = "for pose labels, state `kpt_shape` in data.yaml"


def _read_description(file: Path) -> dict[str, Any]:
    try:
        text = file.read_text(encoding="utf-8-sig")
        fields = {"names": text.strip().splitlines()} if file.name in NAME_LISTS else yaml.safe_load(text)
    except (UnicodeDecodeError, yaml.YAMLError) as error:
        raise UserError(f"{file} cannot be read for its class names: {error}") from error
    return fields if isinstance(fields, dict) else {}


def split_folders(file: Path) -> list[Path]:
    """Returns the folders of images that a data.yaml names, as far as they exist on this machine."""
    fields = _read_description(file)
    named = [fields.get(split) or [] for split in SPLITS]
    entries = [str(entry) for each in named for entry in (each if isinstance(each, list) else [each])]
    folders = []
    for entry in entries:
        # Roboflow writes ../train/images for a folder that lies beside the file.
        places = (file.parent / entry.removeprefix("../"), file.parent / str(fields.get("path") or "") / entry)
        folders += [place for place in places if place.is_dir()][:1]
    return list(dict.fromkeys(folders))


@dataclass(frozen=True)
class YoloSet:
    """The class names of a data set, and how many keypoint values follow each of its boxes."""

    names: dict[str, str]
    keypoint_values: int

    @classmethod
    def nearest(cls, folder: Path, root: Path, given: Path | None) -> "YoloSet":
        """Reads the given description, or else the nearest. That may lie two folders above `root`."""
        folder, top = folder.absolute(), root.absolute().parent.parent
        places = [each for each in (folder, *folder.parents) if each.is_relative_to(top)]
        files = [file for at in places for file in (*(at / name for name in NAME_LISTS), *sorted(at.glob("*.y*ml")))]
        candidates = filter(Path.is_file, [given] if given else files)
        for nearest_file in candidates:
            if nearest := cls._described_in(nearest_file):
                break
        else:
            raise UserError(f"the YOLO labels in {folder} need their class names: a data.yaml or a classes.txt")
        for file in candidates:  # those that are left; one outside the data set is no concern of it
            other = cls._described_in(file) if file.is_relative_to(root.absolute()) else None
            if other and any(other.names.get(key, name).lower() != name.lower() for key, name in nearest.names.items()):
                raise UserError(
                    f"{nearest_file} and {file} name the classes differently; name the data.yaml, or keep one"
                )
        return nearest

    @classmethod
    def _described_in(cls, file: Path) -> "YoloSet | None":
        fields = _read_description(file)
        if not isinstance(names := fields.get("names"), list | dict):
            return None
        pairs, shape = names.items() if isinstance(names, dict) else enumerate(names), fields.get("kpt_shape") or [0]
        if not (isinstance(shape, list) and all(isinstance(each, int) for each in shape)):
            raise UserError(f"{file}: `kpt_shape` must be two whole numbers")
        return cls({str(number): str(name).strip() for number, name in pairs}, math.prod(shape))

    def boxes(self, labels: Labels, size: Size) -> list[Box]:
        """Returns the boxes of a file's rows, in pixels."""
        boxes, (width, height) = [], size
        for line, (number, *values) in labels.yolo_rows.items():
            try:
                points = self._points(values)
                if (name := self.names.get(f"{number:g}")) is None:
                    raise ValueError(f"it uses class {number:g}, but only {len(self.names)} classes are named")
            except ValueError as error:
                raise UserError(f"{labels.file}: line {line}: {error}") from error
            boxes.append(box_around(name, [(x * width, y * height) for x, y in points]))
        return boxes

    def _points(self, values: list[float]) -> list[tuple[float, float]]:
        """Returns points that a row's box encloses, as shares of the image."""
        if self.keypoint_values:
            if len(values) != 4 + self.keypoint_values:
                raise ValueError(f"by `kpt_shape`, a row is a class, a box and {self.keypoint_values} keypoint values")
            values = values[:4]
        if len(values) == 5:
            raise ValueError(
                "it has a sixth column, such as the confidence of a detector's own boxes or an angle. "
                "If the first five are class, centre and size, keep just those, as with `cut -d' ' -f1-5`"
            )
        if len(values) < 4 or len(values) % 2:
            raise ValueError(
                "a YOLO label is a class number and then a centre and a size, or the corners of an outline. "
                f"Remove any confidence column; {POSE_REMEDY}"
            )
        if not all(-SLACK <= value <= 1 + SLACK for value in values):
            remedy = f"; {POSE_REMEDY}" if len(values) > 4 else ""
            raise ValueError(f"YOLO coordinates are shares of the image, from 0 to 1{remedy}")
        if len(values) > 4:
            return list(zip(values[::2], values[1::2], strict=True))
        x, y, width, height = values
        return [(x - width / 2, y - height / 2), (x + width / 2, y + height / 2)]


def refuse_undeclared_poses(files: list[Labels]) -> None:
    """Raises if rows that would be read as outlines all fit a box with keypoints in it."""
    rows = [(labels.file, values[1:]) for labels in files for values in labels.yolo_rows.values() if len(values) > 6]
    if len({len(values) for _, values in rows}) == 1 and all(_fits_pose(values) for _, values in rows):
        raise UserError(f"{rows[0][0]}: its rows look like boxes with keypoints, and not outlines; {POSE_REMEDY}")


def _fits_pose(values: list[float]) -> bool:
    x, y, width, height, *rest = values
    inside_image = width / 2 <= min(x, 1 - x) + SLACK / 10 and height / 2 <= min(y, 1 - y) + SLACK / 10
    # An outline's second corner is near its first, and a box's size is seldom near its centre.
    like_corner = math.dist((x, y), (width, height)) <= max(map(abs, (rest[0] - width, rest[1] - height))) / 2
    for step in (2, 3):
        points = [point for point in zip(rest[::step], rest[1::step], strict=False) if any(point)]
        if len(rest) % step == 0 and all(abs(a - x) <= width and abs(b - y) <= height for a, b in points):
            return inside_image and not like_corner
    return False


def refuse_corners(files: list[Labels]) -> None:
    """Raises if the rows of boxes all fit two corners, and as centres and sizes would reach out of their images."""
    rows = [(labels.file, values[1:]) for labels in files for values in labels.yolo_rows.values() if len(values) == 5]
    if len(rows) < LEAST_TELLING_ROWS or not all(
        0 <= left < right <= 1 and 0 <= top < bottom <= 1 for _, (left, top, right, bottom) in rows
    ):
        return
    for file, (x, y, width, height) in rows:
        if max(width / 2 - min(x, 1 - x), height / 2 - min(y, 1 - y)) > SLACK / 5:
            raise UserError(
                f"{file}: the rows look like left, top, right and bottom. Convert them to a YOLO label, "
                "which is a class number, a centre and a size"
            )
