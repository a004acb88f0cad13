"""The bridge as a node: it paces a simulator, publishes its frames and applies commands."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from drivewatch.deadlines import DeadlineTracker
from drivewatch.messages import NO_COMMANDS, Command, Frame, Message, MonitorVerdict
from drivewatch.node import Node
from drivewatch.streams import MOST_STREAMS
from drivewatch_sim.simulator import Control, NoFrame, Simulator
from drivewatch_sim.standing_alarms import StandingAlarms

CATCH_UP_FRAMES = 2


class Bridge(Node):
    """Ticks a simulator at its frame rate, applies the supervisor's commands, and brakes if none arrive."""

    starting = True

    def __init__(self, simulator: Simulator, run_id: str, timeout_s: float, seconds: float = 0) -> None:
        self.simulator, self.run_id, self.seconds = simulator, run_id, seconds or math.inf
        self.control = Control(steering=0.0, speed_share=0.0)
        self.commands = DeadlineTracker(timeout_s)
        self.due = self.next_tick = -math.inf
        self.braking_since: float | None = None
        self.requested_steering: float | None = None
        self.dead_man = False
        """It brakes for want of commands, and goes on until a command to stop shows that the supervisor knows."""
        self.standing: dict[str, StandingAlarms] = {}
        """The standing alarms of the latest runs."""

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        for message in inbox:
            if isinstance(message, Command) and not message.dead_man and message.run_id == self.commands.run_id:
                self._apply_command(message)
            elif isinstance(message, MonitorVerdict) and message.run_id in self.standing:
                self.standing[message.run_id].note(message)
        if self.commands.overdue(now):
            # The dead-man brake: it works even with the supervisor or the bus gone.
            self.control, self.dead_man = Control(self.control.steering, speed_share=0.0), True
        elif self.simulator.awaits_commands and self.commands.waiting:
            self.due = self.commands.due
            return []
        outbox = self._tick(now) if now >= self.next_tick else []
        self.due = self.next_tick
        return outbox

    def _apply_command(self, command: Command) -> None:
        """Applies a command.

        A command to stop always counts. One to drive counts unless it is about an older frame than the last command.
        """
        run_id, frame = self.commands.answered
        current = command.run_id != run_id or command.frame >= frame
        if current:
            self.commands.answer(command)
            self.requested_steering = command.requested_steering
        if not command.speed_share:
            self.control, self.dead_man = Control(command.steering, 0.0), False
        elif current:
            self.control = Control(command.steering, 0.0 if self.dead_man else command.speed_share)

    def _tick(self, now: float) -> list[Message]:
        self.braking_since = None if self.control.speed_share else self.braking_since or now
        try:
            observation = self.simulator.tick(self.control)
        except NoFrame as no_frame:
            self.problem, self.next_tick = no_frame.why or self.simulator.problem, now + no_frame.retry_s
            return []
        if observation is None or observation.frame.time >= self.seconds:
            self.finished = True
            return []
        self.starting, self.problem, interval_s = False, self.simulator.problem, self.simulator.interval_s
        # After a stall, carry on from now: a burst of frames would only be skipped.
        self.next_tick = (self.next_tick if now - self.next_tick < CATCH_UP_FRAMES * interval_s else now) + interval_s
        outbox: list[Message] = list(observation.messages())
        for message in outbox:
            # A source that holds several runs keeps them apart.
            message.run_id = f"{self.run_id}/{message.run_id}" if message.run_id else self.run_id
            if isinstance(message, Frame):
                self._complete(message)
        frame = observation.frame
        if frame.dead_man:
            stop = Command(steering=self.control.steering or 0.0, speed_share=0.0, mode="stopped", cause=NO_COMMANDS)
            outbox.append(stop.model_copy(update=frame.origin() | {"dead_man": True}))
        return outbox

    def _complete(self, frame: Frame) -> None:
        """Adds to a frame what only the bridge knows."""
        if frame.run_id not in self.standing:
            self.standing[frame.run_id] = StandingAlarms()
            if len(self.standing) > MOST_STREAMS:
                del self.standing[next(iter(self.standing))]
        frame.source, frame.standing_alarms = self.simulator.name, self.standing[frame.run_id].of(frame.camera)
        if frame.steerable:
            frame.requested_steering = self.requested_steering
        frame.braking_since = self.braking_since if frame.steerable else None
        frame.dead_man = self.dead_man and frame.steerable

    def published(self, message: Message) -> None:
        # A command's deadline runs from here: a slow tick is the simulator's time, not the supervisor's.
        if isinstance(message, Frame) and message.steerable:
            self.commands.ask(message, message.captured)

    def close(self) -> None:
        self.simulator.close()


class BridgeGroup(Node):
    """Runs a bridge for each of several vehicles. Each takes only what is about its own runs."""

    def __init__(self, bridges: Mapping[str, Bridge]) -> None:
        self.bridges = bridges

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        running = {vehicle: bridge for vehicle, bridge in self.bridges.items() if not bridge.finished}
        outbox = [message for bridge in running.values() for message in bridge.step(inbox, now)]
        self.due = min((bridge.due for bridge in running.values()), default=now)
        self.finished = all(bridge.finished for bridge in running.values())
        self.starting = any(bridge.starting for bridge in running.values())
        self.problem = "; ".join(
            f"{vehicle}: {bridge.problem}" for vehicle, bridge in running.items() if bridge.problem
        )
        return outbox

    def published(self, message: Message) -> None:
        if message.vehicle in self.bridges:
            self.bridges[message.vehicle].published(message)

    def close(self) -> None:
        with ExitStack() as stack:
            for bridge in self.bridges.values():
                stack.callback(bridge.close)
