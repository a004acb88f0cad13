"""The dashboard as a node: it remembers the recent messages, and sums them up when a page asks."""

import base64
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from drivewatch.images import decode, encode, resize
from drivewatch.manifest import DETECTOR
from drivewatch.messages import (
    Command,
    Frame,
    HealthAlarm,
    Heartbeat,
    Message,
    ObjectAlarm,
    ObjectVerdict,
    SceneAlarm,
    Verdict,
)
from drivewatch.node import Node, Unanswered
from drivewatch.settings import Settings
from drivewatch.topics import TOPIC_OF
from drivewatch_services.dashboard.server import PageServer
from drivewatch_services.live.processes import HEARTBEAT_S, answer_times_s, answerer_of
from drivewatch_services.reports.causes import outlined

PLOTTED_VERDICTS, KEPT_FRAMES, KEPT_LATENCIES, KEPT_ALARMS = 400, 20, 200, 50
THUMBNAIL_WIDTH = 160
MOST_SERVICES = 32
BOXES_FRESH_S = 0.4


@dataclass
class Entry:
    number: int
    checker: str
    start_s: float
    end_s: float | None
    reasons: list[str]


class Board(Node):
    def __init__(self, settings: Settings) -> None:
        self.settings, self.lock = settings, threading.Lock()
        self.latest: dict[type[Message], tuple[Message, float]] = {}
        self.frames: deque[Frame] = deque(maxlen=KEPT_FRAMES)
        self.verdicts: deque[tuple[float, dict[str, tuple[float, float]]]] = deque(maxlen=PLOTTED_VERDICTS)
        self.latencies: dict[str, deque[float]] = {}
        self.beats: dict[str, tuple[Heartbeat, float]] = {}
        self.entries: deque[tuple[Entry, bytes]] = deque(maxlen=KEPT_ALARMS)
        self.open: dict[str, Entry] = {}
        self.answer_times_s = answer_times_s(settings)
        self.unanswered = {
            "scene-monitor": Unanswered(self.answer_times_s["scene-monitor"]),
            "object-checker": Unanswered(self.answer_times_s["object-checker"], 1 / settings.objects.rate_hz),
        }
        self.run_id, self.alarms = "", 0
        self.server = PageServer(settings.dashboard, self.state, self.thumbnail)

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        with self.lock:
            for message in inbox:
                # What has waited in a queue is as old as its publication.
                self._note(message, min(now, message.published or now))
        self.problem = self.server.problem
        return []

    def _note(self, message: Message, now: float) -> None:
        self.latest[type(message)] = message, now
        if name := answerer_of(message):
            if name in self.unanswered:
                self.unanswered[name].answer(message)
            self.latencies.setdefault(name, deque(maxlen=KEPT_LATENCIES)).append(message.latency_ms)
        if isinstance(message, Frame):
            self.frames.append(message)
            for frames in self.unanswered.values():
                frames.ask(message, now)
        elif isinstance(message, Heartbeat) and (message.service in self.beats or len(self.beats) < MOST_SERVICES):
            self.beats[message.service] = message, now
        elif isinstance(message, Verdict) and message.detector:
            if message.run_id != self.run_id:
                self.run_id = message.run_id
                self.verdicts.clear()
            evidence = {DETECTOR: message.detector, **message.factors}
            points = {name: (round(each.log_martingale, 1), round(each.cusum, 1)) for name, each in evidence.items()}
            self.verdicts.append((message.time, points))
        elif isinstance(message, SceneAlarm):
            self._list("scene", message, message.reasons)
        elif isinstance(message, ObjectAlarm):
            self._list("objects", message, message.suspects())

    def _list(self, checker: str, alarm: SceneAlarm | ObjectAlarm, reasons: list[str]) -> None:
        if alarm.alarm and checker not in self.open:
            self.alarms += 1
            self.open[checker] = Entry(self.alarms, checker, alarm.time, None, [])
            self.entries.appendleft((self.open[checker], self._thumbnail(alarm)))
        if alarm.alarm:
            self.open[checker].reasons = list(dict.fromkeys([*self.open[checker].reasons, *reasons]))
        elif entry := self.open.pop(checker, None):
            entry.end_s = max(entry.start_s, alarm.time)

    def _frame_of(self, message: Message) -> Frame | None:
        return next((f for f in self.frames if (f.run_id, f.frame) == (message.run_id, message.frame)), None)

    def _thumbnail(self, alarm: SceneAlarm | ObjectAlarm) -> bytes:
        frame = self._frame_of(alarm) or (self.frames[-1] if self.frames else None)
        try:
            picture = decode(frame.jpeg if frame else b"")
        except ValueError:
            return b""
        if isinstance(alarm, ObjectAlarm):
            picture = outlined(picture, alarm.false_boxes, alarm.missed_boxes)
        return encode(resize(picture, (THUMBNAIL_WIDTH, THUMBNAIL_WIDTH * len(picture) // picture.shape[1] or 1)), 80)

    def thumbnail(self, number: int) -> bytes:
        with self.lock:
            return next((jpeg for entry, jpeg in self.entries if entry.number == number), b"")

    def state(self) -> dict[str, Any]:
        """Everything comes with its age in seconds, so that the page can show what is stale."""
        with self.lock:
            now, latest = time.monotonic(), dict(self.latest)
            frame = self.frames[-1] if self.frames else None
            # Boxes are drawn on the frame that they were found in.
            looked, when = latest.get(ObjectVerdict, (None, 0.0))
            boxed = self._frame_of(looked) if looked and now - when < BOXES_FRESH_S else None
            verdicts, entries = list(self.verdicts), [asdict(entry) for entry, _ in self.entries]
            latencies = {name: sorted(values) for name, values in self.latencies.items()}
            beats = dict(self.beats)
            late = {name for name, frames in self.unanswered.items() if frames.overdue(now)}
        for name, (_, when) in beats.items():
            if now - when > HEARTBEAT_S + self.answer_times_s.get(name, 0.0):
                late.add(name)
        shown = (Frame, Verdict, ObjectVerdict, Command, SceneAlarm, ObjectAlarm, HealthAlarm)
        topics = {
            TOPIC_OF[model]: message.model_dump(exclude={"jpeg"}) | {"age_s": now - when}
            for model, (message, when) in latest.items()
            if model in shown
        }
        picture = boxed or frame
        return {
            "topics": topics,
            "picture": base64.b64encode(picture.jpeg).decode() if picture else None,
            "boxed": boxed is not None,
            "late": sorted(late),
            "history": verdicts,
            "alarms": entries,
            "latencies": {
                name: {"p50": values[len(values) // 2], "p99": values[len(values) * 99 // 100], "budget": budget}
                for name, budget in self.settings.budgets_ms.items()
                if (values := latencies.get(name))
            },
            "services": {name: {"age_s": now - when, "dropped": beat.dropped} for name, (beat, when) in beats.items()},
        }

    def close(self) -> None:
        self.server.close()
