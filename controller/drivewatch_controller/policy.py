"""The supervisor's policy: from what the monitors say, by the settings' table, to what the car should do."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from enum import IntEnum

from drivewatch.manifest import DISAGREEMENT, LAG, ROAD, SCENE
from drivewatch.messages import Assessment
from drivewatch.settings import ANY_OTHER_REASON, Response
from drivewatch.topics import SCENE_MONITOR, STEERING_MONITOR

COVERED_LENS = "occlusion"
CREEPS_OUT_OF = {SCENE_MONITOR: {SCENE, ROAD}, STEERING_MONITOR: {DISAGREEMENT, LAG}}
"""The channels whose alarm can stay on just because the car stands. Any other can mean that the camera is at fault."""


class Action(IntEnum):
    """What the car should do. Of several actions, the highest counts."""

    DRIVE = 0
    SLOW = 1
    RELEASE = 2
    """Drive slowly through an alarm that an operator has waived."""
    SLOW_THEN_STOP = 3
    DO_NOT_START = 4
    STOP = 5


ACTIONS: dict[Response, Action] = {"drive": Action.DRIVE, "slow": Action.SLOW, "stop": Action.STOP}


@dataclass(frozen=True)
class Decision:
    """What the policy asks for, and why."""

    action: Action
    cause: str = ""
    alarm: bool = False
    """The cause is an alarm, and not a lack of evidence."""
    may_creep: bool = False


@dataclass(frozen=True)
class Circumstances:
    """What a decision depends on, beside the assessment itself."""

    fired: Set[str] = frozenset()
    """Every channel that has fired in the monitor's present alarm."""
    vouched: bool = False
    """The steering monitor can judge the steering in this scene, and would say so if it were at risk."""
    waived: Set[str] = frozenset()
    """During a release: the reasons that this monitor gave when it began."""


def decide(row: Mapping[str, Response], assessment: Assessment, given: Circumstances) -> Decision:
    """Looks an assessment up in its monitor's row of the policy."""
    if assessment.state == "unavailable":
        return Decision(Action.STOP, "verdicts unavailable")
    if assessment.state == "starting":
        return Decision(Action.DO_NOT_START)
    if not assessment.alarm:
        return Decision(Action.DRIVE)
    actions = {reason: ACTIONS[row.get(reason, row[ANY_OTHER_REASON])] for reason in assessment.reasons}
    action = max(actions.values(), default=ACTIONS[row[ANY_OTHER_REASON]])
    if action == Action.DRIVE:
        return Decision(action)
    cause = ", ".join(assessment.reasons)
    if given.waived and all(actions[reason] < Action.STOP for reason in actions.keys() - given.waived):
        return Decision(Action.RELEASE, cause, alarm=True)
    is_scene = assessment.monitor == SCENE_MONITOR
    if action == Action.SLOW and is_scene and not given.vouched:
        action = Action.STOP if COVERED_LENS in given.fired else Action.SLOW_THEN_STOP
    standstill_holds_it = bool(given.fired) and given.fired <= CREEPS_OUT_OF.get(assessment.monitor, set())
    # A reason for which the user wants a stop keeps the car standing, unless it is the steering monitor's.
    may_creep = action == Action.SLOW or (standstill_holds_it and not (is_scene and action == Action.STOP))
    return Decision(action, cause, alarm=True, may_creep=may_creep)


def combine(decisions: Iterable[Decision]) -> Decision:
    """Merges the decisions for all monitors and cameras of a vehicle. It may creep only if all of them allow that."""
    restricting = [decision for decision in decisions if decision.action != Action.DRIVE]
    if not restricting:
        return Decision(Action.DRIVE)
    action = max(decision.action for decision in restricting)
    causes = dict.fromkeys(decision.cause for decision in restricting if decision.action == action)
    return Decision(
        action,
        ", ".join(causes),
        alarm=all(decision.alarm for decision in restricting),
        may_creep=all(decision.may_creep for decision in restricting),
    )
