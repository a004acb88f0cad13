"""An evaluation's figures with their units and meanings, for the page and for comparing two bundles."""

from typing import NamedTuple

from drivewatch_evaluation.findings import findings_of
from drivewatch_evaluation.results import Evaluation
from drivewatch_evaluation.scoring import CAUGHT_SHARE, GRACE_S
from drivewatch_evaluation.text import formatted

MEANINGS = {
    "Shifts caught": f"The alarm was off before the shift, and on for {CAUGHT_SHARE:.0%} of its frames",
    "Wrongly named": "Caught shifts for which the alarm gave other reasons than the expected ones",
    "Precision": "Of the frames in alarm, the share that were shifted",
    "Recall": "Of the shifted frames, the share that were in alarm",
    "F1": "The harmonic mean of precision and recall; 1 is perfect",
    "Median delay": "From the start of a shift to its alarm",
    "Median recovery": "From the end of a shift to the end of its alarm",
    "False alarms": f"Alarms that began in nominal time, or outlasted a shift by {GRACE_S:g} s",
    "False-alarm rate": "With its exact 95% interval, which is wide unless there is much nominal time",
    "Nominal time in alarm": "The share of the nominal time in which the alarm was on",
    "False-alarm budget": "The bundle's own. It is met only once the rate's whole interval is under it",
    "Lane departures": "In the safety trial, with the supervisor on",
    "Lost cars reported": "Of the cars that the object detector lost for a second or more",
    "False object alarms": "Alarms in which the detector made no error of the kind that they named",
}


class Figure(NamedTuple):
    """A figure, with its value for each bundle."""

    name: str
    values: list[str]
    meaning: str


def _frames(count: float | None) -> str:
    return "-" if count is None else f"{count:g} frame{'' if count == 1 else 's'}"


def _values(result: Evaluation) -> dict[str, str]:
    values: dict[str, str] = {}
    if (scores := result.alarms) and scores.shifts:
        wrong = sum(finding.kind == "wrong name" for case in scores.cases for finding in findings_of(case))
        values |= {
            "Shifts caught": f"{scores.caught} of {scores.shifts}",
            "Wrongly named": f"{wrong} of {scores.caught}",
            "Precision": formatted(scores.precision, ".3f"),
            "Recall": formatted(scores.recall, ".3f"),
            "F1": formatted(scores.f1, ".3f"),
            "Median delay": _frames(scores.median_delay_frames),
            "Median recovery": _frames(scores.median_recovery_frames),
        }
    if scores and (interval := scores.false_alarms_per_hour_interval):
        rate, low, high = (f"{each or 0:,.1f}" for each in (scores.false_alarms_per_hour, *interval))
        values |= {
            "False alarms": f"{scores.false_alarms} in {60 * scores.nominal_hours:,.1f} nominal minutes",
            "False-alarm rate": f"{rate} an hour ({low} to {high})",
            "Nominal time in alarm": formatted(scores.nominal_alarm_share, ".2%"),
        }
        if scores.budget:
            values["False-alarm budget"] = f"{formatted(result.budget_per_hour)} an hour: {scores.budget}"
    if safety := result.safety:
        values["Lane departures"] = f"{safety.departures_on} in {safety.scenarios} scenarios"
    if objects := result.objects:
        values["Lost cars reported"] = f"{objects.caught} of {objects.lost_cars}"
        values["False object alarms"] = f"{objects.false_alarms} in {60 * objects.hours:,.1f} minutes"
    return values


def figures_of(result: Evaluation) -> list[Figure]:
    """Returns the figures that were measured, each with the other bundle's beside it if there is one."""
    columns = [_values(each) for each in (result, result.against) if each]
    return [
        Figure(name, [column.get(name, "-") for column in columns], meaning)
        for name, meaning in MEANINGS.items()
        if any(name in column for column in columns)
    ]


def differing_cases(result: Evaluation) -> list[tuple[str, str, str]]:
    """Returns the name of each case on which the two bundles' findings differ, with those that each alone has."""
    if not (result.alarms and result.against and result.against.alarms):
        return []
    ours, theirs = (
        {case.name: [f"{each.kind} at {each.start_s:.0f} s" for each in findings_of(case)] for case in scores.cases}
        for scores in (result.alarms, result.against.alarms)
    )

    def only_in(own: dict[str, list[str]], other: dict[str, list[str]], name: str) -> str:
        if name not in own:
            return "not judged"
        return "; ".join(each for each in own[name] if each not in other.get(name, [])) or "-"

    differing = [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
    return [(name, only_in(ours, theirs, name), only_in(theirs, ours, name)) for name in differing]
