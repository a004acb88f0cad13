"""Logging the changes in what a service reports."""

import logging
from collections.abc import Iterable

from drivewatch.messages import DEFAULT_CAMERA, Alarm, Command, HealthAlarm, Message

log = logging.getLogger(__name__)


def describe_alarm(alarm: Alarm | HealthAlarm) -> str:
    """Returns one line about the state of an alarm topic."""
    if isinstance(alarm, Alarm):
        subject, details = alarm.monitor, [", ".join(alarm.reasons), alarm.problem]
        if set(alarm.cameras) - {DEFAULT_CAMERA}:
            details.append(f"cameras: {', '.join(alarm.cameras)}")
    else:
        lists = {"dead": alarm.dead, "stale": alarm.stale, "over budget": alarm.over_budget}
        details = [f"{kind}: {', '.join(names)}" for kind, names in lists.items() if names]
        subject, details = "health", details + [f"{name}: {problem}" for name, problem in alarm.problems.items()]
    state = f"{subject} {'ALARM' if alarm.alarm else alarm.state}"
    return f"{state}: {'; '.join(filter(None, details))}" if any(details) else state


def describe_command(command: Command) -> str:
    """Returns one line about the supervisor's mode."""
    return f"car {command.mode} ({command.cause})" if command.cause else f"car {command.mode}"


class ChangeLog:
    """Logs a service's problem, alarm states and driving modes, each when it changes."""

    def __init__(self) -> None:
        self.problem = ""
        self.logged: dict[tuple[str, str], str] = {}

    def note(self, problem: str, published: Iterable[Message]) -> None:
        """Takes the node's current problem and the messages that it just published, and logs what changed."""
        if problem != self.problem:
            self.problem = problem
            log.log(logging.WARNING if problem else logging.INFO, "%s", problem or "the problem is over")
        for message in published:
            if isinstance(message, Alarm | HealthAlarm):
                self._on_change(message, describe_alarm(message), message.state in ("alarm", "unavailable"))
            elif isinstance(message, Command):
                self._on_change(message, describe_command(message), bool(message.cause))

    def _on_change(self, message: Message, text: str, trouble: bool) -> None:
        if self.logged.get((message.topic, message.vehicle)) != text:
            self.logged[message.topic, message.vehicle] = text
            level = logging.WARNING if trouble else logging.INFO
            log.log(level, "%s at %.2f s: %s", message.vehicle, message.time, text)
