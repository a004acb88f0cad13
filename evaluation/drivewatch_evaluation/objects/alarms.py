"""Scoring the object checker's alarms in embedded drives, against the true boxes."""

from collections.abc import Iterable

from pydantic import BaseModel, computed_field

from drivewatch.drives import Sample
from drivewatch.episodes import Episode, EpisodeTracker
from drivewatch.images import Size
from drivewatch.messages import Box, ObjectVerdict
from drivewatch.settings import Settings
from drivewatch.topics import OBJECT_MONITOR, SCENE_MONITOR
from drivewatch_evaluation.objects.flag_rates import ON_OBJECT_IOU
from drivewatch_evaluation.rates import poisson_interval
from drivewatch_monitor.objects.boxes import as_array, iou
from drivewatch_monitor.objects.following import matters
from drivewatch_monitor.objects.tracks import Tracker
from drivewatch_pipeline.lockstep import LockStep, monitor_specs
from drivewatch_sim.autopilot import autopilot_drive
from drivewatch_sim.scenario import Scenario

LOST_FOR_S = 1.0


class ObjectAlarms(BaseModel):
    """How the object checker's alarms matched the detector's real errors."""

    hours: float = 0.0
    lost_cars: int = 0
    """True boxes that went undetected for a second or more."""
    caught: int = 0
    """Those of them during which a miss raised the alarm, or the checker was `unavailable`."""
    alarms: int = 0
    false_alarms: int = 0
    """Alarms during which the detector made no error of the kind that they named."""
    false_alarm_s: float = 0.0
    unavailable_s: float = 0.0
    unreported: list[str] = []
    """Where and when each loss was that was not caught."""
    needless: list[str] = []
    """Where and when each false alarm was, with its reasons."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def false_alarms_per_hour_interval(self) -> tuple[float, float]:
        low, high = poisson_interval(self.false_alarms)
        return low / self.hours, high / self.hours

    @classmethod
    def total(cls, parts: list["ObjectAlarms"]) -> "ObjectAlarms":
        return cls(**{name: sum((getattr(part, name) for part in parts), empty) for name, empty in cls()})


def object_case(settings: Settings, scenario: Scenario) -> ObjectAlarms:
    """Drives a scenario by the autopilot, and scores the object checker in it."""
    from drivewatch_sim.embedded.world import EmbeddedWorld  # highway-env takes a second to import

    runner = LockStep(monitor_specs(settings, [SCENE_MONITOR, OBJECT_MONITOR]))
    passes = (
        (verdict, each.truth.boxes or [])
        for each in autopilot_drive(EmbeddedWorld(scenario, settings.camera))
        for verdict in runner.verdicts(Sample(each.frame))
        if each.truth and isinstance(verdict, ObjectVerdict)
    )
    scored = score_object_alarms(passes, settings)
    scored.unreported = [f"layout {scenario.layout}, {each}" for each in scored.unreported]
    scored.needless = [f"layout {scenario.layout}, {each}" for each in scored.needless]
    return scored


def score_object_alarms(passes: Iterable[tuple[ObjectVerdict, list[Box]]], settings: Settings) -> ObjectAlarms:
    """Scores one drive's verdicts, each with the true boxes of its frame."""
    interval_s = 1 / settings.objects.rate_hz
    size: Size = (settings.camera.width, settings.camera.height)
    undetected, episodes = Tracker[Box](1.5 * interval_s), EpisodeTracker()
    lost, caught, seconds, unavailable_passes = set(), set(), 0.0, 0
    is_right: dict[Episode, bool] = {}
    for verdict, truth in passes:
        seconds, overlaps = verdict.time + interval_s, iou(as_array(truth), as_array(verdict.boxes))
        missed = [box for box, best in zip(truth, overlaps.max(1, initial=0), strict=True) if best < ON_OBJECT_IOU]
        undetected.update([box for box in missed if matters(box, size, settings.objects)], verdict.time)
        unavailable_passes += verdict.state == "unavailable"
        names_miss = "missed box" in verdict.fired
        for track in undetected.tracks:
            if track.lived_s >= LOST_FOR_S - interval_s:
                lost.add(track)
            if names_miss or verdict.state == "unavailable":
                caught.add(track)
        if (episode := episodes.update(verdict)) and verdict.alarm:
            on_nothing = zip(verdict.boxes, overlaps.max(0, initial=0) < ON_OBJECT_IOU, strict=True)
            ghost = "false box" in verdict.fired and any(box.no_object and wrong for box, wrong in on_nothing)
            is_right[episode] = is_right.get(episode, False) or ghost or (names_miss and bool(undetected.tracks))
    false = [episode for episode, right in is_right.items() if not right]
    return ObjectAlarms(
        hours=seconds / 3600,
        lost_cars=len(lost),
        caught=len(lost & caught),
        alarms=len(is_right),
        false_alarms=len(false),
        false_alarm_s=interval_s * sum(episode.assessments for episode in false),
        unavailable_s=interval_s * unavailable_passes,
        needless=[f"from {episode.start_s:.1f} s: {', '.join(episode.reasons)}" for episode in false],
        unreported=[f"{each.born:.1f} to {each.seen:.1f} s" for each in sorted(lost - caught, key=lambda t: t.born)],
    )
