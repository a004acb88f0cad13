"""The result of an evaluation."""

from pydantic import BaseModel

from drivewatch_evaluation.lane_keeping import LaneKeeping
from drivewatch_evaluation.objects.alarms import ObjectAlarms
from drivewatch_evaluation.safety.totals import Safety
from drivewatch_evaluation.scoring import Scores


class Evaluation(BaseModel):
    """All figures of one evaluation, as `evaluate --json` prints them. A part that was not asked for is None."""

    budget_per_hour: float | None
    alarms: Scores | None
    lane_keeping: LaneKeeping | None
    """How the controller kept its lane, unsupervised, in the nominal drives."""
    safety: Safety | None
    objects: ObjectAlarms | None = None
    failures: list[str] = []
    """Drives that could not be judged, and are in none of the figures."""
    bundle: str = ""
    failed_gates: list[str] = []
    against: "Evaluation | None" = None
    """The same figures for the bundle that it is compared with."""
