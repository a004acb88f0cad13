"""The bridge as a node: it paces a simulator, publishes its frames and applies commands."""

import math
from collections.abc import Sequence

from drivewatch.messages import Command, Frame, Message
from drivewatch.node import Node, Unanswered
from drivewatch_sim.simulator import Control, NoFrame, Simulator

CATCH_UP_FRAMES = 2


class Bridge(Node):
    starting = True

    def __init__(self, simulator: Simulator, run_id: str, timeout_s: float, seconds: float = 0) -> None:
        self.simulator, self.run_id, self.seconds = simulator, run_id, seconds or math.inf
        self.control = Control(steering=0.0, speed_share=0.0)
        self.commands = Unanswered(timeout_s)
        self.due = self.next_tick = -math.inf
        self.braking_since: float | None = None

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        for command in inbox:
            if isinstance(command, Command) and self._is_current(command):
                self.commands.answer(command)
                self.control = Control(command.steering, command.speed_share)
        if self.commands.overdue(now):
            # The dead-man brake: it works even with the supervisor or the bus gone.
            self.control = Control(self.control.steering, speed_share=0.0)
        elif self.simulator.awaits_commands and self.commands.waiting:
            self.due = self.commands.due
            return []
        outbox = self._tick(now) if now >= self.next_tick else []
        self.due = self.next_tick
        return outbox

    def _is_current(self, command: Command) -> bool:
        run_id, frame = self.commands.answered
        return command.run_id == self.commands.run_id and (command.run_id != run_id or command.frame >= frame)

    def _tick(self, now: float) -> list[Message]:
        self.braking_since = None if self.control.speed_share else self.braking_since or now
        try:
            observation = self.simulator.tick(self.control)
        except NoFrame as absence:
            self.problem, self.next_tick = absence.why or self.simulator.problem, now + absence.retry_s
            return []
        if observation is None or observation.frame.time >= self.seconds:
            self.finished = True
            return []
        self.starting, self.problem, interval_s = False, self.simulator.problem, self.simulator.interval_s
        # After a stall, carry on from now: a burst of frames would only be skipped.
        self.next_tick = (self.next_tick if now - self.next_tick < CATCH_UP_FRAMES * interval_s else now) + interval_s
        observation.frame.source = self.simulator.name
        observation.frame.braking_since = self.braking_since if observation.frame.steerable else None
        outbox: list[Message] = list(observation.messages())
        for message in outbox:
            # A source that holds several runs keeps them apart.
            message.run_id = f"{self.run_id}/{message.run_id}" if message.run_id else self.run_id
        return outbox

    def published(self, message: Message) -> None:
        # A command's deadline runs from here: a slow tick is the simulator's time, not the supervisor's.
        if isinstance(message, Frame) and message.steerable:
            self.commands.ask(message, message.captured)

    def close(self) -> None:
        self.simulator.close()
