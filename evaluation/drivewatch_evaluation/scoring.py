"""Comparing verdicts with labels."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

from pydantic import BaseModel

from drivewatch.drives.gaps import is_gap
from drivewatch.episodes import Episode, EpisodeTracker
from drivewatch.messages import Assessment
from drivewatch_evaluation.rates import poisson_interval

GRACE_S = 3.0
"""An alarm may outlast its shift by this long before it counts as false."""
CAUGHT_SHARE, NAMED_SHARE = 0.8, 0.2
USUAL_FALSE_ALARM_S = 10.0
"""The budget also bounds the nominal time in alarm: to this long for each alarm that it allows."""
LONGEST_FRAME_S = 2.0
BudgetResult = Literal["met", "undecided", "exceeded"]


class Shift(BaseModel):
    """How the monitor responded to one labelled shift."""

    expected: list[str]
    caught: bool
    alarm_before: bool = False
    """The alarm was on already, so the shift cannot count as caught."""
    named: list[str]
    delay_frames: int | None
    recovery_frames: int | None
    run_id: str = ""
    start_s: float = 0.0
    end_s: float = 0.0
    alarmed_share: float = 0.0


class FalseAlarm(BaseModel):
    """An alarm in nominal time."""

    run_id: str
    start_s: float
    end_s: float
    reasons: list[str]


class Case(BaseModel):
    """The counts of one drive or scenario."""

    name: str
    frames: int = 0
    unjudged_frames: int = 0
    true_positives: int = 0
    false_positives: int = 0
    false_negatives: int = 0
    nominal_s: float = 0.0
    nominal_alarm_s: float = 0.0
    false_alarm_times: list[float] = []
    false_alarms: list[FalseAlarm] = []
    shifts: list[Shift] = []
    notes: list[str] = []


class Scores(BaseModel):
    """The alarm metrics over all cases. A figure is null where the cases hold nothing to measure it on."""

    precision: float | None
    recall: float | None
    f1: float | None
    nominal_hours: float
    false_alarms: int
    false_alarms_per_hour: float | None
    false_alarms_per_hour_interval: tuple[float, float] | None
    nominal_alarm_share: float | None
    """The share of the nominal time in which the alarm was on."""
    allowed_alarm_share: float | None
    budget: BudgetResult | None
    shifts: int
    caught: int
    median_delay_frames: float | None
    median_recovery_frames: float | None
    confusion: dict[str, dict[str, int]]
    """Shifts by their expected reasons, then by the reasons named."""
    cases: list[Case]


class _LabelledFrame(NamedTuple):
    """One frame's expected reasons, and the reasons that its verdict gave."""

    expected: tuple[str, ...]
    run_id: str
    time: float
    reasons: tuple[str, ...]
    counts_as_nominal: bool


def score_case(name: str, labelled: Iterable[tuple[list[str], Assessment]]) -> Case:
    """Compares the verdicts of one drive or scenario with its labels.

    `labelled` pairs each frame's expected reasons, none if it is nominal, with its verdict.
    """
    case, frames, episodes = Case(name=name), [], EpisodeTracker()
    shift_ended, false = -math.inf, []
    for labels, verdict in labelled:
        shift_ended = verdict.time if labels else shift_ended
        # Time runs backwards where a recording passes from one run to the next.
        past_grace = not 0 <= verdict.time - shift_ended <= GRACE_S
        if not past_grace:
            episodes.open.clear()  # an alarm that outlasts its grace begins anew, as a false one
        elif episode := episodes.new_alarm(verdict):
            false.append(episode)
        if verdict.alarm and labels:
            case.true_positives += 1
        elif verdict.alarm:
            case.false_positives += 1
        elif labels:
            case.false_negatives += 1
        if verdict.state == "unavailable":
            case.unjudged_frames += 1
        counts_as_nominal = past_grace and verdict.state in ("clear", "alarm")
        expected = tuple(sorted(labels))
        frames.append(_LabelledFrame(expected, verdict.run_id, verdict.time, tuple(verdict.reasons), counts_as_nominal))
    case.false_alarm_times = [episode.start_s for episode in false]
    case.false_alarms = [
        FalseAlarm(run_id=each.run_id, start_s=each.start_s, end_s=each.end_s, reasons=main_reasons(each))
        for each in false
    ]
    case.frames = len(frames)
    for frame, lasted_s in zip(frames, _durations([frame.time for frame in frames]), strict=True):
        if frame.counts_as_nominal:
            case.nominal_s += lasted_s
            case.nominal_alarm_s += lasted_s if frame.reasons else 0.0
    stretches = [list(stretch) for _, stretch in groupby(frames, key=lambda frame: (frame.expected, frame.run_id))]
    alarm_before = False
    for stretch, after in zip(stretches, [*stretches[1:], []], strict=False):
        if stretch[0].expected:
            nominal_after = [frame for frame in after if not frame.expected]
            case.shifts.append(_score_shift(stretch, nominal_after, alarm_before))
        else:
            alarm_before = bool(stretch[-1].reasons)
    return case


def main_reasons(episode: Episode) -> list[str]:
    """Returns the reasons that an alarm gave for much of its length, or else the one that it gave most."""
    given = episode.reasons.most_common()
    return sorted(name for name, count in given if count >= min(given[0][1], NAMED_SHARE * episode.assessments))


def _durations(times: list[float]) -> list[float]:
    """Returns each frame's time since the frame before. A jump of the clock counts as one usual frame."""
    steps = [later - earlier for earlier, later in pairwise(times)]
    usual_s = min(LONGEST_FRAME_S, statistics.median_low([step for step in steps if step > 0] or [0.0]))
    return [0.0, *(usual_s if step < 0 or is_gap(step, usual_s) else step for step in steps)][: len(times)]


def _score_shift(during: list[_LabelledFrame], nominal_after: list[_LabelledFrame], alarm_before: bool) -> Shift:
    alarmed = [index for index, frame in enumerate(during) if frame.reasons]
    counts = Counter(reason for frame in during for reason in frame.reasons)
    recovery = next((index for index, frame in enumerate(nominal_after) if not frame.reasons), len(nominal_after))
    return Shift(
        expected=list(during[0].expected),
        caught=not alarm_before and len(alarmed) >= CAUGHT_SHARE * len(during),
        alarm_before=alarm_before,
        named=sorted(reason for reason, count in counts.items() if count >= NAMED_SHARE * len(alarmed)),
        delay_frames=alarmed[0] if alarmed and not alarm_before else None,
        recovery_frames=recovery if nominal_after and during[-1].reasons else None,
        run_id=during[0].run_id,
        start_s=during[0].time,
        end_s=during[-1].time,
        alarmed_share=len(alarmed) / len(during),
    )


def ratio(part: float, whole: float) -> float | None:
    """Returns `part / whole`, or None if `whole` is zero."""
    return part / whole if whole else None


def median(values: Iterable[float | None]) -> float | None:
    """Returns the median of the values that are not None, or None if there are none."""
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


def _judge_budget(false_alarms: int, upper_bound: float, allowed: float, too_long: bool) -> BudgetResult:
    if too_long or false_alarms > allowed:
        return "exceeded"
    return "met" if upper_bound <= allowed else "undecided"


def total(cases: list[Case], budget_per_hour: float | None = None) -> Scores:
    """Computes the metrics over all cases, and checks them against the false-alarm budget if there is one."""
    hits = sum(case.true_positives for case in cases)
    wrong = sum(case.false_positives for case in cases)
    missed = sum(case.false_negatives for case in cases)
    hours = sum(case.nominal_s for case in cases) / 3600
    false_alarms = sum(len(case.false_alarm_times) for case in cases)
    low, high = poisson_interval(false_alarms)
    share = ratio(sum(case.nominal_alarm_s for case in cases), hours * 3600)
    allowed_share, budget = None, None
    if budget_per_hour is not None and share is not None:
        allowed_share = min(1.0, budget_per_hour * USUAL_FALSE_ALARM_S / 3600)
        budget = _judge_budget(false_alarms, high, budget_per_hour * hours, share > allowed_share)
    shifts = [shift for case in cases for shift in case.shifts]
    confusion: dict[str, Counter[str]] = {}
    for shift in shifts:
        confusion.setdefault("+".join(shift.expected), Counter())["+".join(shift.named) or "no alarm"] += 1
    return Scores(
        precision=ratio(hits, hits + wrong) if shifts else None,
        recall=ratio(hits, hits + missed),
        f1=ratio(2 * hits, 2 * hits + wrong + missed) if shifts else None,
        nominal_hours=hours,
        false_alarms=false_alarms,
        false_alarms_per_hour=ratio(false_alarms, hours),
        false_alarms_per_hour_interval=(low / hours, high / hours) if hours else None,
        nominal_alarm_share=share,
        allowed_alarm_share=allowed_share,
        budget=budget,
        shifts=len(shifts),
        caught=sum(shift.caught for shift in shifts),
        median_delay_frames=median(shift.delay_frames for shift in shifts),
        median_recovery_frames=median(shift.recovery_frames for shift in shifts),
        confusion={expected: dict(named) for expected, named in confusion.items()},
        cases=cases,
    )
