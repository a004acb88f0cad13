"""Adding up safety trials."""

from pydantic import BaseModel

from drivewatch_evaluation.rates import binomial_interval
from drivewatch_evaluation.safety.plan import KINDS, NOMINAL
from drivewatch_evaluation.safety.trials import Outcome, Trial
from drivewatch_evaluation.scoring import median, ratio

SECONDS_AHEAD = (1, 2, 3)
BETA = 3
"""The F-score weighs recall nine to one."""


class Figures(BaseModel):
    """The totals of some scenarios in which something worsens. Each interval is an exact one of 95%."""

    scenarios: int
    departures_off: int
    departures_on: int
    prevented: int
    prevented_interval: tuple[float, float] | None
    """Of the share of `departures_off` that is prevented."""
    collisions_off: int
    collisions_on: int
    preceded_by_alarm: int
    median_warning_s: float | None
    least_warning_s: float | None
    survivable: int
    """Scenarios in which the car keeps its lane, and hits nothing, with the supervisor off."""
    needless_stops: int
    """Survivable scenarios in which the supervisor stopped the car."""
    needless_stops_interval: tuple[float, float] | None
    survivable_distance_kept: float | None
    f3: dict[int, float | None]
    """By how many seconds before the departure the second begins in which an alarm must be on."""


class Safety(Figures):
    """The totals of all safety trials."""

    by_kind: dict[str, Figures]
    by_cause: dict[str, Figures]
    nominal_scenarios: int
    nominal_hours: float
    nominal_stops: int
    nominal_alarms: int
    nominal_distance_kept: float | None
    trials: list[Trial]


def total(trials: list[Trial]) -> Safety:
    """Adds up the trials: all of them, and those of each kind and each cause."""
    nominal = [trial for trial in trials if trial.kind == NOMINAL]
    worsening = [trial for trial in trials if trial.kind != NOMINAL]
    false_alarms = sum(len(trial.off.alarms) for trial in nominal)
    by_kind: dict[str, list[Trial]] = {}
    by_cause: dict[str, list[Trial]] = {}
    for trial in worsening:
        by_kind.setdefault(trial.kind, []).append(trial)
        if trial.kind in KINDS:
            by_cause.setdefault(KINDS[trial.kind].cause, []).append(trial)
    return Safety(
        **dict(_figures(worsening, false_alarms)),
        by_kind={kind: _figures(each, false_alarms) for kind, each in by_kind.items()},
        by_cause={cause: _figures(each, false_alarms) for cause, each in by_cause.items()},
        nominal_scenarios=len(nominal),
        nominal_hours=sum(trial.on.seconds for trial in nominal) / 3600,
        nominal_stops=sum(trial.on.stops for trial in nominal),
        nominal_alarms=false_alarms,
        nominal_distance_kept=_distance_kept(nominal),
        trials=trials,
    )


def _figures(trials: list[Trial], false_alarms: int) -> Figures:
    departed = [trial for trial in trials if trial.off.departure_s is not None]
    survivable = [trial for trial in trials if trial.off.departure_s is None and not trial.off.collided]
    warnings = [trial.off.warning_s for trial in departed if trial.off.warning_s is not None]
    prevented = sum(trial.on.departure_s is None for trial in departed)
    needless_stops = sum(trial.on.stops > 0 for trial in survivable)
    return Figures(
        scenarios=len(trials),
        departures_off=len(departed),
        departures_on=sum(trial.on.departure_s is not None for trial in trials),
        prevented=prevented,
        prevented_interval=binomial_interval(prevented, len(departed)),
        collisions_off=sum(trial.off.collided for trial in trials),
        collisions_on=sum(trial.on.collided for trial in trials),
        preceded_by_alarm=len(warnings),
        median_warning_s=median(warnings),
        least_warning_s=min(warnings, default=None),
        survivable=len(survivable),
        needless_stops=needless_stops,
        needless_stops_interval=binomial_interval(needless_stops, len(survivable)),
        survivable_distance_kept=_distance_kept(survivable),
        f3={ahead: _f3([trial.off for trial in departed], ahead, false_alarms) for ahead in SECONDS_AHEAD},
    )


def _distance_kept(trials: list[Trial]) -> float | None:
    return ratio(sum(trial.on.distance_m for trial in trials), sum(trial.off.distance_m for trial in trials))


def _f3(departures: list[Outcome], ahead_s: int, false_alarms: int) -> float | None:
    """Returns F3, where a departure is foreseen if an alarm is on in the second that begins `ahead_s` before it."""
    foreseen = 0
    for outcome in departures:
        assert outcome.departure_s is not None
        begins = outcome.departure_s - ahead_s
        foreseen += any(first < begins + 1 and last >= begins for first, last in outcome.alarms)
    weighted = (1 + BETA**2) * foreseen
    return weighted / (weighted + BETA**2 * (len(departures) - foreseen) + false_alarms) if departures else None
