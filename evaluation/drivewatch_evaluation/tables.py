"""Formatting an evaluation as text and tables."""

from rich.table import Table

from drivewatch_evaluation.figures import differing_cases, figures_of
from drivewatch_evaluation.findings import findings_of
from drivewatch_evaluation.results import Evaluation
from drivewatch_evaluation.safety.tables import describe_safety
from drivewatch_evaluation.scoring import Scores
from drivewatch_evaluation.text import formatted, table

MOST_FINDINGS = 20
BUDGET_RESULTS = {
    "met": "It is met.",
    "undecided": "This is too little driving to show that it is met.",
    "exceeded": "It is EXCEEDED.",
}


def describe(result: Evaluation) -> list[str | Table]:
    """Returns the paragraphs and tables that present an evaluation."""
    parts: list[str | Table] = _alarms(result.alarms, result.budget_per_hour) if result.alarms else []
    parts += describe_driving(result)
    if result.against:
        bundles = [result.bundle, result.against.bundle]
        parts.append(table(["", *bundles], ([figure.name, *figure.values] for figure in figures_of(result))))
        if differences := differing_cases(result):
            parts.append(table(["findings of one alone", *bundles], differences))
    return parts


def describe_driving(result: Evaluation) -> list[str | Table]:
    """Returns the parts on lane keeping, object alarms and the safety trial."""
    parts: list[str | Table] = []
    if keeping := result.lane_keeping:
        parts.append(
            f"The controller drove {keeping.minutes:.1f} nominal minutes ({keeping.kilometres:.1f} km) with "
            f"{keeping.departures} lane departures, at most {keeping.largest_offset_m:.2f} m off centre."
        )
    if objects := result.objects:
        low, high = objects.false_alarms_per_hour_interval
        parts.append(
            f"Object alarms: {objects.alarms} in {objects.hours:.3g} hours. False object alarms: "
            f"{objects.false_alarms}, or {objects.false_alarms / objects.hours:.3g} an hour (95% interval {low:.3g} to "
            f"{high:.3g}), lasting {objects.false_alarm_s:.1f} s in all. Cars that the detector lost for a second or "
            f"more: {objects.lost_cars}, of which the checker reported {objects.caught}."
        )
        if objects.unavailable_s:
            share = objects.unavailable_s / (3600 * objects.hours)
            parts.append(
                f"The object checker was unavailable for {objects.unavailable_s:.1f} s ({share:.0%} of the time). "
                "A loss in that time counts as reported."
            )
        parts += [f"False object alarm: {alarm}" for alarm in objects.needless[:MOST_FINDINGS]]
        parts += [f"Not reported: {loss}" for loss in objects.unreported[:MOST_FINDINGS]]
    return parts + (describe_safety(result.safety) if result.safety else [])


def _alarms(scores: Scores, budget_per_hour: float | None) -> list[str | Table]:
    parts: list[str | Table] = []
    for case in scores.cases:
        parts += [f"{case.name}: {note}" for note in case.notes]
        if case.unjudged_frames:
            parts.append(f"{case.name}: {case.unjudged_frames} frames could not be judged, and count as no alarm")
        findings = findings_of(case)
        parts += [f"{case.name}: {finding}" for finding in findings[:MOST_FINDINGS]]
        if len(findings) > MOST_FINDINGS:
            parts.append(f"{case.name}: {len(findings) - MOST_FINDINGS} more findings, which --report and --json list")
    if interval := scores.false_alarms_per_hour_interval:
        parts.append(
            f"False alarms: {scores.false_alarms} in {scores.nominal_hours:.3g} nominal hours, "
            f"{formatted(scores.false_alarms_per_hour, '.3g')} an hour "
            f"(95% interval {interval[0]:.3g} to {interval[1]:.3g}). "
            f"The alarm was on for {formatted(scores.nominal_alarm_share, '.2%')} of that time."
        )
    if scores.budget:
        limits = f"{formatted(budget_per_hour)} an hour, and {formatted(scores.allowed_alarm_share, '.2%')} of the time"
        parts.append(f"The budget is {limits}. {BUDGET_RESULTS[scores.budget]}")
    if scores.shifts:
        rows: list[list[object]] = [
            [expected, name, row[name]] for expected, row in sorted(scores.confusion.items()) for name in sorted(row)
        ]
        parts += [
            f"Per frame: precision {formatted(scores.precision, '.3f')}, recall {formatted(scores.recall, '.3f')}, "
            f"F1 {formatted(scores.f1, '.3f')}.",
            f"Caught {scores.caught} of {scores.shifts} shifts. Median delay {formatted(scores.median_delay_frames)} "
            f"frames, median recovery {formatted(scores.median_recovery_frames)}.",
            table(["expected", "named", "shifts"], rows),
        ]
    return parts
