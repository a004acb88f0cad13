"""What went wrong in an evaluated case: each missed shift, wrong name and false alarm, with what was expected."""

from typing import Literal, NamedTuple

from drivewatch_evaluation.scoring import CAUGHT_SHARE, Case, Shift


class Finding(NamedTuple):
    kind: Literal["missed shift", "wrong name", "false alarm"]
    run_id: str
    start_s: float
    end_s: float
    expected: str
    seen: str

    def __str__(self) -> str:
        return f"{self.kind} from {self.start_s:.2f} to {self.end_s:.2f} s: expected {self.expected}; got {self.seen}"


def _of_shift(shift: Shift) -> Finding | None:
    named = "+".join(shift.named) or "changing reasons"
    where = (shift.run_id, shift.start_s, shift.end_s, "+".join(shift.expected))
    if not shift.alarmed_share:
        return Finding("missed shift", *where, "no alarm")
    if shift.alarm_before:
        return Finding("missed shift", *where, f"{named}, from an alarm that was on before the shift")
    if not shift.caught:
        seen = f"{named} in {shift.alarmed_share:.0%} of its frames, and it takes {CAUGHT_SHARE:.0%}"
        return Finding("missed shift", *where, seen)
    return Finding("wrong name", *where, named) if shift.named != shift.expected else None


def findings_of(case: Case) -> list[Finding]:
    """Returns a case's findings, in order of time."""
    false = [
        Finding("false alarm", each.run_id, each.start_s, each.end_s, "no alarm", "+".join(each.reasons))
        for each in case.false_alarms
    ]
    return sorted([*filter(None, map(_of_shift, case.shifts)), *false], key=lambda finding: finding.start_s)
