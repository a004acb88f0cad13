"""Comparing verdicts with labels."""

import statistics
from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from pydantic import BaseModel

from drivewatch.messages import Verdict
from drivewatch.rates import poisson_interval

GRACE_S = 3.0
"""An alarm may outlast its shift by this long before it counts as false."""
CAUGHT_SHARE, NAMED_SHARE = 0.8, 0.2


class Shift(BaseModel):
    expected: list[str]
    caught: bool
    named: list[str]
    delay_frames: int | None
    recovery_frames: int | None


class Case(BaseModel):
    """The counts of one drive or scenario."""

    name: str
    frames: int = 0
    unjudged_frames: int = 0
    true_positives: int = 0
    false_positives: int = 0
    false_negatives: int = 0
    nominal_s: float = 0.0
    false_alarm_times: list[float] = []
    shifts: list[Shift] = []
    notes: list[str] = []


class Scores(BaseModel):
    """A figure is null where the cases hold nothing to measure it on."""

    precision: float | None
    recall: float | None
    f1: float | None
    nominal_hours: float
    false_alarms: int
    false_alarms_per_hour: float | None
    false_alarms_per_hour_interval: tuple[float, float] | None
    shifts: int
    caught: int
    median_delay_frames: float | None
    median_recovery_frames: float | None
    confusion: dict[str, dict[str, int]]
    """Shifts by their expected reasons, then by the reasons named."""
    cases: list[Case]


class _Moment(NamedTuple):
    expected: tuple[str, ...]
    time: float
    reasons: tuple[str, ...]


def score_case(name: str, labelled: Iterable[tuple[list[str], Verdict]]) -> Case:
    """`labelled` pairs each frame's expected reasons, none if it is nominal, with its verdict."""
    case, moments = Case(name=name), []
    for labels, verdict in labelled:
        moments.append(_Moment(tuple(sorted(labels)), verdict.time, tuple(verdict.reasons)))
        case.unjudged_frames += verdict.state == "unavailable"
    case.frames = len(moments)
    shift_ended, was_false = -float("inf"), False
    for before, moment in zip([*moments[:1], *moments], moments, strict=False):
        alarm, shifted = bool(moment.reasons), bool(moment.expected)
        case.true_positives += alarm and shifted
        case.false_positives += alarm and not shifted
        case.false_negatives += shifted and not alarm
        shift_ended = moment.time if shifted else shift_ended
        # Time runs backwards where a recording passes from one run to the next.
        exposed = not 0 <= moment.time - shift_ended <= GRACE_S
        case.nominal_s += exposed * max(0.0, moment.time - before.time)
        if exposed and alarm and not was_false:
            case.false_alarm_times.append(moment.time)
        was_false = exposed and alarm
    stretches = [list(stretch) for _, stretch in groupby(moments, key=lambda moment: moment.expected)]
    for stretch, after in zip(stretches, [*stretches[1:], []], strict=False):
        if stretch[0].expected:
            case.shifts.append(_score_shift(stretch, [moment for moment in after if not moment.expected]))
    return case


def _score_shift(during: list[_Moment], nominal_after: list[_Moment]) -> Shift:
    alarmed = [index for index, moment in enumerate(during) if moment.reasons]
    counts = Counter(reason for moment in during for reason in moment.reasons)
    recovery = next((index for index, moment in enumerate(nominal_after) if not moment.reasons), len(nominal_after))
    return Shift(
        expected=list(during[0].expected),
        caught=len(alarmed) >= CAUGHT_SHARE * len(during),
        named=sorted(reason for reason, count in counts.items() if count >= NAMED_SHARE * len(alarmed)),
        delay_frames=alarmed[0] if alarmed else None,
        recovery_frames=recovery if nominal_after and during[-1].reasons else None,
    )


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


def total(cases: list[Case]) -> Scores:
    hits = sum(case.true_positives for case in cases)
    wrong = sum(case.false_positives for case in cases)
    missed = sum(case.false_negatives for case in cases)
    hours = sum(case.nominal_s for case in cases) / 3600
    false_alarms = sum(len(case.false_alarm_times) for case in cases)
    low, high = poisson_interval(false_alarms)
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
        shifts=len(shifts),
        caught=sum(shift.caught for shift in shifts),
        median_delay_frames=median(shift.delay_frames for shift in shifts),
        median_recovery_frames=median(shift.recovery_frames for shift in shifts),
        confusion={expected: dict(named) for expected, named in confusion.items()},
        cases=cases,
    )
