"""What all monitors share: the base class that judges one stream, and the node that runs it for every stream."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence

from drivewatch.alarm_publisher import AlarmPublisher
from drivewatch.messages import Alarm, Frame, Message, MonitorVerdict, Stream, model_of
from drivewatch.node import Node
from drivewatch.streams import MOST_STREAMS, TWO_SOURCES, PerStream, SecondSourceCheck
from drivewatch.topics import verdict_topic

QUIET_S = 1.0
"""After this long without a frame, a camera is `unavailable`."""


class StreamMonitor(ABC):
    """Judges the frames of one camera, in order. A new monitor sets `name` and implements `check`."""

    name: str
    read_size: tuple[int, int] | None = None
    """The size to which it shrinks every image; None if it needs every pixel."""
    dropped = 0
    """How many frames had an image that it could not use."""

    def __init__(self) -> None:
        self.sources = SecondSourceCheck()
        self.run_id: str | None = None
        """The run that its evidence is about. With None, it starts afresh at the next frame."""

    @abstractmethod
    def check(self, frame: Frame) -> MonitorVerdict | None:
        """Judges a frame of the present run. A monitor with a rate of its own returns None for one that it skips."""

    def begin_run(self, first: Frame) -> None:  # noqa: B027
        """Forgets all evidence. It is called before the first frame of each run is checked."""

    def new_alarm(self) -> Alarm:
        """Returns a message for its alarm topic, with any fields that only this monitor has."""
        return Alarm(monitor=self.name, state="starting")

    def assess(self, frame: Frame) -> MonitorVerdict | None:
        """Judges a frame with `check`, after starting afresh if a new run has begun.

        While two sources publish on its stream, the verdict is `unavailable`.
        """
        if self.sources.conflict(frame):
            self.run_id = None
            model = model_of(verdict_topic(self.name))
            assert model and issubclass(model, MonitorVerdict)
            return model(**frame.origin(), monitor=self.name, state="unavailable", problem=TWO_SOURCES)
        if frame.run_id != self.run_id:
            self.run_id = frame.run_id
            self.begin_run(frame)
        return self.check(frame)


class MonitorNode(Node):
    """Runs a monitor of its own for each stream, and publishes their verdicts and one alarm for each vehicle."""

    def __init__(self, make_monitor: Callable[[], StreamMonitor], interval_s: float = 0.0) -> None:
        self.monitors: PerStream[Stream, StreamMonitor] = PerStream(make_monitor)
        self.read_size = self.monitors.first.read_size
        self.publishers: dict[str, AlarmPublisher] = defaultdict(lambda: AlarmPublisher(QUIET_S + interval_s))
        self.before_frames = AlarmPublisher(QUIET_S)

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        outbox: list[Message] = []
        for frame in inbox:
            if isinstance(frame, Frame) and (verdict := self._assess(frame, now)):
                outbox.append(verdict)
        for publisher in self.publishers.values() or [self.before_frames]:
            if alarm := publisher.step(self._new_alarm, now):
                outbox.append(alarm)
        return outbox

    def _assess(self, frame: Frame, now: float) -> MonitorVerdict | None:
        monitor = self.monitors.get(frame.stream)
        if monitor is None:
            self.problem = f"it judges the first {MOST_STREAMS} streams, and there are more"
            return None
        verdict = monitor.assess(frame)
        self.dropped = sum(each.dropped for each in self.monitors.known.values())
        if self.problem in ("", TWO_SOURCES):
            conflict = any(each.run_id is None for each in self.monitors.known.values())
            self.problem = TWO_SOURCES if conflict else ""
        self.publishers[frame.vehicle].note(frame, verdict, now)
        return verdict

    def _new_alarm(self, stream: Stream) -> Alarm:
        return self.monitors.known.get(stream, self.monitors.first).new_alarm()
