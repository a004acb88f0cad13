"""Showing a live run in the terminal as it happens."""

from collections import Counter, deque
from collections.abc import Iterable

from drivewatch.episodes import EpisodeTracker, describe_count
from drivewatch.messages import (
    DEFAULT_CAMERA,
    DEFAULT_VEHICLE,
    Alarm,
    Command,
    HealthAlarm,
    Message,
    Stream,
    Truth,
    Verdict,
)
from drivewatch.node import NodeSpec
from drivewatch.topics import COMMAND, HEALTH, SCENE_MONITOR, TRUTH, alarm_topic, verdict_topic
from drivewatch_evaluation.latency import Percentiles
from drivewatch_services.live.change_log import describe_alarm, describe_command
from drivewatch_services.terminal import plain_console

STATUS_EVERY_S = 2.0
KEPT_LATENCIES = 100_000
_STYLES = {"alarm": "bold red", "unavailable": "bold yellow", "clear": "green", "starting": "dim"}


def shown_topics(services: Iterable[NodeSpec]) -> list[str]:
    """Returns the topics that the terminal shows of a run with these services."""
    alarms = [alarm_topic(spec.monitor) for spec in services if spec.monitor]
    return [TRUTH, COMMAND, HEALTH, verdict_topic(SCENE_MONITOR), *alarms]


def _prefix(message: Message) -> str:
    """Names the vehicle and the camera that a line is about, unless they are the default ones."""
    names = [] if isinstance(message, HealthAlarm) or message.vehicle == DEFAULT_VEHICLE else [message.vehicle]
    if isinstance(message, Truth | Verdict) and message.camera != DEFAULT_CAMERA:
        names.append(message.camera)
    return f"{'/'.join(names)}: " if names else ""


class ConsoleReporter:
    """Prints each change of an alarm or of the supervisor's mode, and a status line every two simulated seconds."""

    def __init__(self) -> None:
        self.console = plain_console()
        self.printed: dict[tuple[str, str], str] = {}
        """The latest line for each topic and each vehicle or camera that lines name."""
        self.latencies_ms: dict[str, deque[float]] = {
            name: deque(maxlen=KEPT_LATENCIES) for name in ("verdict", "command")
        }
        self.episodes = EpisodeTracker()
        self.judged = self.skipped = 0
        self.alarms: Counter[str] = Counter({SCENE_MONITOR: 0})
        """The number of alarms of each monitor that has been heard."""
        self.next_status = 0.0
        self.truths: dict[Stream, Truth] = {}
        self.speeds_mps: dict[Stream, float] = {}

    def print(self, text: str, style: str = "") -> None:
        self.console.print(text, style=style)

    def show(self, messages: Iterable[Message]) -> None:
        """Prints what is new in these messages."""
        for message in messages:
            if isinstance(message, Alarm) and message.monitor != SCENE_MONITOR:  # that one's verdicts are counted
                self.alarms[message.monitor] += self.episodes.new_alarm(message) is not None
            if isinstance(message, Alarm | HealthAlarm):
                scene_alarm = message.alarm and message.topic == alarm_topic(SCENE_MONITOR)
                self._on_change(
                    message,
                    describe_alarm(message),
                    _STYLES[message.state],
                    self._latest_latencies() if scene_alarm else "",
                )
            elif isinstance(message, Command):
                if not message.dead_man:
                    self.latencies_ms["command"].append(message.latency_ms)
                self._on_change(message, describe_command(message), "cyan")
            elif isinstance(message, Truth):
                self._note_truth(message)
            elif isinstance(message, Verdict):
                self._note_verdict(message)

    def _note_truth(self, truth: Truth) -> None:
        if (before := self.truths.get(truth.stream)) and truth.time > before.time:
            self.speeds_mps[truth.stream] = (truth.distance_m - before.distance_m) / (truth.time - before.time)
        self.truths[truth.stream] = truth
        if truth.shift is not None:
            self._on_change(truth, f"scenario: {', '.join(truth.shift) or 'nominal'}", "magenta")

    def _note_verdict(self, verdict: Verdict) -> None:
        self.latencies_ms["verdict"].append(verdict.latency_ms)
        self.judged += 1
        self.skipped += verdict.skipped
        if self.episodes.new_alarm(verdict):
            self.alarms[SCENE_MONITOR] += 1
        if not self.next_status - STATUS_EVERY_S <= verdict.time < self.next_status:
            self.next_status = (verdict.time // STATUS_EVERY_S + 1) * STATUS_EVERY_S
            speed_mps = self.speeds_mps.get(verdict.stream)
            speed = "" if speed_mps is None else f"{3.6 * speed_mps:3.0f} km/h"
            self._print_at(
                verdict, f"  {_prefix(verdict)}scene: {verdict.state:11} {speed}{self._latest_latencies()}", "dim"
            )

    def _latest_latencies(self) -> str:
        """Returns the latest latencies as text."""
        return "".join(f"   {name} {values[-1]:4.1f} ms" for name, values in self.latencies_ms.items() if values)

    def _on_change(self, message: Message, text: str, style: str, extra: str = "") -> None:
        prefix = _prefix(message)
        if self.printed.get((message.topic, prefix)) != text:
            self.printed[message.topic, prefix] = text
            self._print_at(message, prefix + text + extra, style)

    def _print_at(self, message: Message, text: str, style: str) -> None:
        self.print(f"{message.time:8.2f} s  {text}" if message.frame >= 0 else f"{'':12}{text}", style)

    def sum_up(self) -> None:
        """Prints the run's totals."""
        counts = " ".join(describe_count(monitor, count) for monitor, count in self.alarms.items())
        self.print(f"Judged {self.judged} frames and skipped {self.skipped}. {counts}")
        for name, values in self.latencies_ms.items():
            if latency := Percentiles.of(values):
                self.print(f"Frame to {name}: median {latency.p50:.1f} ms, 99th percentile {latency.p99:.1f} ms.")
