"""What all monitors share: the base class that judges one stream, and the node that runs it for every stream."""

import copy
import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from drivewatch.alarm_publisher import AlarmPublisher
from drivewatch.messages import DEFAULT_CAMERA, Alarm, Frame, Message, MonitorVerdict, State, Stream, model_of
from drivewatch.node import Node, every_camera
from drivewatch.streams import MOST_STREAMS, TWO_SOURCES, SecondSourceCheck
from drivewatch.topics import alarm_topic, verdict_topic

QUIET_S = 1.0
"""After this long without a frame, a camera is `unavailable`."""
MOST_THREADS = 4


class StreamMonitor(ABC):
    """Judges the frames of one camera, in order. A new monitor sets `name` and implements `check`."""

    name: str
    read_size: tuple[int, int] | None = None
    """The size to which it shrinks every image; None if it needs every pixel."""
    dropped = 0
    """How many frames had an image that it could not use."""
    thread_safe = False
    """Whether twins may judge their streams at the same time."""

    def __init__(self) -> None:
        self.sources = SecondSourceCheck()
        self.run_id: str | None = None
        """The run that its evidence is about. With None, it starts afresh at the next frame."""

    @abstractmethod
    def check(self, frame: Frame) -> MonitorVerdict | None:
        """Judges a frame of the present run. A monitor with a rate of its own returns None for one that it skips."""

    def begin_run(self, first: Frame) -> None:  # noqa: B027
        """Forgets all evidence. It is called before the first frame of each run is checked."""

    def hear(self, verdict: MonitorVerdict) -> None:  # noqa: B027
        """Takes another monitor's verdict on its stream, if its entry in the node table listens to that monitor."""

    def twin(self) -> Self:
        """Returns a monitor for another stream that shares this one's models. `begin_run` must replace all evidence."""
        twin = copy.copy(self)
        StreamMonitor.__init__(twin)
        return twin

    def new_alarm(self) -> Alarm:
        """Returns a message for its alarm topic, with any fields that only this monitor has."""
        model = model_of(alarm_topic(self.name))
        assert model and issubclass(model, Alarm)
        return model(monitor=self.name, state="starting")

    def assess(self, frame: Frame) -> MonitorVerdict | None:
        """Judges a frame with `check`, after starting afresh if a new run has begun.

        While two sources publish on its stream, the verdict is `unavailable`.
        """
        if self.sources.conflict(frame):
            self.run_id = None
            return self._without_evidence(frame, "unavailable", TWO_SOURCES)
        if frame.run_id != self.run_id:
            self.run_id = frame.run_id
            self.begin_run(frame)
        verdict = self.check(frame)
        if verdict and (verdict.stream, verdict.frame) != (frame.stream, frame.frame):
            raise ValueError(
                f"the {self.name} monitor's verdict is about another frame; build it with `frame.origin()`"
            )
        return verdict

    def _without_evidence(self, frame: Frame, state: State, problem: str) -> MonitorVerdict:
        model = model_of(verdict_topic(self.name))
        assert model and issubclass(model, MonitorVerdict)
        return model(**frame.origin(), monitor=self.name, state=state, problem=problem)


class IdleMonitor(StreamMonitor):
    """Stands in for a monitor that cannot judge yet. It stays `starting`, and says why."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__()
        self.name, self.problem = name, problem

    def check(self, frame: Frame) -> MonitorVerdict:
        return self._without_evidence(frame, "starting", self.problem)


class MonitorNode(Node):
    """Runs a monitor of its own for each stream, and publishes their verdicts and one alarm for each vehicle."""

    def __init__(
        self,
        make_monitor: Callable[[str], StreamMonitor],
        interval_s: float = 0.0,
        cameras: Sequence[str] = (DEFAULT_CAMERA,),
        judges: Callable[[str], bool] = every_camera,
    ) -> None:
        """Makes monitors by their camera's name. Those of `cameras` are made at once, so that a bad bundle shows."""
        self.make_monitor, self.judges = make_monitor, judges
        self.unused = {camera: make_monitor(camera) for camera in cameras}
        self.any_monitor = next(iter(self.unused.values()))
        self.monitors: dict[Stream, StreamMonitor] = {}
        sizes = {monitor.read_size for monitor in self.unused.values()}
        self.read_size = sizes.pop() if len(sizes) == 1 else None
        self.publishers: dict[str, AlarmPublisher] = defaultdict(lambda: AlarmPublisher(QUIET_S + interval_s))
        self.before_frames = AlarmPublisher(QUIET_S)
        self.threads = ThreadPoolExecutor(min(MOST_THREADS, os.cpu_count() or 1))

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        frames = [frame for frame in inbox if isinstance(frame, Frame) and self._admit(frame)]
        for heard in inbox:  # after `_admit`, so that a new stream's first verdict counts
            if isinstance(heard, MonitorVerdict) and heard.stream in self.monitors:
                self.monitors[heard.stream].hear(heard)
        outbox: list[Message] = []
        for frame, verdict in zip(frames, self._assess(frames), strict=True):
            self.publishers[frame.vehicle].note(frame, verdict, filter(self.judges, frame.cameras), now)
            if verdict:
                outbox.append(verdict)
        self.dropped = sum(each.dropped for each in self.monitors.values())
        if self.problem in ("", TWO_SOURCES):
            conflict = any(each.run_id is None for each in self.monitors.values())
            self.problem = TWO_SOURCES if conflict else ""
        for publisher in self.publishers.values() or [self.before_frames]:
            if alarm := publisher.step(self._new_alarm, now):
                outbox.append(alarm)
        return outbox

    def _admit(self, frame: Frame) -> bool:
        """Says whether it judges a frame's stream, and makes the monitor for a new one."""
        if frame.stream not in self.monitors and self.judges(frame.camera):
            if len(self.monitors) == MOST_STREAMS:
                self.problem = f"it judges the first {MOST_STREAMS} streams, and there are more"
            else:
                made = self.unused.pop(frame.camera, None)
                self.monitors[frame.stream] = made or self.make_monitor(frame.camera)
        return frame.stream in self.monitors

    def _assess(self, frames: Sequence[Frame]) -> list[MonitorVerdict | None]:
        """Judges frames, side by side if each is of another stream."""
        apart = self.any_monitor.thread_safe and 1 < len(frames) == len({frame.stream for frame in frames})
        run = self.threads.map if apart else map
        return list(run(lambda frame: self.monitors[frame.stream].assess(frame), frames))

    def close(self) -> None:
        self.threads.shutdown()

    def _new_alarm(self, stream: Stream) -> Alarm:
        return self.monitors.get(stream, self.any_monitor).new_alarm()
