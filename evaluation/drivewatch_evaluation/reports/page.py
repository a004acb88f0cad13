"""One self-contained HTML page about some drives."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from drivewatch_evaluation.figures import differing_cases, figures_of
from drivewatch_evaluation.reports import plots
from drivewatch_evaluation.reports.cards import LABELS_ROW, Card, cards_of
from drivewatch_evaluation.reports.drive_report import Run
from drivewatch_evaluation.reports.triage import RankedDrive, similar_alarms
from drivewatch_evaluation.results import Evaluation
from drivewatch_evaluation.tables import describe_driving

TEMPLATES = Path(__file__).with_name("templates")
PLOTTED_DRIVES, ILLUSTRATED_CARDS, MOST_CARDS = 30, 200, 500
"""The first two are for the whole page, and the last is for one drive."""


@dataclass(frozen=True)
class DrawnRun:
    run: Run
    axis: plots.Axis
    rows: list[str]
    cards: list[Card]
    plots: list[plots.Plot]


@dataclass(frozen=True)
class Section:
    """A drive's part of the page."""

    anchor: str
    drive: RankedDrive
    cards: list[Card]
    left_out: int
    runs: list[DrawnRun]


def _section(rank: int, drive: RankedDrive) -> Section:
    cards, runs = cards_of(drive), []
    shown = cards[:MOST_CARDS]
    for run in drive.report.runs:
        own = [card for card in shown if card.run_id == run.run_id]
        axis = plots.Axis(min([run.start_s, *(card.start_s for card in own)]), run.end_s)
        rows = [*drive.report.verdicts, *([LABELS_ROW] if run.shifts or drive.findings else [])]
        runs.append(DrawnRun(run, axis, rows, own, plots.plots_of(run, axis) if rank <= PLOTTED_DRIVES else []))
    return Section(f"drive-{rank}", drive, shown, len(cards) - len(shown), runs)


def _limit_pictures(sections: Sequence[Section]) -> None:
    """Takes the pictures off all but so many cards. Each drive's first card comes before any drive's second."""
    ranked = [
        (place, card)
        for section in sections
        for place, card in enumerate(
            sorted(section.cards, key=lambda each: (not each.finding, each.start_s - each.end_s))
        )
        if card.pictures
    ]
    for _, card in sorted(ranked, key=lambda each: each[0])[ILLUSTRATED_CARDS:]:
        card.pictures = {}


def write_page(
    path: Path, drives: Sequence[RankedDrive], notes: Sequence[str] = (), evaluation: Evaluation | None = None
) -> None:
    """Writes the page about ranked drives, with the figures of their evaluation if they had one."""
    sections = [_section(rank, drive) for rank, drive in enumerate(drives, 1)]
    reports = [drive.report for drive in drives if not drive.failure]
    groups = similar_alarms(reports) if sum(len(report.alarms()) for report in reports) > 1 else []
    examples = {group.name: group.alarms[0][0].images.get(group.alarms[0][1], {}) for group in groups}
    _limit_pictures(sections)
    script = (TEMPLATES / "sort.js").read_text(encoding="utf-8")
    environment = Environment(loader=FileSystemLoader(TEMPLATES), autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    page = environment.get_template("page.html").render(
        title="drivewatch evaluate" if evaluation else "drivewatch replay",
        bundles=list(dict.fromkeys([evaluation.bundle] if evaluation else [report.bundle for report in reports])),
        notes=notes,
        sections=sections,
        anchors={card.episode: f"{each.anchor}-{card.number}" for each in sections for card in each.cards},
        groups=groups,
        examples=examples,
        evaluation=evaluation,
        figures=figures_of(evaluation) if evaluation else [],
        differences=differing_cases(evaluation) if evaluation else [],
        driving=describe_driving(evaluation) if evaluation else [],
        geometry=plots,
        script=script,
        script_hash=hashlib.sha256(script.encode()).digest(),
    )
    path.write_text(page, encoding="utf-8", errors="replace")
