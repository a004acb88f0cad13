"""The dashboard as a node: it remembers one stream's recent messages, and sums them up when a page asks."""

import base64
import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from drivewatch.deadlines import NodeDeadlines
from drivewatch.episodes import Episode, EpisodeTracker
from drivewatch.images import decode, encode, resize
from drivewatch.manifest import OOD_DETECTOR
from drivewatch.messages import Alarm, Frame, Heartbeat, Message, MonitorVerdict, Stream, Verdict
from drivewatch.node import HEARTBEAT_S, Node, NodeSpec
from drivewatch.settings import DashboardSettings
from drivewatch.topics import HEALTH, OBJECT_MONITOR, alarm_topic, verdict_topic
from drivewatch_evaluation.latency import Percentiles
from drivewatch_evaluation.reports.overlays import outline_suspects
from drivewatch_services.dashboard.server import PageServer

PLOTTED_VERDICTS, KEPT_FRAMES, KEPT_LATENCIES, KEPT_ALARMS = 400, 20, 200, 50
THUMBNAIL_WIDTH = 160
BOXES_FRESH_S = 0.4


class ListedAlarm(NamedTuple):
    """An entry of the page's list of alarms."""

    number: int
    episode: Episode
    thumbnail: bytes


class Board(Node):
    """Keeps what the page shows. Of several streams, it shows the first that it hears."""

    def __init__(self, settings: DashboardSettings, services: Sequence[NodeSpec]) -> None:
        self.services, self.lock = {spec.name: spec for spec in services}, threading.Lock()
        self.deadlines = [NodeDeadlines(spec) for spec in services if spec.answer]
        self.latencies = {spec.name: deque[float](maxlen=KEPT_LATENCIES) for spec in services if spec.answer}
        self.stream: Stream | None = None
        self.latest: dict[str, tuple[Message, float]] = {}
        """The latest message of each topic, with the time of its publication."""
        self.beats: dict[str, tuple[Heartbeat, float]] = {}
        self.frames: deque[Frame] = deque(maxlen=KEPT_FRAMES)
        self.history: deque[tuple[float, dict[str, tuple[float, float]]]] = deque(maxlen=PLOTTED_VERDICTS)
        self.run_id = ""
        self.episodes = EpisodeTracker()
        self.alarms: deque[ListedAlarm] = deque(maxlen=KEPT_ALARMS)
        self.server = PageServer(settings, self.state, self.thumbnail)

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        with self.lock:
            for message in inbox:
                # What has waited in a queue is as old as its publication.
                self._note(message, min(now, message.published or now))
        self.problem = self.server.problem
        return []

    def _note(self, message: Message, now: float) -> None:
        for deadlines in self.deadlines:
            deadlines.note(message, now)
            if deadlines.spec.is_answered_by(message):
                self.latencies[deadlines.spec.name].append(message.latency_ms)
        if isinstance(message, Heartbeat):
            self.beats[message.service] = message, now
        elif self._is_shown(message):
            self.latest[message.topic] = message, now
            if isinstance(message, Frame):
                self.stream = message.stream
                self.frames.append(message)
            elif isinstance(message, Verdict):
                self._note_evidence(message)
            elif isinstance(message, Alarm) and (episode := self.episodes.new_alarm(message)):
                number = self.alarms[0].number + 1 if self.alarms else 1
                self.alarms.appendleft(ListedAlarm(number, episode, self._make_thumbnail(message)))

    def _is_shown(self, message: Message) -> bool:
        """Returns whether a message is about the stream or the vehicle that the page shows, or about none."""
        if self.stream is None or message.topic == HEALTH or message.frame < 0:
            return True
        if isinstance(message, Frame | MonitorVerdict):
            return message.stream == self.stream
        return message.vehicle == self.stream.vehicle

    def _note_evidence(self, verdict: Verdict) -> None:
        if verdict.detector is None:
            return
        if verdict.run_id != self.run_id:
            self.run_id = verdict.run_id
            self.history.clear()
        evidence = {OOD_DETECTOR: verdict.detector, **verdict.factors}
        points = {name: (round(each.log_martingale, 1), round(each.cusum, 1)) for name, each in evidence.items()}
        self.history.append((verdict.time, points))

    def _frame_of(self, message: Message) -> Frame | None:
        return next((f for f in self.frames if (f.run_id, f.frame) == (message.run_id, message.frame)), None)

    def _make_thumbnail(self, alarm: Alarm) -> bytes:
        frame = self._frame_of(alarm) or (self.frames[-1] if self.frames else None)
        try:
            image = outline_suspects(decode(frame.jpeg if frame else b""), alarm)
        except ValueError:
            return b""
        return encode(resize(image, (THUMBNAIL_WIDTH, THUMBNAIL_WIDTH * len(image) // image.shape[1] or 1)), 80)

    def thumbnail(self, number: int) -> bytes:
        """Returns the JPEG of a listed alarm; empty if there is none."""
        with self.lock:
            return next((alarm.thumbnail for alarm in self.alarms if alarm.number == number), b"")

    def state(self) -> dict[str, Any]:
        """Returns all that the page draws. Everything comes with its age, so that the page can show what is stale."""
        with self.lock:
            now, latest, beats = time.monotonic(), dict(self.latest), dict(self.beats)
            # Boxes are drawn on the frame that they were found in.
            boxes, when = latest.get(verdict_topic(OBJECT_MONITOR), (None, 0.0))
            boxed = self._frame_of(boxes) if boxes and now - when < BOXES_FRESH_S else None
            frame = boxed or (self.frames[-1] if self.frames else None)
            history, alarms = list(self.history), [_describe(alarm) for alarm in self.alarms]
            latencies = {name: list(values) for name, values in self.latencies.items()}
            late = {deadlines.spec.name for deadlines in self.deadlines if deadlines.overdue(now)}
        for name, (_, when) in beats.items():
            if name in self.services and now - when > HEARTBEAT_S + self.services[name].timeout_s:
                late.add(name)
        return {
            "monitors": [
                {"name": spec.monitor, "service": spec.name, "topic": alarm_topic(spec.monitor)}
                for spec in self.services.values()
                if spec.monitor
            ],
            "topics": {
                topic: message.model_dump(exclude={"jpeg"}) | {"age_s": now - when}
                for topic, (message, when) in latest.items()
            },
            "jpeg": base64.b64encode(frame.jpeg).decode() if frame else None,
            "boxed": boxed is not None,
            "late": sorted(late),
            "history": history,
            "alarms": alarms,
            "latencies": {
                name: {"p50": latency.p50, "p99": latency.p99, "budget": self.services[name].budget_ms}
                for name, values in latencies.items()
                if (latency := Percentiles.of(values))
            },
            "services": {name: {"age_s": now - when, "dropped": beat.dropped} for name, (beat, when) in beats.items()},
        }

    def close(self) -> None:
        self.server.close()


def _describe(alarm: ListedAlarm) -> dict[str, Any]:
    episode = alarm.episode
    return {
        "number": alarm.number,
        "monitor": episode.monitor,
        "start_s": episode.start_s,
        "end_s": episode.ended_s,
        "reasons": list(episode.reasons),
    }
