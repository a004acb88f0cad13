"""Alarms as JSON or CSV."""

import json
from pathlib import Path

from drivewatch_evaluation.reports.drive_report import DriveReport
from drivewatch_evaluation.spreadsheet import write_csv

COLUMNS = ("drive", "checker", "state", "start_s", "end_s", "first_frame", "last_frame", "reasons", "vehicle", "camera")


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
    else:
        write_csv(path, COLUMNS, rows)
