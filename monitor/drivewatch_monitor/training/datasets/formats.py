"""Label files: Pascal VOC, COCO, KITTI and YOLO. Each parser raises ValueError for a file that it cannot read."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from pydantic import BaseModel

from drivewatch.images import Size
from drivewatch.messages import DONT_CARE, Box

KITTI_COLUMNS = (15, 16)
YOLO_SLACK = 0.1
"""Tools write boxes that reach a little past the image's edge. Pixels reach much further."""


@dataclass(frozen=True)
class Labels:
    """What a label file says of one image."""

    file: Path
    images: list[str]
    """The names, without folder or extension, that its image may have; the likeliest first."""
    boxes: list[Box]
    size: Size | None = None
    relative: bool = False
    """As in YOLO: edges are shares of the image, and labels are class numbers."""
    folder: str = ""
    """The image's folder, where the file names one."""


def _box(label: str, *edges: object) -> Box:
    box = Box.model_validate({"label": label, **dict(zip(("left", "top", "right", "bottom"), edges, strict=True))})
    # A box that was drawn from its far corner has its edges the other way round.
    box.left, box.right = sorted((box.left, box.right))
    box.top, box.bottom = sorted((box.top, box.bottom))
    return box


def read_voc(file: Path) -> list[Labels]:
    try:
        root = ElementTree.parse(file).getroot()
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"it is not well-formed XML: {error}") from error
    if root.tag != "annotation":
        return []
    boxes = []
    for each in root.findall("object"):
        if not (name := each.findtext("name", "").strip()):
            raise ValueError("an <object> has no <name>")
        difficult = each.findtext("difficult", "").strip().lower() in ("1", "true")
        label = DONT_CARE if difficult or name.lower() == DONT_CARE.lower() else name
        boxes.append(_box(label, *(each.findtext(f"bndbox/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax"))))
    width, height = (round(float(root.findtext(f"size/{side}") or 0)) for side in ("width", "height"))
    # Files get renamed together, and <filename> is seldom kept up to date.
    names = [file.stem, PureWindowsPath(root.findtext("filename", "").strip()).stem]
    return [Labels(file, names, boxes, (width, height) if width and height else None)]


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


class _Coco(_CocoPart):
    images: list[_CocoImage]
    categories: list[_CocoCategory]
    annotations: list[_CocoObject] = []


def read_coco(file: Path) -> list[Labels]:
    text = file.read_text(encoding="utf-8-sig")
    if '"images"' not in text and '"annotations"' not in text:
        return []
    coco = _Coco.model_validate_json(text)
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
        label = DONT_CARE if each.iscrowd or name.lower() == DONT_CARE.lower() else name
        boxes[each.image_id].append(_box(label, left, top, left + width, top + height))
    found = []
    for image in images.values():
        path, size = PureWindowsPath(image.file_name), (image.width, image.height)
        found.append(Labels(file, [path.stem], boxes[image.id], size if all(size) else None, folder=path.parent.name))
    return found


def read_text_labels(file: Path) -> list[Labels]:
    """Reads a KITTI or YOLO label file. A KITTI line begins with a name, and a YOLO line with a number."""
    rows = [(n, line.split()) for n, line in enumerate(file.read_text(encoding="utf-8-sig").splitlines(), 1)]
    rows = [(number, cells) for number, cells in rows if cells]
    relative = bool(rows) and rows[0][1][0][0].isdigit()
    boxes = []
    for number, cells in rows:
        try:
            boxes.append(_yolo_box(cells) if relative else _kitti_box(cells))
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from error
    return [Labels(file, [file.stem], boxes, relative=relative)]


def _kitti_box(cells: list[str]) -> Box:
    if len(cells) not in KITTI_COLUMNS:
        raise ValueError(f"it has {len(cells)} columns, and a KITTI label has {KITTI_COLUMNS[0]}")
    return _box(DONT_CARE if cells[0].lower() == DONT_CARE.lower() else cells[0], *map(float, cells[4:8]))


def _yolo_box(cells: list[str]) -> Box:
    number, *values = map(float, cells)
    if not number.is_integer() or number < 0 or len(values) < 4 or len(values) % 2:
        raise ValueError("a YOLO label is a class number and then a centre and a size, or the corners of an outline")
    if not all(-YOLO_SLACK <= value <= 1 + YOLO_SLACK for value in values):
        raise ValueError("YOLO coordinates are shares of the image, from 0 to 1")
    if len(values) > 4:
        return _box(str(int(number)), min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
    x, y, width, height = values
    return _box(str(int(number)), x - width / 2, y - height / 2, x + width / 2, y + height / 2)


READERS = {".xml": read_voc, ".json": read_coco, ".txt": read_text_labels}
