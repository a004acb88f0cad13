"""XML label files: Pascal VOC, LabelMe and CVAT. The reader raises ValueError for a file that it cannot read."""

import math
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from drivewatch.messages import Box
from drivewatch_monitor.training.datasets.labels import Labels, box_around, declared_size, turned_corners

CVAT_WITHOUT_AREA = ("tag", "points", "polyline", "skeleton")


def read_xml(file: Path) -> list[Labels]:
    try:
        root = ElementTree.parse(file).getroot()
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"it is not well-formed XML: {error}") from error
    if root.tag == "annotations":
        return _read_cvat(file, root)
    if root.tag != "annotation":
        return []
    boxes = [_object_box(each) for each in root.findall("object") if not _is_set(each, "deleted")]
    size = declared_size(root.findtext("size/width"), root.findtext("size/height"))
    size = size or declared_size(root.findtext("imagesize/ncols"), root.findtext("imagesize/nrows"))
    # Files get renamed together, and <filename> is seldom kept up to date.
    named = PureWindowsPath(root.findtext("filename", "").strip())
    return [Labels(file, [file.stem, named.stem], boxes, size, suffix=named.suffix)]


def _is_set(element: Element, flag: str) -> bool:
    return element.findtext(flag, "").strip().lower() in ("1", "true")


def _object_box(element: Element) -> Box:
    """Returns the box of a VOC object, of its turned form from roLabelImg, or of a LabelMe outline or mask."""
    if not (name := element.findtext("name", "").strip()):
        raise ValueError("an <object> has no <name>")
    difficult = _is_set(element, "difficult")
    for tag in ("bndbox", "segm/box"):
        if (box := element.find(tag)) is not None:
            corners = [(box.findtext(f"x{end}"), box.findtext(f"y{end}")) for end in ("min", "max")]
            return box_around(name, corners, difficult)
    if (box := element.find("robndbox")) is not None:
        turned = turned_corners(*(float(box.findtext(part, "nan")) for part in ("cx", "cy", "w", "h", "angle")))
        return box_around(name, turned, difficult)
    if points := element.findall("polygon/pt"):
        return box_around(name, [(point.findtext("x"), point.findtext("y")) for point in points], difficult)
    raise ValueError(f"the <object> '{name}' has neither a <bndbox> nor a <polygon>")


def _read_cvat(file: Path, root: Element) -> list[Labels]:
    if root.find("track") is not None:
        raise ValueError("it is in the format 'CVAT for video'; export the task as 'CVAT for images' or 'COCO'")
    found = []
    for image in root.findall("image"):
        path, size = PureWindowsPath(image.get("name", "")), declared_size(image.get("width"), image.get("height"))
        boxes = [_cvat_box(shape) for shape in image if shape.tag not in CVAT_WITHOUT_AREA]
        found.append(Labels(file, [path.stem], boxes, size, path.parent.name, path.suffix))
    return found


def _cvat_box(shape: Element) -> Box:
    def numbers(*names: str) -> list[float]:
        return [float(shape.get(name, "nan")) for name in names]

    if not (label := shape.get("label", "").strip()):
        raise ValueError(f"a <{shape.tag}> has no label")
    if shape.tag == "polygon":
        return box_around(label, [point.split(",") for point in shape.get("points", "").split(";")])
    if shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
    elif shape.tag == "box":
        left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
        width, height = right - left, bottom - top
    else:
        raise ValueError(f"it has a CVAT <{shape.tag}>, which is not read; export the task as 'COCO'")
    angle_rad = math.radians(float(shape.get("rotation", 0)))
    return box_around(label, turned_corners(left + width / 2, top + height / 2, width, height, angle_rad))
