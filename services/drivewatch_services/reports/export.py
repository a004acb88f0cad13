"""Alarms as JSON or CSV."""

import csv
import io
import json
from pathlib import Path

from drivewatch_services.reports.account import Account

COLUMNS = ("drive", "checker", "state", "start_s", "end_s", "first_frame", "last_frame", "reasons")
FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")


def _as_text(cell: object) -> object:
    """A spreadsheet would run a drive's or a factor's name that begins like a formula."""
    text = "; ".join(cell) if isinstance(cell, list) else cell
    return f"'{text}" if isinstance(text, str) and text.startswith(FORMULA_SIGNS) else text


def write_alarms(path: Path, accounts: list[Account]) -> None:
    rows = [
        [
            account.name,
            *(getattr(each, name) for name in COLUMNS[1:-1]),
            [name for name, _ in each.counts.most_common()],
        ]
        for account in accounts
        for each in account.incidents
    ]
    if path.suffix.lower() == ".json":
        path.write_text(json.dumps([dict(zip(COLUMNS, row, strict=True)) for row in rows], indent=1) + "\n")
        return
    text = io.StringIO()
    csv.writer(text).writerows([COLUMNS, *(map(_as_text, row) for row in rows)])
    path.write_text(text.getvalue(), encoding="utf-8", errors="replace", newline="")
