"""A `driving_log.csv` of the Udacity simulator as a drive: its centre camera, steering and speed."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from drivewatch.drives.folder import ImageFilesDrive
from drivewatch.drives.gaps import assumed_rate, session_times
from drivewatch.drives.labels import Row
from drivewatch.errors import UserError, explain

MPS_PER_MPH = 0.44704
_IMAGE = re.compile(r'([^\\/,;"\t]+\.(?:jpe?g|png))(?![^,;"\t ])', re.IGNORECASE)
_HEADER = re.compile(r"steer.*throttle.*br(ake|eak).*speed", re.IGNORECASE)
_STAMP = re.compile(r"\d{4}(_\d\d){5}_\d{3}")


class _Line(NamedTuple):
    image: str
    row: Row


def _split_numbers(text: str) -> list[str]:
    """Splits the numeric cells of a line, and gives each a decimal point.

    The simulator writes numbers in the system's locale and quotes nothing, so `0,25, 0` is two of them.
    """
    separator = next((each for each in (";", "\t", ", ") if each in text), ",")
    cells = text.split(separator) if separator != "," else next(csv.reader([text]))
    return [cell.replace(",", ".") for cell in (cell.strip(', "') for cell in cells) if cell]


def _read_lines(log: Path) -> Iterator[_Line]:
    # The paths are another machine's, in its own code page. Only the file names at their ends matter.
    text, count = log.read_text(encoding="utf-8-sig", errors="replace"), 0
    if "\0" in text:
        raise UserError(f"{log} is not UTF-8 text; save it as 'CSV UTF-8'")
    for number, line in enumerate(text.splitlines(), 1):
        if images := list(_IMAGE.finditer(line)):
            cells = _split_numbers(line[images[-1].end() :].removeprefix('"'))
            if len(cells) != 4:
                raise UserError(
                    f"{log}, line {number}: expected steering, throttle, brake and speed after the images, and found "
                    f"{len(cells)} numbers. Is the comma both the decimal mark and the separator?"
                )
            try:
                row = Row.model_validate({"frame": count, "steering": cells[0], "speed_mps": cells[3]})
            except ValidationError as error:
                raise UserError(f"{log}, line {number}: {explain(error)}") from error
            row.speed_mps = (row.speed_mps or 0) * MPS_PER_MPH
            yield _Line(images[0][1].strip(), row)
            count += 1
        elif not count and "throttle" in line.lower() and not _HEADER.search(line):
            raise UserError(f"{log}: after the images, the columns must be steering, throttle, brake and speed")
        elif count and line.strip(',;\t "'):
            raise UserError(f"{log}, line {number} names no image")


class UdacityDrive(ImageFilesDrive):
    """Reads the centre camera's images of a Udacity log, with their steering and speed."""

    def __init__(self, path: Path, log: Path, fps: float) -> None:
        lines = list(_read_lines(log))
        if not lines:
            raise UserError(f"{log} names no images, so it is no Udacity log; for labels, name the video they are for")
        files_by_name = {
            file.name.lower(): file for pattern in ("*/*", "*") for file in sorted(log.parent.glob(pattern))
        }
        files = [files_by_name.get(line.image.lower(), log.parent / "IMG" / line.image) for line in lines]
        stamps = [_stamp_in(line.image) for line in lines]
        super().__init__(path, files, session_times(stamps, fps))
        self.rows = {line.row.frame: line.row for line in lines}
        if all(stamp is None for stamp in stamps):
            self.remarks.append(assumed_rate(fps))


def _stamp_in(name: str) -> float | None:
    """Returns the time in an image's name, in seconds."""
    if found := _STAMP.search(name):
        with suppress(ValueError):
            return (datetime.strptime(found[0], "%Y_%m_%d_%H_%M_%S_%f") - datetime(2000, 1, 1)).total_seconds()
    return None
