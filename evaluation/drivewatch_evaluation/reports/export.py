"""Alarms as JSON or CSV."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from drivewatch_evaluation.reports.triage import RankedDrive, group_name
from drivewatch_evaluation.spreadsheet import write_csv

COLUMNS = (
    *("drive", "checker", "state", "start_s", "end_s", "first_frame", "last_frame", "reasons", "vehicle", "camera"),
    *("group", "calibrate"),
)


def _rows(drive: RankedDrive, among_others: bool) -> Iterator[list[object]]:
    report = drive.report
    for each in report.episodes:
        reasons = [name for name, _ in each.reasons.most_common()]
        span = (round(each.start_s, 6), round(each.end_s, 6), each.first_frame, each.last_frame)
        group = group_name(report, each) if each.state == "alarm" else ""
        yield [
            report.name,
            each.monitor,
            each.state,
            *span,
            reasons,
            *each.stream,
            group,
            report.calibrate_command(each),
        ]
    if not report.episodes and (among_others or drive.outcome != "clear"):
        causes = [drive.summary] if drive.summary else []
        yield [report.name, "", drive.outcome, None, None, None, None, causes, *(report.stream or ("", "")), "", ""]


def write_alarms(path: Path, drives: Sequence[RankedDrive]) -> None:
    """Writes the drives' episodes to a `.json` or `.csv` file.

    A drive without any has a row too, unless it is the only one and is clear.
    """
    several = len({drive.report.name for drive in drives}) > 1
    rows = [row for drive in drives for row in _rows(drive, several)]
    if path.suffix.lower() == ".json":
        path.write_text(json.dumps([dict(zip(COLUMNS, row, strict=True)) for row in rows], indent=1) + "\n")
    else:
        write_csv(path, COLUMNS, rows)
