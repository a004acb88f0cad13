"""The safety supervisor as a node: it checks that verdicts and steering arrive, and applies the policy to them."""

from collections.abc import Mapping, Sequence
from functools import partial

from drivewatch.deadlines import DeadlineTracker
from drivewatch.messages import NO_COMMANDS, Command, Frame, Message, MonitorVerdict, Steering
from drivewatch.node import Node
from drivewatch.settings import SupervisorSettings
from drivewatch.streams import MOST_STREAMS
from drivewatch_controller.policy import POLICY, Action, Decision, Rule, combine, decide
from drivewatch_controller.state_machine import DrivingStateMachine
from drivewatch_controller.steering_hold import SteeringHold


class VerdictFeed:
    """Follows the verdicts of one monitor about one camera."""

    def __init__(self, monitor: str, timeout_s: float, interval_s: float) -> None:
        self.latest = MonitorVerdict(monitor=monitor, state="starting")
        self.deadlines = DeadlineTracker(timeout_s, interval_s)
        self.max_age_s = timeout_s + interval_s
        self.fired: set[str] = set()
        """Every channel that has fired since the alarm began."""

    def take(self, verdict: MonitorVerdict) -> bool:
        """Stores a newer verdict, and says whether frames went unjudged for too long before it."""
        skipped = self.latest.frame >= 0 and verdict.frame > self.latest.frame + 1
        unjudged = skipped and verdict.time - self.latest.time > self.max_age_s
        self.deadlines.answer(verdict)
        self.fired.update(verdict.fired)
        self.latest = verdict
        return unjudged

    def is_fresh(self, time: float, now: float) -> bool:
        """Says whether the car may move on the latest verdict, by the simulation's clock and by the host's."""
        return now - self.latest.captured <= self.max_age_s and time - self.latest.time <= self.max_age_s


class VehicleSupervisor:
    """Supervises one run of one vehicle."""

    def __init__(
        self, settings: SupervisorSettings, policy: Sequence[Rule], intervals_s: Mapping[str, float], whole_ticks: bool
    ) -> None:
        self.whole_ticks = whole_ticks
        self.settings, self.policy, self.intervals_s = settings, policy, intervals_s
        self._begin_run(Message())

    def _begin_run(self, first: Message) -> None:
        self.latest = first
        self.feeds: dict[tuple[str, str], VerdictFeed] = {}
        """The feeds, by monitor and camera."""
        self.steering, self.steering_deadlines = Steering(steering=0.0), DeadlineTracker(self.settings.timeout_s)
        self.machine, self.hold = DrivingStateMachine(self.settings), SteeringHold()
        self.unanswered: Message | None = None
        """The frame whose command has not been sent yet."""
        self.dead_man = False
        if first.frame > 0:  # it has not seen the run from its start
            self.machine.note_trouble(first.time)

    def step(self, inbox: Sequence[Message], now: float) -> Command | None:
        """Returns a command for each steering value and change of mode. To move, it waits for fresh verdicts."""
        for message in inbox:
            self._take(message, now)
        if self.whole_ticks and self._awaits_rest_of_tick(now):
            return None
        machine, feeds, time = self.machine, self.feeds.values(), self.latest.time
        previous_mode = machine.mode
        fresh = all(feed.is_fresh(time, now) for feed in feeds)
        judged_until = min((feed.latest.time for feed in feeds), default=time) if fresh else None
        machine.update(self._decide(now), time, judged_until)
        if machine.mode == "driving":
            for feed in feeds:
                feed.fired.clear()
        # Without steering to pass on, the stop is still repeated for every frame.
        no_steering = self.steering_deadlines.overdue(now) or self.dead_man
        if machine.mode != previous_mode or (no_steering and any(isinstance(message, Frame) for message in inbox)):
            self.unanswered = self.unanswered or self.latest
        if self.unanswered is None or (machine.speed_share and not fresh):
            return None
        origin, self.unanswered = self.unanswered.origin(), None
        steering = self.hold.steering() if self._holds_steering() else self.steering.steering
        return Command(
            **origin, steering=steering, speed_share=machine.speed_share, mode=machine.mode, cause=machine.cause
        )

    def _awaits_rest_of_tick(self, now: float) -> bool:
        """Says whether the latest tick still lacks its steering or a verdict that is not yet overdue."""
        trackers = [self.steering_deadlines, *(feed.deadlines for feed in self.feeds.values())]
        return not all(tracker.needs_no_answer(self.latest) or tracker.overdue(now) for tracker in trackers)

    def _take(self, message: Message, now: float) -> None:
        if message.run_id != self.latest.run_id or self.latest.frame < 0:
            if message.captured < self.latest.captured:
                return  # a straggler from the run before
            self._begin_run(message)
        if message.frame >= self.latest.frame:
            self.latest = message
        for camera in (message.camera, *(message.cameras if isinstance(message, Frame) else ())):
            for monitor, interval_s in self.intervals_s.items():
                if (monitor, camera) not in self.feeds and len(self.feeds) < MOST_STREAMS:
                    self.feeds[monitor, camera] = VerdictFeed(monitor, self.settings.timeout_s, interval_s)
        if isinstance(message, Frame) and message.steerable:
            self._take_frame(message, now)
        elif isinstance(message, MonitorVerdict):
            self._take_verdict(message)
        elif isinstance(message, Steering) and message.frame > self.steering.frame:
            self.steering_deadlines.answer(message)
            self.hold.note_steering(message)
            self.steering = self.unanswered = message

    def _take_frame(self, frame: Frame, now: float) -> None:
        # A vehicle's cameras number their frames alike, so a frame of one also shows that another has fallen silent.
        for deadlines in (self.steering_deadlines, *(feed.deadlines for feed in self.feeds.values())):
            deadlines.ask(frame, now)
        for (_, camera), silent in self.feeds.items():
            if camera in frame.left_out:
                silent.deadlines.give_up()
        self.dead_man = frame.dead_man
        for standing in frame.standing_alarms:
            if feed := self.feeds.get((standing.monitor, frame.camera)):
                self.machine.note_earlier_alarm(standing.since_s)
                feed.fired.update(standing.fired)

    def _take_verdict(self, verdict: MonitorVerdict) -> None:
        feed = self.feeds.get((verdict.monitor, verdict.camera))
        if feed is None or verdict.frame <= feed.latest.frame:
            return
        follows_gap = feed.take(verdict)
        if follows_gap or (verdict.alarm and decide(self.policy, verdict, feed.fired).action != Action.DRIVE):
            self.machine.note_trouble(verdict.time)  # also if a later verdict of this batch is clear
        latest = [each.latest for each in self.feeds.values()]
        self.hold.note_judged(min(each.frame for each in latest), all(each.state == "clear" for each in latest))

    def _decide(self, now: float) -> Decision:
        if self.steering_deadlines.overdue(now):
            return Decision(Action.STOP, "no steering")
        if any(feed.deadlines.overdue(now) for feed in self.feeds.values()):
            return Decision(Action.STOP, "no verdicts")
        if self.dead_man:  # the bridge's timeout can end just before this one, so a known cause is kept
            return Decision(Action.STOP, self.machine.cause if self.machine.mode == "stopped" else NO_COMMANDS)
        decisions = [decide(self.policy, feed.latest, feed.fired) for feed in self.feeds.values()]
        if self.steering.frame < 0:
            decisions.append(Decision(Action.DO_NOT_START))
        return combine(decisions)

    def _holds_steering(self) -> bool:
        states = {feed.latest.state for feed in self.feeds.values()}
        return "unavailable" in states or (states != {"clear"} and self.machine.is_coming_to_rest(self.latest.time))


class Supervisor(Node):
    """Supervises every vehicle on the bus, each by itself."""

    def __init__(
        self,
        settings: SupervisorSettings,
        intervals_s: Mapping[str, float],
        policy: Sequence[Rule] = POLICY,
        whole_ticks: bool = False,
    ) -> None:
        """Creates the supervisor.

        `intervals_s` names the monitors that it must hear from, each with the time between its verdicts, or 0. With
        `whole_ticks`, a tick's command waits for that tick's own verdicts, and does not rest on those of the last.
        """
        self.make_supervisor = partial(VehicleSupervisor, settings, policy, intervals_s, whole_ticks)
        self.vehicles: dict[str, VehicleSupervisor] = {}

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        for message in inbox:
            if message.vehicle not in self.vehicles and len(self.vehicles) < MOST_STREAMS:
                self.vehicles[message.vehicle] = self.make_supervisor()
        commands = (
            supervisor.step([message for message in inbox if message.vehicle == vehicle], now)
            for vehicle, supervisor in self.vehicles.items()
        )
        return [command for command in commands if command]
