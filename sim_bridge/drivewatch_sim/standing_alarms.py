"""Remembering the alarms that are on, so that they outlast a restart of the monitor or the supervisor."""

from collections.abc import Iterable

from drivewatch.messages import MonitorVerdict, StandingAlarm


class StandingAlarms:
    """Holds the alarms of one run that no `clear` verdict has ended yet."""

    def __init__(self, earlier: Iterable[StandingAlarm] = ()) -> None:
        self.alarms = {(alarm.camera, alarm.monitor): alarm for alarm in earlier}

    def note(self, verdict: MonitorVerdict) -> None:
        """Begins, updates or ends the alarm that a verdict is about."""
        key = (verdict.camera, verdict.monitor)
        if verdict.alarm:
            self.alarms[key] = StandingAlarm(
                camera=verdict.camera,
                monitor=verdict.monitor,
                since_s=self.alarms[key].since_s if key in self.alarms else verdict.time,
                reasons=verdict.reasons,
                fired=verdict.fired,
            )
        elif verdict.state == "clear":
            self.alarms.pop(key, None)

    def of(self, camera: str) -> list[StandingAlarm]:
        """Returns one camera's alarms."""
        return [alarm for alarm in self.alarms.values() if alarm.camera == camera]
