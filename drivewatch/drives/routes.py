"""The clock, speed and steering that KITTI and CARLA's route folders keep beside their cameras' images."""

import gzip
import json
import math
from datetime import datetime
from pathlib import Path

from pydantic import ValidationError

from drivewatch.drives.labels import Row
from drivewatch.drives.series import counters
from drivewatch.errors import UserError, explain

OXTS_FORWARD, OXTS_LEFTWARD = 8, 9
"""The columns of the velocity in KITTI's inertial records."""


def timestamps_for(files: list[Path]) -> list[float]:
    """Returns the files' timestamps from KITTI's list, raw or odometry, which has a line for each number; or none."""
    folder = files[0].parent.absolute()
    names = ("timestamps.txt",) if folder.name == "data" else ("times.txt",) if folder.name.startswith("image_") else ()
    path = next((folder.parent / name for name in names if (folder.parent / name).is_file()), None)
    if path is None:
        return []
    lines = path.read_text(encoding="utf-8-sig", errors="replace").rstrip().splitlines()
    numbers = range(len(files)) if len(lines) == len(files) else [int(number) for number in counters(files)]
    if not numbers or not 0 <= numbers[0] <= numbers[-1] < len(lines):
        raise UserError(f"{path} has {len(lines)} lines, which do not match the {len(files)} images of {folder}")
    return [_seconds(lines[number].strip(), f"{path}, line {number + 1}") for number in numbers]


def _seconds(text: str, where: str) -> float:
    try:
        seconds = (datetime.fromisoformat(text) - datetime(2000, 1, 1)).total_seconds() if ":" in text else float(text)
    except (ValueError, TypeError):
        seconds = math.nan
    if not math.isfinite(seconds):
        raise UserError(f"{where} is not a time")
    return seconds


class Measurements:
    """Finds the speed and steering of a route's frames, in the files that have the frames' own names."""

    def __init__(self, images: Path) -> None:
        routes = images.absolute().parents[:2]
        folders = (route / name for route in routes for name in ("measurements", "anno", "oxts/data"))
        self.folder = next((folder for folder in folders if folder.is_dir()), None)

    def of(self, image: Path, index: int) -> Row | None:
        """Returns an image's measurements, or None if there are none."""
        if self.folder is None:
            return None
        paths = (self.folder / f"{image.stem}{suffix}" for suffix in (".json", ".json.gz", ".txt"))
        if (path := next((each for each in paths if each.is_file()), None)) is None:
            return None
        try:
            data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            if path.suffix == ".txt":
                cells = data.split()
                return Row(frame=index, speed_mps=math.hypot(float(cells[OXTS_FORWARD]), float(cells[OXTS_LEFTWARD])))
            record = json.loads(data)
            return Row(frame=index, speed_mps=record.get("speed"), steering=record.get("steer"))
        except ValidationError as error:
            raise UserError(f"{path}: {explain(error)}") from error
        except (ValueError, IndexError, AttributeError, EOFError, gzip.BadGzipFile) as error:
            raise UserError(f"{path} is damaged, or is not a record of one frame's measurements") from error
