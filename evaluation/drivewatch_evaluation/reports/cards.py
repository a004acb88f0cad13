"""A drive's numbered cards: one for each episode, and one for each finding that no episode stands for."""

from dataclasses import dataclass, field

from drivewatch.episodes import Episode
from drivewatch.topics import SCENE_MONITOR
from drivewatch_evaluation.findings import Finding
from drivewatch_evaluation.reports.drive_report import DriveReport, Pictures, describe_reasons
from drivewatch_evaluation.reports.triage import RankedDrive

LABELS_ROW = "labels"


@dataclass
class Card:
    row: str
    """Its row of the timeline."""
    style: str
    title: str
    run_id: str
    start_s: float
    end_s: float
    pictures: Pictures = field(default_factory=dict)
    episode: Episode | None = None
    finding: Finding | None = None
    command: str = ""
    number: int = 0


def _card_of(report: DriveReport, episode: Episode) -> Card:
    title = f"{episode.monitor} {episode.state}: {describe_reasons(episode)}"
    span, pictures = (episode.run_id, episode.start_s, episode.end_s), report.images.get(episode, {})
    return Card(
        episode.monitor, episode.state, title, *span, pictures, episode, None, report.calibrate_command(episode)
    )


def cards_of(drive: RankedDrive) -> list[Card]:
    """Returns a drive's cards, numbered from 1 in order of run and time."""
    report = drive.report
    cards = [_card_of(report, episode) for episode in report.episodes]
    scene_alarms = [card for card in cards if (card.row, card.style) == (SCENE_MONITOR, "alarm")]
    shifts = {(run.run_id, shift.start_s): shift for run in report.runs for shift in run.shifts}
    for finding in drive.findings or []:
        during = (
            card
            for card in scene_alarms
            if card.run_id == finding.run_id and card.start_s <= finding.end_s and finding.start_s <= card.end_s
        )
        alarm = next(during, None)
        if alarm and not alarm.finding and finding.kind != "missed shift":
            alarm.finding = finding
            continue
        shift = shifts.get((finding.run_id, finding.start_s))
        pictures = shift.pictures if shift else alarm.pictures if alarm else {}
        span = (finding.run_id, finding.start_s, finding.end_s)
        cards.append(Card(LABELS_ROW, "missed", f"labelled as {finding.expected}", *span, pictures, None, finding))
    if drive.findings is not None:  # an alarm that the labels expect is not to be marked as fine
        for card in scene_alarms:
            overlaps = (each.start_s <= card.end_s and card.start_s <= each.end_s for each in shifts.values())
            card.command = "" if any(overlaps) else card.command
    order = {run.run_id: place for place, run in enumerate(report.runs)}
    cards.sort(key=lambda card: (order.get(card.run_id, 0), card.start_s))
    for number, card in enumerate(cards, 1):
        card.number = number
    return cards
