"""Sorting a folder's images into series, one for each camera or kind of picture, by their names alone."""

import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from drivewatch.camera_names import is_colour, names_a_camera

MOST_SERIES = 24
"""With more patterns than this, the names follow none."""
MOST_NUMBERED_CAMERAS = 8
_NUMBER = re.compile(
    r"((?<!\d)\d{8}[-_t]\d{6}(?!\d)|\d+(?:[-_:.]\d\d(?!\d)){2,}(?:[-_.]\d+)?|(?:(?<![^_ ])-)?\d+(?:\.\d+)?)"
)
"""A date or a time of day counts as one number. A minus is a sign only at the start of a word."""
_YEAR_LAST = re.compile(r"(?<!\d)(\d\d)[-_.](\d\d)[-_.](20\d\d)(?!\d)")
_WIDEST_NUMBER = 30
Numbers = tuple[tuple[float, ...], ...]


def _value(number: str) -> tuple[float, ...]:
    if number.isdecimal():
        return (int(number[:_WIDEST_NUMBER]),)
    if stamp := re.fullmatch(r"(\d{10})\.(\d{8,9})", number):  # ROS's nanoseconds, which scripts forget to pad
        return (int(stamp[1]) + int(stamp[2]) / 1e9,)
    if re.fullmatch(r"-?\d+\.\d+", number):
        return (float(number),)
    sign = -1 if number.startswith("-") else 1
    return tuple(sign * int(part[:_WIDEST_NUMBER]) for part in re.findall(r"\d+", number))


def _split(file: Path) -> tuple[tuple[str, ...], Numbers]:
    """Returns the text between the numbers of a file's name, and the numbers."""
    parts = _NUMBER.split(file.stem.lower())
    return tuple(parts[::2]), tuple(map(_value, parts[1::2]))


def in_order(files: list[Path]) -> list[Path]:
    """Sorts files by name, with each number by its value: 0.5 follows 0.25, and 1 follows -2."""
    dates = [found for file in files if (found := _YEAR_LAST.search(file.stem))]
    year_first = r"\3-\1-\2" if any(int(date[2]) > 12 for date in dates) else r"\3-\2-\1"

    def key(file: Path) -> tuple[object, ...]:
        texts, numbers = _split(file.with_name(_YEAR_LAST.sub(year_first, file.name)) if dates else file)
        return tuple(zip(texts, (*numbers, ()), strict=True)), file.name

    return sorted(files, key=key)


def counters(files: list[Path]) -> list[float]:
    """Returns the one number in which the files' names differ; nothing if they differ in more, or in a date."""
    numbers = [_split(file)[1] for file in files]
    if len({len(each) for each in numbers}) != 1:
        return []
    varying = [column for column in zip(*numbers, strict=True) if len(set(column)) > 1]
    return [value[0] for value in varying[0]] if len(varying) == 1 and len(varying[0][0]) == 1 else []


def find_series(files: list[Path]) -> dict[str, list[Path]]:
    """Returns each series of the files in order, by a name made of the words that its files have in common."""
    patterns: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for file in files:
        patterns[tuple(_NUMBER.split(file.stem.lower())[::2])].append(file)
    if len(patterns) > 1 and not any(
        names_a_camera("".join(texts)) or not is_colour("".join(texts)) for texts in patterns
    ):
        alone = sum(len(alike) == 1 for alike in patterns.values())
        if len(patterns) > MOST_SERIES or alone > len(files) / 2:
            return {"images": in_order(files)}
    if len(patterns) > 1 and all(is_colour(" ".join(texts)) for texts in patterns):
        by_number = sorted(files, key=lambda file: _split(file)[1])
        if {later - earlier for earlier, later in pairwise(counters(by_number))} == {1}:
            return {"images": by_number}  # one count runs through them, so the words are labels
    series: dict[str, list[Path]] = {}
    for texts, alike in patterns.items():
        for name, camera in _by_camera_number(texts, alike).items():
            for suffix, kind in _by_suffix(camera).items():
                title = "_".join(filter(None, (name, suffix))) or "numbered"
                series[title if title not in series else kind[0].name] = in_order(kind)
    return series if len(series) <= MOST_SERIES else {"images": in_order(files)}


def _name(texts: tuple[str, ...]) -> str:
    return "_".join(filter(None, (text.strip("_-. ") for text in texts)))


def _by_camera_number(texts: tuple[str, ...], files: list[Path]) -> dict[str, list[Path]]:
    """Splits files such as `cam0_0001` and `cam1_0001`: one number has few values, and the others overlap."""
    numbers = [_split(file)[1] for file in files]
    distinct = [len(set(column)) for column in zip(*numbers, strict=True)]
    for place, count in enumerate(distinct):
        if not 1 < count <= min(MOST_NUMBERED_CAMERAS, max(distinct) - 1):
            continue
        groups: dict[tuple[float, ...], list[tuple[Numbers, Path]]] = defaultdict(list)
        for file, each in zip(files, numbers, strict=True):
            groups[each[place]].append((each[:place] + each[place + 1 :], file))
        spans = sorted((min(group)[0], max(group)[0]) for group in groups.values())
        is_index = all(len(value) == 1 and isinstance(value[0], int) and value[0] in range(100) for value in groups)
        if is_index and any(later[0] <= earlier[1] for earlier, later in pairwise(spans)):
            cameras = {}
            for group in groups.values():
                written = _NUMBER.split(group[0][1].stem)[2 * place + 1]
                name = _name((*texts[:place], texts[place] + written, *texts[place + 1 :]))
                cameras[name] = [file for _, file in group]
            return cameras
    return {_name(texts): files}


def _by_suffix(files: list[Path]) -> dict[str, list[Path]]:
    """Splits files such as `0001.jpg` and `0001.png`, which cannot both be frame 1."""
    if len({file.stem.lower() for file in files}) == len(files):
        return {"": files}
    kinds: dict[str, list[Path]] = defaultdict(list)
    for file in files:
        kinds[file.suffix.lower().lstrip(".")].append(file)
    return kinds
