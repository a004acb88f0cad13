"""The safety supervisor as a node: it checks that verdicts and steering arrive, and applies the policy to them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from drivewatch.deadlines import DeadlineTracker
from drivewatch.manifest import DISAGREEMENT, LAG, REPEATED_IMAGE, STALE_IMAGE
from drivewatch.messages import NO_COMMANDS, Command, Frame, Message, MonitorVerdict, Release, Steering, SteeringVerdict
from drivewatch.node import Node, every_camera
from drivewatch.settings import SupervisorSettings
from drivewatch.streams import MOST_STREAMS
from drivewatch.topics import STEERING_MONITOR
from drivewatch_controller.policy import Action, Circumstances, Decision, combine, decide
from drivewatch_controller.state_machine import DrivingStateMachine
from drivewatch_controller.steering_hold import SteeringHold
from drivewatch_controller.verdict_feed import VerdictFeed


class Watched(NamedTuple):
    """How often a monitor gives verdicts, and on which cameras."""

    interval_s: float = 0.0
    judges: Callable[[str], bool] = every_camera


class VehicleSupervisor:
    """Supervises one run of one vehicle."""

    def __init__(self, settings: SupervisorSettings, monitors: Mapping[str, Watched], whole_ticks: bool) -> None:
        self.settings, self.monitors, self.whole_ticks = settings, monitors, whole_ticks
        self._begin_run(Message())

    def _begin_run(self, first: Message) -> None:
        self.latest = first
        self.feeds: dict[tuple[str, str], VerdictFeed] = {}
        """The feeds, by monitor and camera."""
        self.steering, self.steering_deadlines = Steering(steering=0.0), DeadlineTracker(self.settings.timeout_s)
        self.machine, self.hold = DrivingStateMachine(self.settings), SteeringHold()
        self.unanswered: Message | None = None
        """The frame whose command has not been sent yet."""
        self.dead_man, self.released_until = False, -math.inf
        if first.frame > 0:  # it has not seen the run from its start
            self.machine.note_trouble(first.time)

    @property
    def needed(self) -> list[VerdictFeed]:
        """Returns the feeds without which the car must stop. The steering monitor's is not among them."""
        return [feed for (monitor, _), feed in self.feeds.items() if monitor != STEERING_MONITOR]

    def step(self, inbox: Sequence[Message], now: float) -> Command | None:
        """Returns a command for each steering value and change of mode. To move, it waits for fresh verdicts."""
        for message in inbox:
            self._take(message, now)
        if self.whole_ticks and self._awaits_rest_of_tick(now):
            return None
        machine, feeds, time = self.machine, self.needed, self.latest.time
        previous_mode = machine.mode
        fresh = all(feed.is_fresh(time, now) for feed in feeds)
        judged_until = min((feed.latest.time for feed in feeds), default=time) if fresh else None
        machine.update(self._decide(now), time, judged_until)
        for feed in self.feeds.values() if machine.stop_began is None else ():
            if feed.latest.state == "clear" and machine.speed_share:
                feed.fired.clear()
        # Without steering to pass on, the stop is still repeated for every frame.
        no_steering = self.steering_deadlines.overdue(now) or self.dead_man
        if machine.mode != previous_mode or (no_steering and any(isinstance(message, Frame) for message in inbox)):
            self.unanswered = self.unanswered or self.latest
        if self.unanswered is None or (machine.speed_share and not fresh):
            return None
        origin, self.unanswered = self.unanswered.origin(), None
        steering = self._steering(now)
        return Command(
            **origin,
            steering=steering,
            requested_steering=self.steering.steering if self.steering.frame >= 0 else None,
            speed_share=machine.speed_share,
            mode=machine.mode,
            cause=machine.cause,
        )

    def _awaits_rest_of_tick(self, now: float) -> bool:
        """Says whether the latest tick still lacks its steering or a verdict that is not yet overdue."""
        trackers = [self.steering_deadlines, *(feed.deadlines for feed in self.feeds.values())]
        return not all(tracker.needs_no_answer(self.latest) or tracker.overdue(now) for tracker in trackers)

    def _take(self, message: Message, now: float) -> None:
        if isinstance(message, Release):
            self.released_until = self.latest.time + message.seconds
            for feed in self.feeds.values():
                feed.waived = {*feed.standing.reasons, *feed.fired} if feed.standing else set()
            return
        if message.run_id != self.latest.run_id or self.latest.frame < 0:
            if message.captured < self.latest.captured:
                return  # a straggler from the run before
            self._begin_run(message)
        if message.frame >= self.latest.frame:
            self.latest = message
        for camera in (message.camera, *(message.cameras if isinstance(message, Frame) else ())):
            for monitor, watched in self.monitors.items():
                if (
                    (monitor, camera) not in self.feeds
                    and watched.judges(camera)
                    and len(self.feeds) < 2 * MOST_STREAMS
                ):
                    self.feeds[monitor, camera] = VerdictFeed(monitor, self.settings.timeout_s, watched.interval_s)
        if isinstance(message, Frame) and message.steerable:
            self._take_frame(message, now)
        elif isinstance(message, MonitorVerdict):
            self._take_verdict(message, now)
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
                feed.resume(standing)

    def _take_verdict(self, verdict: MonitorVerdict, now: float) -> None:
        feed = self.feeds.get((verdict.monitor, verdict.camera))
        if feed is None or verdict.frame <= feed.latest.frame:
            return
        if feed.take(verdict) and verdict.monitor != STEERING_MONITOR:
            self.machine.note_trouble(verdict.time)
        if verdict.alarm:  # also if a later verdict of this batch is clear
            self.machine.note_trouble(verdict.time, self._decision_on(feed, now).action)
        if judge := self._steering_verdict(now):
            self.hold.note_judged(judge.frame, judge.vouches and not judge.severity and self.machine.stop_began is None)
        elif latest := [each.latest for each in self.needed]:
            self.hold.note_judged(min(each.frame for each in latest), all(each.state == "clear" for each in latest))

    def _steering_verdict(self, now: float) -> SteeringVerdict | None:
        """Returns the steering monitor's verdict, if it is fresh and that monitor can judge the steering at all."""
        for feed in self.feeds.values():
            verdict = feed.latest
            if isinstance(verdict, SteeringVerdict) and feed.is_fresh(self.latest.time, now):
                return verdict if DISAGREEMENT in verdict.channels else None
        return None

    def _decide(self, now: float) -> Decision:
        if self.steering_deadlines.overdue(now):
            return Decision(Action.STOP, "no steering")
        if any(feed.deadlines.overdue(now) for feed in self.needed):
            return Decision(Action.STOP, "no verdicts")
        if self.dead_man:  # the bridge's timeout can end just before this one, so a known cause is kept
            return Decision(Action.STOP, self.machine.cause if self.machine.mode == "stopped" else NO_COMMANDS)
        decisions = [self._decision_on(feed, now) for feed in self.feeds.values()]
        if self.steering.frame < 0:
            decisions.append(Decision(Action.DO_NOT_START))
        return combine(decisions)

    def _decision_on(self, feed: VerdictFeed, now: float) -> Decision:
        monitor, judge = feed.latest.monitor, self._steering_verdict(now)
        assessment = feed.standing if monitor == STEERING_MONITOR else feed.latest
        if assessment is None:
            return Decision(Action.DRIVE)
        # In its alarm, the steering monitor's own row of the policy says what to do.
        sees_lane = judge is not None and (judge.vouches or judge.second_opinion is not None)
        vouched = sees_lane and self.settings.stop_after_s is None
        waived = feed.waived if self.latest.time < self.released_until else frozenset()
        decision = decide(self.settings.policy[monitor], assessment, Circumstances(feed.fired, vouched, waived))
        return decision if sees_lane or monitor != STEERING_MONITOR else replace(decision, may_creep=False)

    def _steering(self, now: float) -> float:
        """Returns the controller's steering, or in a stop the second opinion's, or else the steering from before."""
        states, judge = {feed.latest.state for feed in self.needed}, self._steering_verdict(now)
        if "unavailable" in states:
            return self.hold.steering()
        at_risk = any(feed.standing for (monitor, _), feed in self.feeds.items() if monitor == STEERING_MONITOR)
        coming_to_rest = self.machine.is_coming_to_rest(self.latest.time)
        creeps_at_risk = at_risk and self.machine.mode == "creeping"
        if not (creeps_at_risk or (coming_to_rest and (judge or at_risk or states - {"clear"}))):
            return self.steering.steering
        fired = {channel for feed in self.feeds.values() for channel in feed.fired}
        outdated_image = coming_to_rest and not fired.isdisjoint({REPEATED_IMAGE, STALE_IMAGE, LAG})
        if judge and judge.second_opinion is not None and not outdated_image:
            return judge.second_opinion
        return self.hold.steering()


class Supervisor(Node):
    """Supervises every vehicle on the bus, each by itself."""

    def __init__(
        self, settings: SupervisorSettings, monitors: Mapping[str, Watched], whole_ticks: bool = False
    ) -> None:
        """Creates the supervisor of these monitors, each of which has a row in the policy.

        With `whole_ticks`, a tick's command waits for that tick's own verdicts, and does not rest on those of the last.
        """
        self.make_supervisor = partial(VehicleSupervisor, settings, monitors, whole_ticks)
        self.vehicles: dict[str, VehicleSupervisor] = {}

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        for message in inbox:
            if (
                message.vehicle not in self.vehicles
                and not isinstance(message, Release)
                and len(self.vehicles) < MOST_STREAMS
            ):
                self.vehicles[message.vehicle] = self.make_supervisor()
        commands = (
            supervisor.step([message for message in inbox if message.vehicle == vehicle], now)
            for vehicle, supervisor in self.vehicles.items()
        )
        return [command for command in commands if command]
