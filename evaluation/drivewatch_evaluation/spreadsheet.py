"""Writing CSV files that people open in a spreadsheet."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")


def _cell(cell: object) -> object:
    """Joins a list into one cell, and escapes text that a spreadsheet would run as a formula.

    The name of a drive, an image or a class may begin like a formula.
    """
    text = "; ".join(cell) if isinstance(cell, list) else cell
    return f"'{text}" if isinstance(text, str) and text.startswith(FORMULA_SIGNS) else text


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        csv.writer(file).writerows([columns, *(map(_cell, row) for row in rows)])
