"""Ranking drives, worst first, and grouping their similar alarms."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from drivewatch.episodes import Episode
from drivewatch.manifest import FROZEN, UNKNOWN
from drivewatch.topics import STEERING_MONITOR
from drivewatch_evaluation.findings import Finding
from drivewatch_evaluation.reports.drive_report import DriveReport
from drivewatch_evaluation.scoring import main_reasons

Outcome = Literal["wrong", "alarm", "unreadable", "incomplete", "right", "clear"]
"""The worst first. An evaluated drive is `wrong` or `right`, since its alarms may be the expected ones."""
SHOWN_WORST = 5
TOLD_APART_BY_PLACE = {UNKNOWN, "occlusion"}


@dataclass
class RankedDrive:
    """A drive's row in the table of all. One that could not be read has an empty report, and a `failure`."""

    report: DriveReport
    failure: str = ""
    findings: list[Finding] | None = None
    """None unless it was evaluated against labels."""

    @property
    def outcome(self) -> Outcome:
        if self.failure:
            return "unreadable"
        if self.findings:
            return "wrong"
        if self.findings is None and self.report.alarms():
            return "alarm"
        if self.report.notes or self.report.skipped or len(self.report.episodes) > len(self.report.alarms()):
            return "incomplete"
        return "clear" if self.findings is None else "right"

    @property
    def seconds(self) -> float:
        return sum(run.end_s - run.start_s for run in self.report.runs)

    @property
    def alarm_s(self) -> float:
        """Returns for how long any monitor was in alarm."""
        total, reached = 0.0, dict[str, float]()
        for alarm in sorted(self.report.alarms(), key=lambda each: each.start_s):
            start_s = max(alarm.start_s, reached.get(alarm.run_id, alarm.start_s))
            reached[alarm.run_id] = max(start_s, alarm.start_s + alarm.duration_s)
            total += reached[alarm.run_id] - start_s
        return total

    @property
    def endangered(self) -> bool:
        """Says whether it has an alarm of a kind that stops the car by default."""
        return any(each.monitor == STEERING_MONITOR or FROZEN in each.reasons for each in self.report.alarms())

    @property
    def summary(self) -> str:
        """Returns in a few words why it has its outcome."""
        if self.findings:
            return ", ".join(dict.fromkeys(finding.kind for finding in self.findings))
        if self.outcome == "alarm":
            longest_first = sorted(self.report.alarms(), key=lambda each: -each.duration_s)
            return ", ".join(dict.fromkeys(reason for each in longest_first for reason in main_reasons(each)))
        unjudged = [f"{each.monitor} unavailable" for each in self.report.episodes if each.state != "alarm"]
        skipped = [f"{self.report.skipped} frames were not judged"] if self.report.skipped else []
        return next(iter(filter(None, [self.failure, *self.report.notes, *unjudged, *skipped])), "")


def worst_first(drives: Sequence[RankedDrive], failures: dict[str, str]) -> list[RankedDrive]:
    """Ranks the drives, with those that could not be read. `failures` has each one's cause, by its name."""
    every = [*drives, *(RankedDrive(DriveReport(name), cause) for name, cause in failures.items())]

    def badness(drive: RankedDrive) -> tuple[float, ...]:
        return -get_args(Outcome).index(drive.outcome), len(drive.findings or []), drive.endangered, drive.alarm_s

    return sorted(every, key=badness, reverse=True)


def describe_ranking(drives: Sequence[RankedDrive]) -> str:
    """Returns a count of the ranked drives by outcome, and a line on each of the worst few."""
    counts = Counter(drive.outcome for drive in drives)
    lines = [f"\n{len(drives)} drives: {', '.join(f'{count} {outcome}' for outcome, count in counts.items())}."]
    for rank, drive in enumerate(drives[:SHOWN_WORST], 1):
        if drive.outcome == "alarm":
            lines.append(f"{rank:3}. {drive.report.title}: {drive.alarm_s:.1f} s in alarm, for {drive.summary}")
        elif drive.outcome != "clear":
            lines.append(f"{rank:3}. {drive.report.title}: {drive.outcome}")
    return "\n".join(lines)


@dataclass
class Group:
    """Alarms of one monitor with the same main reasons, the longest first."""

    name: str
    alarms: list[tuple[DriveReport, Episode]] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return sum(episode.duration_s for _, episode in self.alarms)

    @property
    def drives(self) -> int:
        return len({report.title for report, _ in self.alarms})


def group_name(report: DriveReport, episode: Episode) -> str:
    """Names an alarm's group. Alarms with a vague reason are told apart by where the picture is unfamiliar."""
    reasons = main_reasons(episode)
    place = report.places.get(episode) if TOLD_APART_BY_PLACE.issuperset(reasons) else ""
    return f"{episode.monitor}: {', '.join(reasons)}{f' ({place})' if place else ''}"


def similar_alarms(reports: Sequence[DriveReport]) -> list[Group]:
    """Groups the drives' alarms. The group with the most time in alarm is first."""
    found: dict[str, list[tuple[DriveReport, Episode]]] = defaultdict(list)
    for report in reports:
        for episode in report.alarms():
            found[group_name(report, episode)].append((report, episode))
    groups = [Group(name, sorted(alarms, key=lambda each: -each[1].duration_s)) for name, alarms in found.items()]
    return sorted(groups, key=lambda group: -group.seconds)
