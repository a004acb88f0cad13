"""Alarms as JSON or CSV."""

import csv
import io
import json
from pathlib import Path

from drivewatch_evaluation.reports.drive_report import DriveReport

COLUMNS = ("drive", "checker", "state", "start_s", "end_s", "first_frame", "last_frame", "reasons", "vehicle", "camera")
FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")


def _as_text(cell: object) -> object:
    """A spreadsheet would run a drive's or a factor's name that begins like a formula."""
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
    csv.writer(text).writerows([COLUMNS, *(map(_as_text, row) for row in rows)])
    path.write_text(text.getvalue(), encoding="utf-8", errors="replace", newline="")
