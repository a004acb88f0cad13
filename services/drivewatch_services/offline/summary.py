"""A replay told for a person."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from drivewatch.messages import ObjectVerdict, Verdict


def causes(verdict: Verdict | ObjectVerdict) -> list[str]:
    if isinstance(verdict, Verdict):
        return verdict.reasons
    false = {f"false {box.label}" for box in verdict.boxes if box.flagged}
    return sorted(false | {f"missed {box.label}" for box in verdict.misses})


def summarise(verdicts: Iterable[Verdict | ObjectVerdict], counted: str) -> Iterator[str]:
    """A line for each alarm and each unjudged stretch as soon as it ends, and then the totals."""
    frames: Counter[str] = Counter()
    alarms = 0
    for state, stretch in groupby(verdicts, key=lambda verdict: verdict.state):
        reasons: Counter[str] = Counter()
        first = last = None
        length = 0
        for last in stretch:
            first, length = first or last, length + 1
            reasons.update([last.problem] if last.problem else causes(last))
        assert first and last
        frames[state] += length
        alarms += state == "alarm"
        if state in ("alarm", "unavailable"):
            why = ", ".join(f"{name} ({count / length:.0%})" for name, count in reasons.most_common())
            yield f"{first.time:8.2f} to {last.time:8.2f} s, frames {first.frame} to {last.frame}: {state}: {why}"
    total = frames.total()
    yield f"{counted}: {total}. Alarms: {alarms}, over {frames['alarm'] / max(1, total):.1%} of them."
