"""A live run told in the terminal as it happens."""

import statistics
from collections import deque
from collections.abc import Iterable

from drivewatch.messages import Command, HealthAlarm, Message, ObjectAlarm, SceneAlarm, Truth, Verdict
from drivewatch_services.terminal import plain_console

STATUS_EVERY_S = 2.0
KEPT_LATENCIES = 100_000
_STYLES = {"alarm": "bold red", "unavailable": "bold yellow", "clear": "green", "starting": "dim"}


def describe(alarm: SceneAlarm | ObjectAlarm | HealthAlarm) -> str:
    if isinstance(alarm, SceneAlarm):
        subject, details = "scene", [", ".join(alarm.reasons), alarm.problem]
    elif isinstance(alarm, ObjectAlarm):
        subject, details = "objects", [", ".join(alarm.suspects()), alarm.problem]
    else:
        lists = {"dead": alarm.dead, "stale": alarm.stale, "over budget": alarm.over_budget}
        details = [f"{kind}: {', '.join(names)}" for kind, names in lists.items() if names]
        subject, details = "health", details + [f"{name}: {problem}" for name, problem in alarm.problems.items()]
    said = f"{subject} {'ALARM' if alarm.alarm else alarm.state}"
    return f"{said}: {'; '.join(filter(None, details))}" if any(details) else said


class Narrator:
    """Prints each change of an alarm or of the supervisor's mode, and a status line every two simulated seconds."""

    INPUTS = (Truth, Verdict, SceneAlarm, ObjectAlarm, HealthAlarm, Command)

    def __init__(self) -> None:
        self.console = plain_console()
        self.said: dict[type[Message], str] = {}
        self.latencies_ms: dict[str, deque[float]] = {
            name: deque(maxlen=KEPT_LATENCIES) for name in ("verdict", "command")
        }
        self.judged = self.skipped = self.alarms = 0
        self.alarmed = False
        self.next_status = 0.0
        self.truth: Truth | None = None
        self.speed_mps: float | None = None

    def say(self, text: str, style: str = "") -> None:
        self.console.print(text, style=style)

    def show(self, messages: Iterable[Message]) -> None:
        for message in messages:
            if isinstance(message, SceneAlarm | ObjectAlarm | HealthAlarm):
                latencies = self._latencies() if isinstance(message, SceneAlarm) and message.alarm else ""
                self._on_change(message, describe(message), _STYLES[message.state], latencies)
            elif isinstance(message, Command):
                if not message.dead_man:
                    self.latencies_ms["command"].append(message.latency_ms)
                self._on_change(message, f"car {message.mode}" + f" ({message.cause})" * bool(message.cause), "cyan")
            elif isinstance(message, Truth):
                self._note_truth(message)
            elif isinstance(message, Verdict):
                self._note_verdict(message)

    def _note_truth(self, truth: Truth) -> None:
        if self.truth and truth.time > self.truth.time:
            self.speed_mps = (truth.distance_m - self.truth.distance_m) / (truth.time - self.truth.time)
        self.truth = truth
        if truth.shift is not None:
            self._on_change(truth, f"scenario: {', '.join(truth.shift) or 'nominal'}", "magenta")

    def _note_verdict(self, verdict: Verdict) -> None:
        self.latencies_ms["verdict"].append(verdict.latency_ms)
        self.judged += 1
        self.skipped += verdict.skipped
        self.alarms += verdict.alarm and not self.alarmed
        self.alarmed = verdict.alarm
        if not self.next_status - STATUS_EVERY_S <= verdict.time < self.next_status:
            self.next_status = (verdict.time // STATUS_EVERY_S + 1) * STATUS_EVERY_S
            speed = "" if self.speed_mps is None else f"{3.6 * self.speed_mps:3.0f} km/h"
            self._tell(verdict, f"  {verdict.state:11} {speed}{self._latencies()}", "dim")

    def _latencies(self) -> str:
        return "".join(f"   {name} {values[-1]:4.1f} ms" for name, values in self.latencies_ms.items() if values)

    def _on_change(self, message: Message, text: str, style: str, extra: str = "") -> None:
        if self.said.get(type(message)) != text:
            self.said[type(message)] = text
            self._tell(message, text + extra, style)

    def _tell(self, message: Message, text: str, style: str) -> None:
        self.say(f"{message.time:8.2f} s  {text}" if message.frame >= 0 else f"{'':12}{text}", style)

    def sum_up(self) -> None:
        self.say(f"Judged {self.judged} frames and skipped {self.skipped}. Scene alarms: {self.alarms}.")
        for name, values in self.latencies_ms.items():
            if len(values) > 1:
                cuts = statistics.quantiles(values, n=100, method="inclusive")
                self.say(f"Frame to {name}: median {cuts[49]:.1f} ms, 99th percentile {cuts[98]:.1f} ms.")
