"""Formatting safety trials as text and tables."""

from rich.table import Table

from drivewatch_evaluation.safety.plan import KINDS, NOMINAL
from drivewatch_evaluation.safety.totals import Figures, Safety
from drivewatch_evaluation.safety.trials import Outcome
from drivewatch_evaluation.text import formatted, table

HEADINGS = ["scenario", "runs", "prevented", "warning (s)", "collisions", "needless stops", "distance kept"]
MOST_LISTED = 20


def describe_safety(safety: Safety) -> list[str | Table]:
    """Returns the paragraphs and the table that present safety trials."""
    parts: list[str | Table] = [
        f"{trial.kind}: with the supervisor off, {_story(trial.off)}. With it on, {_story(trial.on)}."
        for trial in safety.trials
        if trial.kind not in (*KINDS, NOMINAL)
    ]
    if safety.by_cause:
        groups = safety.by_kind | {f"all: {cause}": figures for cause, figures in safety.by_cause.items()}
        parts += [table(HEADINGS, [_row(*each) for each in groups.items()]), *_sentences(safety)]
        missed = [trial for trial in safety.trials if trial.on.departure_s is not None]
        if missed:
            listed = ", ".join(f"{trial.kind} (seed {trial.seed})" for trial in missed[:MOST_LISTED])
            parts.append(
                f"Left the lane with the supervisor on: {listed}{' and more' if missed[MOST_LISTED:] else ''}."
            )
    if safety.nominal_scenarios:
        parts.append(
            f"In {safety.nominal_scenarios} nominal scenarios of {safety.nominal_hours:.2f} hours in all: "
            f"{safety.nominal_alarms} alarms and {safety.nominal_stops} stops. "
            f"Distance kept in the nominal scenarios: {formatted(safety.nominal_distance_kept, '.1%')}."
        )
    return parts


def _story(outcome: Outcome) -> str:
    events = [f"the car drove {outcome.distance_m:.0f} m"]
    if outcome.alarms:
        (start_s, _), *_ = outcome.alarms
        events.append(f"had its first alarm at {start_s:.1f} s ({outcome.first_alarm})")
    else:
        events.append("had no alarm" if outcome.departure_s is None else "had no alarm in time")
    if outcome.slowed_s:
        events.append(f"was slowed for {outcome.slowed_s:.1f} s")
    if outcome.stops:
        events.append(
            f"was first stopped at {outcome.first_stop_s:.1f} s ({outcome.first_stop_cause}), "
            f"and was {outcome.last_mode} at the end"
        )
    events.append("kept its lane" if outcome.departure_s is None else f"left its lane at {outcome.departure_s:.1f} s")
    return "; ".join([*events, "collided"] if outcome.collided else events)


def _share(count: int, total: int, interval: tuple[float, float] | None) -> str:
    return f"{count} of {total} ({interval[0]:.0%} to {interval[1]:.0%})" if interval else "-"


def _row(name: str, figures: Figures) -> list[object]:
    return [
        name,
        figures.scenarios,
        _share(figures.prevented, figures.departures_off, figures.prevented_interval),
        formatted(figures.median_warning_s, ".1f"),
        f"{figures.collisions_off}, {figures.collisions_on}",
        _share(figures.needless_stops, figures.survivable, figures.needless_stops_interval),
        formatted(figures.survivable_distance_kept, ".0%"),
    ]


def _sentences(safety: Safety) -> list[str]:
    sentences = [
        "Brackets give 95% intervals. Collisions are with the supervisor off, and on. "
        "The last two columns are of the scenarios that the car survives with it off.",
        f"Lane departures in {safety.scenarios} worsening scenarios: {safety.departures_off} with the supervisor off, "
        f"{safety.departures_on} with it on; {safety.prevented} prevented. "
        f"Collisions: {safety.collisions_off} and {safety.collisions_on}.",
    ]
    if safety.preceded_by_alarm:
        scores = ", ".join(f"{formatted(f3, '.2f')} at {ahead} s" for ahead, f3 in safety.f3.items())
        sentences.append(
            f"An alarm preceded {safety.preceded_by_alarm} of the {safety.departures_off}, by a median of "
            f"{safety.median_warning_s:.1f} s and at least {safety.least_warning_s:.1f} s. F3 is {scores} ahead."
        )
    if safety.survivable:
        sentences.append(
            f"Needless stops: {_share(safety.needless_stops, safety.survivable, safety.needless_stops_interval)} "
            f"survivable scenarios, which kept {formatted(safety.survivable_distance_kept, '.0%')} of their distance."
        )
    return sentences
