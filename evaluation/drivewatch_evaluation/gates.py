"""Limits on an evaluation's figures, for CI."""

import math
from collections.abc import Sequence

from drivewatch.errors import UserError
from drivewatch_evaluation.scoring import Scores


def check_gates(least_f1: float | None, most_false_alarms_per_hour: float | None) -> None:
    """Raises UserError for a limit that no figure could be held to."""
    if not (0 <= (least_f1 or 0) <= 1 and 0 <= (most_false_alarms_per_hour or 0) < math.inf):
        raise UserError("--least-f1 is from 0 to 1, and --most-false-alarms-per-hour is 0 or more")


def failed_gates(
    scores: Scores | None, least_f1: float | None, most_false_alarms_per_hour: float | None, lacking: Sequence[str]
) -> list[str]:
    """Returns why each gate fails. `lacking` has notes on footage that was not judged, and any of that fails too."""
    failed = []
    if least_f1 is not None:
        if scores is None or scores.f1 is None:
            failed.append("F1 was not measured, since no case has a labelled shift")
        elif scores.f1 < least_f1:
            failed.append(f"F1 is {scores.f1:.4f}, under the least of {least_f1:g}")
    if (most := most_false_alarms_per_hour) is not None:
        if scores is None or scores.false_alarms_per_hour is None:
            failed.append("false alarms were not measured, since no case has nominal time")
        elif scores.false_alarms_per_hour > most:
            failed.append(
                f"there are {scores.false_alarms_per_hour:.4g} false alarms an hour, over the most of {most:g}"
            )
    unjudged = sum(case.unjudged_frames for case in scores.cases) if scores else 0
    if least_f1 is not None or most is not None:
        failed += [f"{unjudged} frames could not be judged"] if unjudged else []
        failed += [f"not all was judged: {note}" for note in lacking[:1]]
    return failed
