"""The dashboard as a node: it remembers each stream's recent messages, and sums them up when a page asks."""

import base64
import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

from drivewatch.alarm_publisher import WORST_FIRST
from drivewatch.deadlines import NodeDeadlines
from drivewatch.messages import Frame, Heartbeat, Message, MonitorVerdict, Stream
from drivewatch.monitoring import QUIET_S
from drivewatch.node import HEARTBEAT_S, Node, NodeSpec
from drivewatch.settings import DashboardSettings
from drivewatch.streams import MOST_STREAMS
from drivewatch.topics import HEALTH, OBJECT_MONITOR, SCENE_MONITOR, alarm_topic, verdict_topic
from drivewatch_evaluation.latency import Percentiles
from drivewatch_services.dashboard.alarm_list import AlarmList
from drivewatch_services.dashboard.entries import EntryFolder
from drivewatch_services.dashboard.server import PageServer
from drivewatch_services.dashboard.stream_view import StreamView

KEPT_LATENCIES = 200
FRESH_S, FRESH_FRAMES = 0.4, 2
"""Boxes and the grid are drawn while they are no further behind, on the simulation's clock or in frames."""


class Board(Node):
    """Keeps what the page shows."""

    def __init__(self, settings: DashboardSettings, services: Sequence[NodeSpec]) -> None:
        self.services, self.lock = {spec.name: spec for spec in services}, threading.Lock()
        self.deadlines = [NodeDeadlines(spec) for spec in services if spec.answer]
        self.latencies = {spec.name: deque[float](maxlen=KEPT_LATENCIES) for spec in services if spec.answer}
        self.views: dict[Stream, StreamView] = {}
        self.latest: dict[tuple[str, ...], dict[str, tuple[Message, float]]] = defaultdict(dict)
        """For each subject, the latest message of each topic, with the time of its publication."""
        self.beats: dict[str, tuple[Heartbeat, float]] = {}
        self.boxes_interval_s = max((spec.interval_s for spec in services if spec.monitor == OBJECT_MONITOR), default=0)
        with self.lock:  # the port comes first, so that a second dashboard leaves the first one's list alone
            self.server = PageServer(settings, self.state, self.evidence)
            self.alarms = AlarmList(EntryFolder(settings), self.views, time.time())

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        with self.lock:
            for message in inbox:
                # What has waited in a queue is as old as its publication.
                self._note(message, min(now, message.published or now))
            self.alarms.step(time.time())
        self.problem = self.server.problem
        return []

    def _note(self, message: Message, now: float) -> None:
        for deadlines in self.deadlines:
            deadlines.note(message, now)
            if deadlines.spec.is_answered_by(message):
                self.latencies[deadlines.spec.name].append(message.latency_ms)
        if isinstance(message, Heartbeat):
            if message.service in self.services:
                self.beats[message.service] = message, now
            return
        if isinstance(message, Frame) and len(self.views) < MOST_STREAMS and message.stream not in self.views:
            self.views[message.stream] = StreamView()
        self.latest[_subject_of(message)][message.topic] = message, now
        view = self.views.get(message.stream) or StreamView()
        view.note(message)
        self.alarms.note(message, time.time())

    def _state_of(self, stream: Stream, now: float) -> str:
        """Returns the worst state among a stream's verdicts. Without a recent scene verdict it is not `clear`."""
        latest = self.latest[stream]
        states = {message.state for message, _ in latest.values() if isinstance(message, MonitorVerdict)}
        _, when = latest.get(verdict_topic(SCENE_MONITOR), (None, -math.inf))
        if now - when > QUIET_S:
            states.add("unavailable")
        return next(state for state in WORST_FIRST if state in states)

    def evidence(self, number: int) -> str:
        """Returns the evidence of a listed entry as JSON; empty if there is no such entry."""
        with self.lock:
            return next((each.evidence.model_dump_json() for each in self.alarms.entries if each.number == number), "")

    def state(self, wanted: Stream) -> dict[str, Any]:
        """Returns all that the page draws of a stream, or of the first if that one is unknown.

        Everything comes with its age, so that the page can show what is stale.
        """
        with self.lock:
            now, beats = time.monotonic(), dict(self.beats)
            stream = wanted if wanted in self.views else next(iter(self.views), Stream())
            view = self.views.get(stream) or StreamView()
            # Of two messages on one topic, the later one counts: a restarted monitor speaks of no vehicle yet.
            heard = [each for subject in ((), (stream.vehicle,), stream) for each in self.latest[subject].values()]
            latest = {message.topic: (message, when) for message, when in sorted(heard, key=lambda each: each[1])}
            streams = [
                {**each._asdict(), "state": self._state_of(each, now), "shown": each == stream, "run_id": frame.run_id}
                for each, seen in self.views.items()
                if (frame := seen.newest_frame)
            ]
            # Boxes are drawn on the frame that they were found in.
            boxes, scene = (latest.get(verdict_topic(name), (None, 0))[0] for name in (OBJECT_MONITOR, SCENE_MONITOR))
            boxed = view.frame_of(boxes) if boxes and _is_fresh(boxes, view, self.boxes_interval_s) else None
            gridded = scene is not None and _is_fresh(scene, view)
            frame = boxed or view.newest_frame
            history = {monitor: list(points) for monitor, points in view.history.items()}
            alarms = self.alarms.listed(time.time())
            latencies = {name: list(values) for name, values in self.latencies.items()}
            late = {deadlines.spec.name for deadlines in self.deadlines if deadlines.overdue(now)}
        for name, (_, when) in beats.items():
            if name in self.services and now - when > HEARTBEAT_S + self.services[name].timeout_s:
                late.add(name)
        return {
            "streams": streams,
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
            "gridded": gridded,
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


def _is_fresh(verdict: Message, view: StreamView, interval_s: float = 0.0) -> bool:
    """Says whether a verdict is about one of the newest frames, however slowly those come."""
    frame = view.newest_frame
    if frame is None or frame.run_id != verdict.run_id:
        return False
    return frame.time - verdict.time <= FRESH_S + interval_s or frame.frame - verdict.frame <= FRESH_FRAMES


def _subject_of(message: Message) -> tuple[str, ...]:
    """Returns what a message is about: a stream, a vehicle, or nothing in particular."""
    if message.topic == HEALTH or message.frame < 0:
        return ()
    return message.stream if isinstance(message, Frame | MonitorVerdict) else (message.vehicle,)
