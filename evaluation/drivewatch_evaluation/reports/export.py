"""Alarms as JSON or CSV."""

import csv
import io
import json
from pathlib import Path

from drivewatch_evaluation.reports.drive_report import DriveReport

COLUMNS = ("drive", "checker", "state", "start_s", "end_s", "first_frame", "last_frame", "reasons", "vehicle", "camera")
FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")


def _csv_cell(cell: object) -> object:
    """Joins a list into one cell, and escapes text that a spreadsheet would run as a formula.

    A drive's or a factor's name may begin like a formula.
    """
    text = "; ".join(cell) if isinstance(cell, list) else cell
    return f"'{text}" if isinstance(text, str) and text.startswith(FORMULA_SIGNS) else text


def write_alarms(path: Path, reports: list[DriveReport]) -> None:
    """Writes the drives' episodes to a `.json` or `.csv` file."""
    rows = [
        [
            report.name,
            each.monitor,
            each.state,
            each.start_s,
            each.end_s,
            each.first_frame,
            each.last_frame,
            [name for name, _ in each.reasons.most_common()],
            *each.stream,
        ]
        for report in reports
        for each in report.episodes
    ]
    if path.suffix.lower() == ".json":
        path.write_text(json.dumps([dict(zip(COLUMNS, row, strict=True)) for row in rows], indent=1) + "\n")
        return
    text = io.StringIO()
    csv.writer(text).writerows([COLUMNS, *(map(_csv_cell, row) for row in rows)])
    path.write_text(text.getvalue(), encoding="utf-8", errors="replace", newline="")
