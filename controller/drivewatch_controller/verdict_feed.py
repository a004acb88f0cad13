"""What the supervisor knows of one monitor's verdicts about one camera."""

from drivewatch.deadlines import DeadlineTracker
from drivewatch.messages import Assessment, MonitorVerdict, StandingAlarm


class VerdictFeed:
    """Follows the verdicts of one monitor about one camera."""

    def __init__(self, monitor: str, timeout_s: float, interval_s: float) -> None:
        self.latest = MonitorVerdict(monitor=monitor, state="starting")
        self.deadlines = DeadlineTracker(timeout_s, interval_s)
        self.max_age_s = timeout_s + interval_s
        self.fired: set[str] = set()
        """Every channel that has fired since the alarm began."""
        self.standing: Assessment | None = None
        """The alarm that no `clear` verdict has ended yet."""
        self.waived: set[str] = set()
        """The reasons that it gave when the car was last released."""

    def take(self, verdict: MonitorVerdict) -> bool:
        """Stores a newer verdict, and says whether frames went unjudged for too long before it."""
        skipped = self.latest.frame >= 0 and verdict.frame > self.latest.frame + 1
        unjudged = skipped and verdict.time - self.latest.time > self.max_age_s
        self.deadlines.answer(verdict)
        self.fired.update(verdict.fired)
        self.latest = verdict
        if verdict.state in ("alarm", "clear"):
            self.standing = verdict if verdict.alarm else None
        return unjudged

    def resume(self, alarm: StandingAlarm) -> None:
        """Takes an alarm that the bridge remembers, in case it began before this feed did."""
        if self.latest.frame < 0:
            self.fired.update(alarm.fired)
            self.standing = Assessment(monitor=alarm.monitor, state="alarm", reasons=alarm.reasons)

    def is_fresh(self, time: float, now: float) -> bool:
        """Says whether the car may move on the latest verdict, by the simulation's clock and by the host's."""
        recent = now - self.latest.captured <= self.max_age_s and time - self.latest.time <= self.max_age_s
        return recent and self.latest.frame >= 0
