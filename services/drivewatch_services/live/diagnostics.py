"""Publishing the alarms to ROS 2, as `diagnostic_msgs/DiagnosticArray`. Needs the `ros2` extra."""

import time
from collections.abc import Sequence

from drivewatch.alarm_publisher import StateRepeater
from drivewatch.client import SILENCE_S
from drivewatch.messages import Alarm, HealthAlarm, Message, State
from drivewatch.node import Node
from drivewatch.settings import Settings
from drivewatch.topics import HEALTH, alarm_topic
from drivewatch_services.live.change_log import describe_alarm
from drivewatch_sim.ros2.participant import Participant
from drivewatch_sim.ros2.types import DiagnosticArray, DiagnosticStatus, Header, KeyValue, Time

LEVELS: dict[State, int] = {"clear": 0, "starting": 1, "alarm": 2, "unavailable": 3}
"""ROS 2's OK, WARN, ERROR and STALE."""


class Diagnostics(Node):
    """Publishes one status for each vehicle's monitors, and one for health, on change and each second."""

    def __init__(self, settings: Settings, monitors: Sequence[str]) -> None:
        self.participant = Participant(settings.ros2)
        self.writer = self.participant.writer(settings.ros2.diagnostics_topic, DiagnosticArray)
        self.silent: dict[tuple[str, str], Alarm | HealthAlarm] = {
            (alarm_topic(monitor), vehicle): Alarm(monitor=monitor, vehicle=vehicle, state="unavailable")
            for vehicle in settings.source.vehicles
            for monitor in monitors
        }
        """For each topic and vehicle, what stands for its silence."""
        self.silent[HEALTH, ""] = HealthAlarm(state="unavailable")
        self.latest: dict[tuple[str, str], tuple[Alarm | HealthAlarm, float]] = {}
        self.repeater = StateRepeater()

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        for message in inbox:
            if isinstance(message, Alarm | HealthAlarm):
                key = (message.topic, message.vehicle if isinstance(message, Alarm) else "")
                if key in self.silent:
                    self.latest[key] = message, min(now, message.published or now)
        fresh = {key: alarm for key, (alarm, when) in self.latest.items() if now - when <= SILENCE_S}
        statuses = [_status_of(alarm) for alarm in (self.silent | fresh).values()]
        if self.repeater.is_due([(status.level, status.message) for status in statuses], now):
            self.writer.write(DiagnosticArray(Header(Time(*divmod(time.time_ns(), 10**9)), ""), statuses))
        return []


def _status_of(alarm: Alarm | HealthAlarm) -> DiagnosticStatus:
    values = {"state": alarm.state, "time": f"{alarm.time:.3f}"}
    name, vehicle = "drivewatch/health", ""
    if isinstance(alarm, Alarm):
        name, vehicle = f"drivewatch/{alarm.vehicle}/{alarm.monitor}", alarm.vehicle
        values |= {"reasons": ", ".join(alarm.reasons), "cameras": ", ".join(alarm.cameras), "problem": alarm.problem}
    pairs = [KeyValue(key, value) for key, value in values.items()]
    return DiagnosticStatus(LEVELS[alarm.state], name, describe_alarm(alarm), vehicle, pairs)
