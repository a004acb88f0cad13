"""The small notations of `fit` and `calibrate`: example clips, masks and stretches."""

import re
from pathlib import Path

from drivewatch.errors import UserError
from drivewatch.manifest import RESERVED_NAMES, Region

MOST_MASKED = 0.6
_NUMBER = r"(\d+\.?\d*|\.\d+)"


def parse_example(text: str) -> tuple[str, Path]:
    """NAME=CLIP. Names are in lower case, as those of the labels that `evaluate` compares them with."""
    name, equals, clip = text.partition("=")
    if not (equals and clip):
        raise UserError(f"--example takes NAME=CLIP, such as rain=storm.mp4, and not '{text}'")
    if not re.fullmatch(r"\w[\w-]{0,39}", name):
        raise UserError(f"an example's name has up to 40 letters, digits, '_' and '-', and '{name}' does not")
    if name.lower() in RESERVED_NAMES:
        raise UserError(f"'{name}' means something else, so it cannot be an example's name")
    return name.lower(), Path(clip).expanduser()


def parse_masks(texts: list[str]) -> list[Region]:
    masks = []
    for text in texts:
        found = re.fullmatch(r"\s*,\s*".join([_NUMBER] * 4), text.strip())
        left, top, right, bottom = map(float, found.groups()) if found else (0, 0, 0, 0)
        if not (left < right <= 1 and top < bottom <= 1):
            raise UserError(
                f"--mask takes LEFT,TOP,RIGHT,BOTTOM as shares of the picture from 0 to 1, and not '{text}'; "
                "the bottom fifth is 0,0.8,1,1"
            )
        masks.append((left, top, right, bottom))
    if (area := sum((right - left) * (bottom - top) for left, top, right, bottom in masks)) > MOST_MASKED:
        raise UserError(f"the masks add up to {area:.0%} of the picture, and at most {MOST_MASKED:.0%} may be masked")
    return masks


def parse_stretch(text: str) -> tuple[Path, tuple[float, float] | None]:
    """DRIVE, or DRIVE@START-END in seconds."""
    path, at, span = text.rpartition("@")
    if not at or Path(text).exists() or not Path(path).exists():
        return Path(text), None
    found = re.fullmatch(f"{_NUMBER}-{_NUMBER}", span)
    if not found or float(found[1]) > float(found[2]):
        raise UserError(f"a stretch is DRIVE@START-END in seconds, such as {path}@12.5-18, and not '{text}'")
    return Path(path), (float(found[1]), float(found[2]))
