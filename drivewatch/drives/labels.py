"""The CSV of per-frame labels that may lie beside a video or an image folder."""

import csv
import re
from itertools import islice
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from drivewatch.drives.drive import Drive, Sample
from drivewatch.errors import UserError, explain
from drivewatch.images import Image
from drivewatch.messages import Frame

FACTOR_PREFIX = "factor_"
COLUMNS = ("steering", "speed_mps", "shift")
SEARCHED_ROWS = 10
MOST_STEERING = 1.5
"""A network's unclipped output may pass full lock a little. Degrees and percentages pass it by far."""
_BLANK = ' ,;"\t\r\n\ufffd'


class Row(BaseModel):
    """The labels of one frame."""

    model_config = ConfigDict(allow_inf_nan=False)
    frame: int = Field(ge=0)
    steering: float | None = None
    speed_mps: float | None = None
    shift: str | None = None
    factors: dict[str, float] = {}

    def overlaid(self, stated: "Row | None") -> "Row":
        """Returns these measurements, with whatever the user's labels state in their place."""
        return self.model_copy(update=stated.model_dump(exclude_none=True)) if stated else self


def read_labels(path: Path, drive: Drive) -> dict[int, Row]:
    """Returns a CSV's rows by frame number, or no rows if there is no such file, or it is another kind of log."""
    if not path.is_file():
        return {}
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        # Without its zero bytes, the first row of a UTF-16 file can be read too.
        rows_ahead = islice((text for line in file if (text := line.replace("\0", "")).strip(_BLANK)), SEARCHED_ROWS)
        headers = [{_column(name.strip(_BLANK)) for name in re.split("[,;\t]", text)} for text in rows_ahead]
    # Labels under a title are still the user's labels, so they get an error below, and are not passed over.
    framed = [name for columns in headers if "frame" in columns for name in columns]
    if not any(name in COLUMNS or name.startswith(FACTOR_PREFIX) for name in framed):
        lacks = "steering, speed_mps, shift or factor_NAME" if framed else "frame"
        drive.remarks.append(f"{path.name} is not taken for its labels, since it has no column {lacks}")
        return {}
    try:
        rows = _parse_rows(path, path.read_text(encoding="utf-8-sig").splitlines(keepends=True))
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from error
    except csv.Error as error:
        raise UserError(f"{path}: {error}") from error
    if rows and max(rows) >= (frames := drive.count()):
        raise UserError(
            f"{path} labels frame {max(rows)}, but {drive.path} has {frames} frames, and frames count from 0"
        )
    return rows


def _column(name: str) -> str:
    return "_".join(name.lower().split())


def _parse_rows(path: Path, lines: list[str]) -> dict[int, Row]:
    # Spreadsheets separate by semicolons or tabs where the comma is the decimal mark.
    delimiter = max(",;\t", key=next((line for line in lines if line.strip()), "").count)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    filled = ([cell.strip() for cell in cells] for cells in reader if "".join(cells).strip())
    header = [_column(name) for name in next(filled, [])]
    if "frame" not in header:
        raise UserError(f"{path}: the first row must name the columns, one of them 'frame'")
    if repeated := {name for name in header if name and header.count(name) > 1}:
        raise UserError(f"{path}: the column '{repeated.pop()}' appears twice")
    rows: dict[int, Row] = {}
    for cells in filled:
        where = f"{path}, line {reader.line_num}"
        if any(cells[len(header) :]):
            raise UserError(f"{where}: more cells than columns; is a comma used as the decimal mark?")
        given = {
            name: cell if delimiter == "," or name == "shift" else cell.replace(",", ".")
            for name, cell in zip(header, cells, strict=False)
            if cell
        }
        factors = {name.removeprefix(FACTOR_PREFIX): given[name] for name in given if name.startswith(FACTOR_PREFIX)}
        try:
            row = Row.model_validate({"shift": "" if "shift" in header else None, **given, "factors": factors})
        except ValidationError as error:
            raise UserError(f"{where}: {explain(error)}") from error
        if abs(row.steering or 0.0) > MOST_STEERING:
            raise UserError(
                f"{where}: steering is a share of full lock, from -1 to 1, and not {row.steering:g}. "
                "Divide it by its value at full lock, or rename the column to have it ignored"
            )
        if rows.setdefault(row.frame, row) is not row:
            raise UserError(f"{where}: frame {row.frame} appears twice")
    return rows


def labelled(image: Image, index: int, time: float, row: Row | None) -> Sample:
    """Returns the sample for an image, with its row of labels if it has one."""
    row = row or Row(frame=index)
    frame = Frame(run_id="replay", frame=index, time=time, captured=time, jpeg=b"", speed_mps=row.speed_mps)
    frame.applied_steering = frame.requested_steering = row.steering
    shift = None if row.shift is None else row.shift.lower().replace("+", " ").replace(",", " ").split()
    return Sample(frame, row.steering, row.factors, shift, image=image)
