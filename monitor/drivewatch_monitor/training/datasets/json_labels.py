"""JSON label files: COCO and LabelMe. The reader raises ValueError for a file that it cannot read."""

import math
from collections import defaultdict
from pathlib import Path, PureWindowsPath

from pydantic import BaseModel, Field

from drivewatch_monitor.training.datasets.labels import Labels, box_around, declared_size

LABELME_WITHOUT_AREA = ("point", "points", "line", "linestrip")


class _CocoPart(BaseModel, coerce_numbers_to_str=True, str_strip_whitespace=True):
    """The base of a COCO file's models. Ids are numbers or strings, and one file may mix them."""


class _CocoImage(_CocoPart):
    id: str
    file_name: str
    width: int = 0
    height: int = 0


class _CocoCategory(_CocoPart):
    id: str
    name: str


class _CocoObject(_CocoPart):
    image_id: str
    category_id: str
    bbox: tuple[float, float, float, float]
    iscrowd: bool = False


class Coco(_CocoPart):
    """A COCO label file."""

    images: list[_CocoImage]
    categories: list[_CocoCategory]
    annotations: list[_CocoObject] = []


class _Shape(BaseModel):
    label: str = Field(min_length=1)
    points: list[tuple[float, float]] = Field(min_length=1)
    shape_type: str | None = None


class _LabelMe(BaseModel):
    shapes: list[_Shape]
    image: str = Field(alias="imagePath")
    width: int = Field(0, alias="imageWidth")
    height: int = Field(0, alias="imageHeight")


def read_json(file: Path) -> list[Labels]:
    text = file.read_text(encoding="utf-8-sig")
    if '"shapes"' in text and '"annotations"' not in text:
        return [_read_labelme(file, text)]
    captions = '"caption"' in text and '"bbox"' not in text
    if captions or ('"images"' not in text and '"annotations"' not in text):
        return []
    return _read_coco(file, text)


def _read_labelme(file: Path, text: str) -> Labels:
    saved, boxes = _LabelMe.model_validate_json(text), []
    for shape in saved.shapes:
        if shape.shape_type == "circle":
            (x, y), radius = shape.points[0], math.dist(shape.points[0], shape.points[-1])
            boxes.append(box_around(shape.label, [(x - radius, y - radius), (x + radius, y + radius)]))
        elif shape.shape_type not in LABELME_WITHOUT_AREA:
            boxes.append(box_around(shape.label, shape.points))
    named = PureWindowsPath(saved.image)
    return Labels(file, [file.stem, named.stem], boxes, declared_size(saved.width, saved.height), suffix=named.suffix)


def _read_coco(file: Path, text: str) -> list[Labels]:
    coco = Coco.model_validate_json(text)
    names = {category.id: category.name for category in coco.categories}
    images: dict[str, _CocoImage] = {}
    for image in coco.images:
        if images.setdefault(image.id, image) != image:
            raise ValueError(f"two images have the id {image.id}")
    boxes = defaultdict(list)
    for each in coco.annotations:
        if each.image_id not in images or each.category_id not in names:
            raise ValueError(
                f"an annotation has image {each.image_id} and category {each.category_id}; one is unlisted"
            )
        name, (left, top, width, height) = names[each.category_id], each.bbox
        boxes[each.image_id].append(box_around(name, [(left, top), (left + width, top + height)], each.iscrowd))
    found = []
    for image in images.values():
        path, size = PureWindowsPath(image.file_name), declared_size(image.width, image.height)
        found.append(Labels(file, [path.stem], boxes[image.id], size, path.parent.name, path.suffix))
    return found
