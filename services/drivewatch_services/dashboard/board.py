"""The dashboard as a node: it remembers each stream's recent messages, and sums them up when a page asks."""

import base64
import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from drivewatch.alarm_publisher import WORST_FIRST
from drivewatch.deadlines import NodeDeadlines
from drivewatch.episodes import Episode, EpisodeTracker
from drivewatch.messages import Alarm, Frame, Heartbeat, Message, MonitorVerdict, Stream
from drivewatch.monitoring import QUIET_S
from drivewatch.node import HEARTBEAT_S, Node, NodeSpec
from drivewatch.settings import DashboardSettings
from drivewatch.streams import MOST_STREAMS
from drivewatch.topics import HEALTH, OBJECT_MONITOR, SCENE_MONITOR, alarm_topic, verdict_topic
from drivewatch_evaluation.latency import Percentiles
from drivewatch_services.dashboard.server import PageServer
from drivewatch_services.dashboard.stream_view import StreamView

KEPT_LATENCIES, KEPT_ALARMS = 200, 50
BOXES_FRESH_S = 0.4


class ListedAlarm(NamedTuple):
    """An entry of the page's list of alarms."""

    number: int
    episode: Episode
    thumbnail: bytes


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
            if message.service in self.services:
                self.beats[message.service] = message, now
            return
        if isinstance(message, Frame) and len(self.views) < MOST_STREAMS and message.stream not in self.views:
            self.views[message.stream] = StreamView()
        self.latest[_subject_of(message)][message.topic] = message, now
        view = self.views.get(message.stream) or StreamView()
        view.note(message)
        if isinstance(message, Alarm) and (episode := self.episodes.new_alarm(message)):
            number = self.alarms[0].number + 1 if self.alarms else 1
            self.alarms.appendleft(ListedAlarm(number, episode, view.thumbnail_of(message)))

    def _state_of(self, stream: Stream, now: float) -> str:
        """Returns the worst state among a stream's verdicts. Without a recent scene verdict it is not `clear`."""
        latest = self.latest[stream]
        states = {message.state for message, _ in latest.values() if isinstance(message, MonitorVerdict)}
        _, when = latest.get(verdict_topic(SCENE_MONITOR), (None, -math.inf))
        if now - when > QUIET_S:
            states.add("unavailable")
        return next(state for state in WORST_FIRST if state in states)

    def thumbnail(self, number: int) -> bytes:
        """Returns the JPEG of a listed alarm; empty if there is none."""
        with self.lock:
            return next((alarm.thumbnail for alarm in self.alarms if alarm.number == number), b"")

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
                {**each._asdict(), "state": self._state_of(each, now), "shown": each == stream} for each in self.views
            ]
            # Boxes are drawn on the frame that they were found in.
            boxes, when = latest.get(verdict_topic(OBJECT_MONITOR), (None, 0.0))
            boxed = view.frame_of(boxes) if boxes and now - when < BOXES_FRESH_S else None
            frame = boxed or view.newest_frame
            history, alarms = list(view.history), [_describe(alarm) for alarm in self.alarms]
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


def _subject_of(message: Message) -> tuple[str, ...]:
    """Returns what a message is about: a stream, a vehicle, or nothing in particular."""
    if message.topic == HEALTH or message.frame < 0:
        return ()
    return message.stream if isinstance(message, Frame | MonitorVerdict) else (message.vehicle,)


def _describe(alarm: ListedAlarm) -> dict[str, Any]:
    episode = alarm.episode
    return {
        "number": alarm.number,
        "monitor": episode.monitor,
        **episode.stream._asdict(),
        "start_s": episode.start_s,
        "end_s": episode.ended_s,
        "reasons": list(episode.reasons),
    }
