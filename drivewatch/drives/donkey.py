"""A DonkeyCar tub as a drive: its images and steering, without the records that were deleted."""

import json
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from drivewatch.drives.folder import ImageFilesDrive
from drivewatch.drives.gaps import assumed_rate, session_times
from drivewatch.drives.labels import Row, read_labels
from drivewatch.drives.paths import labels_path
from drivewatch.drives.series import in_order
from drivewatch.errors import UserError, explain


class Record(BaseModel, allow_inf_nan=False):
    """One record of a tub. The first version's has no index, and calls its time `milliseconds`."""

    index: int = Field(-1, alias="_index")
    timestamp_ms: float | None = Field(None, alias="_timestamp_ms")
    milliseconds: float | None = None
    image: str | None = Field(None, alias="cam/image_array")
    mode: str | None = Field("user", alias="user/mode")
    user_angle: float | None = Field(None, alias="user/angle")
    pilot_angle: float | None = Field(None, alias="pilot/angle")

    @property
    def steering(self) -> float | None:
        """Returns the steering of whoever drove."""
        return self.user_angle if self.mode in (None, "user") else self.pilot_angle

    @property
    def seconds(self) -> float | None:
        milliseconds = self.milliseconds if self.timestamp_ms is None else self.timestamp_ms
        return None if milliseconds is None else milliseconds / 1000


class Contents(BaseModel):
    """The last line of a tub's manifest, or the first version's `meta.json`."""

    deleted_indexes: set[int] = set()
    exclude: set[int] = set()


def _record(line: bytes, where: str) -> Record:
    try:
        return Record.model_validate_json(line)
    except ValidationError as error:
        raise UserError(f"{where}: {explain(error)}") from error


def _records(tub: Path) -> list[Record]:
    if catalogs := in_order(list(tub.glob("*.catalog"))):
        return [
            _record(line, f"{catalog}, line {number}")
            for catalog in catalogs
            for number, line in enumerate(catalog.read_bytes().splitlines(), 1)
            if line.strip()
        ]
    files = [file for file in in_order(list(tub.glob("record_*.json"))) if file.stem[7:].isdecimal()]
    return [_record(file.read_bytes(), str(file)).model_copy(update={"index": int(file.stem[7:])}) for file in files]


def _deleted(tub: Path) -> set[int]:
    path = tub / ("manifest.json" if any(tub.glob("*.catalog")) else "meta.json")
    try:
        text = path.read_bytes().strip()
        contents = Contents.model_validate(json.loads(text.splitlines()[-1] if path.stem == "manifest" else text))
    except (OSError, ValueError, IndexError) as error:
        raise UserError(f"{path} is missing or damaged, so the tub's deleted records are not known") from error
    return contents.deleted_indexes | contents.exclude


class TubDrive(ImageFilesDrive):
    """Reads the records that remain in a tub. They are numbered from 0, and a pause counts as one frame."""

    def __init__(self, path: Path, tub: Path, fps: float) -> None:
        every, deleted = _records(tub), _deleted(tub)
        records = [record for record in every if record.index not in deleted and record.image]
        if not records:
            raise UserError(f"the tub {tub} has no record with an image, other than {len(deleted)} deleted ones")
        images = tub / "images" if (tub / "images").is_dir() else tub
        files = [images / Path(record.image or "").name for record in records]
        super().__init__(path, files, session_times([record.seconds for record in records], fps))
        stated = read_labels(labels_path(path), self)
        self.rows = {n: Row(frame=n, steering=each.steering).overlaid(stated.get(n)) for n, each in enumerate(records)}
        if left_out := sum(record.index in deleted for record in every):
            self.remarks.append(f"its {left_out} deleted records are left out")
        if all(record.seconds is None for record in records):
            self.remarks.append(assumed_rate(fps))
