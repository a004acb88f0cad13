"""The supervisor's policy: a table from what the monitors say to what the car should do."""

from collections.abc import Iterable, Set
from dataclasses import dataclass
from enum import IntEnum

from drivewatch.manifest import REPEATED_IMAGE, ROAD, SCENE, STALE_IMAGE
from drivewatch.messages import Assessment
from drivewatch.topics import SCENE_MONITOR


class Action(IntEnum):
    """What the car should do. Of several actions, the highest counts."""

    DRIVE = 0
    SLOW = 1
    """Slow down, and stop if the alarm lasts."""
    DO_NOT_START = 2
    STOP = 3


@dataclass(frozen=True)
class Rule:
    """One row of the policy. It applies to a monitor's alarm, by the channels that have fired since that began."""

    monitor: str
    action: Action
    any_of: Set[str] = frozenset()
    """It applies only if one of these channels has fired."""
    only: Set[str] = frozenset()
    """It applies only if some of these channels have fired, and no others."""
    may_creep: bool = False

    def applies(self, fired: Set[str]) -> bool:
        """Says whether the rule applies to an alarm in which these channels have fired."""
        if self.any_of and fired.isdisjoint(self.any_of):
            return False
        return not self.only or (bool(fired) and fired <= self.only)


# A monitor's first matching row counts. The car drives only while every monitor that has a row is heard from.
POLICY: tuple[Rule, ...] = (
    # The camera may no longer show the road.
    Rule(SCENE_MONITOR, Action.STOP, any_of={"occlusion", REPEATED_IMAGE, STALE_IMAGE}),
    # An unfamiliar place stays unfamiliar while the car stands in it. Any other channel can mean a camera fault.
    Rule(SCENE_MONITOR, Action.SLOW, only={SCENE, ROAD}, may_creep=True),
    Rule(SCENE_MONITOR, Action.SLOW),
)


@dataclass(frozen=True)
class Decision:
    """What the policy asks for, and why."""

    action: Action
    cause: str = ""
    alarm: bool = False
    """The cause is an alarm, and not a lack of evidence."""
    may_creep: bool = False


def decide(policy: Iterable[Rule], assessment: Assessment, fired: Set[str]) -> Decision:
    """Looks one assessment up in the policy. `fired` has every channel that has fired in its present alarm."""
    if assessment.state == "unavailable":
        return Decision(Action.STOP, "verdicts unavailable")
    if assessment.state == "starting":
        return Decision(Action.DO_NOT_START)
    if assessment.alarm:
        for rule in policy:
            if rule.monitor == assessment.monitor and rule.applies(fired):
                return Decision(rule.action, ", ".join(assessment.reasons), True, rule.may_creep)
    return Decision(Action.DRIVE)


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
