"""The small notations of `fit` and `calibrate`: example clips, masks and stretches."""

import re
from pathlib import Path

from drivewatch.errors import UserError
from drivewatch.manifest import Region

_NUMBER = r"(\d+\.?\d*|\.\d+)"


def parse_example(text: str) -> tuple[str, Path]:
    """Parses NAME=CLIP."""
    name, equals, clip = text.partition("=")
    if not (equals and clip):
        raise UserError(f"--example takes NAME=CLIP, such as rain=storm.mp4, and not '{text}'")
    return name, Path(clip).expanduser()


def parse_mask(text: str) -> Region:
    """Parses LEFT,TOP,RIGHT,BOTTOM."""
    found = re.fullmatch(r"\s*,\s*".join([_NUMBER] * 4), text.strip())
    if not found:
        raise UserError(
            f"--mask takes LEFT,TOP,RIGHT,BOTTOM as shares of the image from 0 to 1, and not '{text}'; "
            "the bottom fifth is 0,0.8,1,1"
        )
    left, top, right, bottom = map(float, found.groups())
    return left, top, right, bottom


def parse_list(text: str) -> list[str]:
    """Parses names with commas between them."""
    return [name.strip() for name in text.split(",") if name.strip()]


def parse_stretch(text: str) -> tuple[Path, tuple[float, float] | None]:
    """Parses DRIVE, or DRIVE@START-END in seconds."""
    path, at, span = text.rpartition("@")
    if not at or Path(text).exists() or not Path(path).exists():
        return Path(text), None
    found = re.fullmatch(f"{_NUMBER}-{_NUMBER}", span)
    if not found or float(found[1]) > float(found[2]):
        raise UserError(f"a stretch is DRIVE@START-END in seconds, such as {path}@12.5-18, and not '{text}'")
    return Path(path), (float(found[1]), float(found[2]))
