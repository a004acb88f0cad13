"""Turning assessments into episodes, for the terminal, the dashboard, reports and scoring alike."""

from collections import Counter
from dataclasses import dataclass, field

from drivewatch.messages import Alarm, Assessment, State, Stream


@dataclass(eq=False)
class Episode:
    """An unbroken alarm of one monitor, or a stretch that it could not judge."""

    monitor: str
    stream: Stream
    run_id: str
    state: State
    first_frame: int
    start_s: float
    last_frame: int = 0
    end_s: float = 0.0
    """The time of its last assessment."""
    ended_s: float | None = None
    """The time of the assessment that ended it; None while it lasts."""
    assessments: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    """How many of its assessments gave each reason, or each problem."""

    @property
    def duration_s(self) -> float:
        """Returns the time from its start to the assessment that ended it, or else to its last."""
        return (self.end_s if self.ended_s is None else self.ended_s) - self.start_s


class EpisodeTracker:
    """Follows the episodes of any number of monitors and streams."""

    def __init__(self) -> None:
        self.open: dict[tuple[str, str, str], Episode] = {}

    def update(self, assessment: Assessment) -> Episode | None:
        """Returns the episode that an assessment begins or goes on with; None if it is `clear` or `starting`."""
        camera = "" if isinstance(assessment, Alarm) else assessment.camera
        key = (assessment.topic, assessment.vehicle, camera)
        episode = self.open.get(key)
        if episode and (
            episode.state != assessment.state or (assessment.alarm and episode.run_id != assessment.run_id)
        ):
            episode.ended_s = max(episode.end_s, assessment.time)
            del self.open[key]
        if assessment.state not in ("alarm", "unavailable"):
            return None
        if key not in self.open:
            self.open[key] = Episode(
                assessment.monitor,
                assessment.stream,
                assessment.run_id,
                assessment.state,
                assessment.frame,
                assessment.time,
            )
        episode = self.open[key]
        episode.last_frame, episode.end_s = assessment.frame, assessment.time
        episode.assessments += 1
        episode.reasons.update([assessment.problem] if assessment.problem else assessment.reasons)
        return episode

    def new_alarm(self, assessment: Assessment) -> Episode | None:
        """Calls `update`, and returns the episode only if an alarm begins with this assessment."""
        episode = self.update(assessment)
        return episode if episode and episode.state == "alarm" and episode.assessments == 1 else None


def describe_count(monitor: str, alarms: int) -> str:
    """Returns a sentence that gives the number of a monitor's alarms."""
    return f"{monitor.removesuffix('s').capitalize()} alarms: {alarms}."
