"""A detector's saved boxes: a COCO results file, or a folder of YOLO files with confidences."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from pydantic import BaseModel, TypeAdapter, ValidationError

from drivewatch.errors import UserError, explain
from drivewatch.images import Size
from drivewatch.messages import Detection
from drivewatch_monitor.training.datasets.json_labels import Coco
from drivewatch_monitor.training.datasets.labels import box_around
from drivewatch_monitor.training.datasets.text_labels import read_text


class _Result(BaseModel, coerce_numbers_to_str=True):
    image_id: str
    category_id: str
    bbox: tuple[float, float, float, float]
    score: float


def _key(name: str) -> str:
    """Returns the form in which an image's name and its id are compared. COCO pads the one with zeros."""
    return name.lower().lstrip("0")


class SavedBoxes:
    """Gives the saved boxes of each image, by its file's name. An image that is not mentioned has none."""

    def __init__(self, path: Path, names: Sequence[str], data: Sequence[Path]) -> None:
        """Opens saved boxes, whose classes have these `names` by number.

        A COCO label file among `data` says what image ids stand for, and without `names`, category ids too.
        """
        self.path, self.names = path, {str(number): name for number, name in enumerate(names)}
        self.in_pixels: dict[str, list[Detection]] = defaultdict(list)
        self.yolo_files = {_key(file.stem): file for file in path.glob("*.[tT][xX][tT]")}
        if not path.exists():
            raise UserError(f"{path} does not exist")
        if path.is_file():
            try:
                self._read_results(_coco_among(data))
            except ValueError as error:
                cause = explain(error)[:300] if isinstance(error, ValidationError) else error
                raise UserError(f"{path} cannot be read as COCO results: {cause}") from error

    def _read_results(self, coco: Coco | None) -> None:
        stems = {image.id: PureWindowsPath(image.file_name).stem for image in coco.images} if coco else {}
        if coco and not self.names:
            self.names = {each.id: each.name for each in coco.categories}
        for each in TypeAdapter(list[_Result]).validate_json(self.path.read_text(encoding="utf-8-sig")):
            left, top, width, height = each.bbox
            box = self._detection(each.category_id, each.score, [(left, top), (left + width, top + height)])
            self.in_pixels[_key(stems.get(each.image_id, each.image_id))].append(box)

    def _detection(self, number: str, confidence: float, corners: list[tuple[float, float]]) -> Detection:
        if number not in self.names:
            raise ValueError(f"class {number} has no name; list the classes by number in objects.names")
        if not 0 <= confidence <= 1:
            raise ValueError(f"a confidence is from 0 to 1, and not {confidence:g}")
        return Detection(**box_around(self.names[number], corners).model_dump(), confidence=confidence)

    def check_against(self, images: Sequence[Path]) -> None:
        """Raises unless the boxes can be told apart by these images' names, and are of some of them."""
        keys = {_key(image.stem) for image in images}
        if len(keys) < len(images):
            raise UserError("two images have the same name, so their boxes cannot be told apart; name one split")
        if not (self.in_pixels or self.yolo_files):
            raise UserError(f"{self.path} holds no results")
        if not keys & {*self.in_pixels, *self.yolo_files}:
            raise UserError(f"{self.path} has boxes for none of these images; they are matched by file name")

    def of(self, image: Path, size: Size) -> list[Detection]:
        file, (width, height), boxes = self.yolo_files.get(_key(image.stem)), size, []
        if file is None:
            return self.in_pixels.get(_key(image.stem), [])
        try:
            (labels,) = read_text(file)
            rows = labels.yolo_rows.values()
            if labels.boxes or any(len(row) != 6 or max(row[1:]) > 1.1 for row in rows):
                raise ValueError("a row is a class number, a centre and a size as shares, and a confidence")
            for number, x, y, across, down, confidence in rows:
                corners = [(width * (x + side * across), height * (y + side * down)) for side in (-0.5, 0.5)]
                boxes.append(self._detection(f"{number:g}", confidence, corners))
        except ValueError as error:
            raise UserError(f"{file}: {error}") from error
        return boxes


def _coco_among(data: Sequence[Path]) -> Coco | None:
    candidates = [file for path in data for file in (path.rglob("*.json") if path.is_dir() else [path])]
    texts = [file.read_text(encoding="utf-8-sig") for file in candidates if file.suffix.lower() == ".json"]
    found = [text for text in texts if '"categories"' in text]
    if len(found) > 1:
        raise ValueError("its ids need one COCO label file, and there are several; name that file as the data")
    return Coco.model_validate_json(found[0]) if found else None
