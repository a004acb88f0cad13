"""The bridge as a node: it paces a simulator, publishes its frames and applies commands."""

import math
from collections.abc import Sequence

from drivewatch.messages import Command, Message
from drivewatch.node import Node, Unanswered
from drivewatch_sim.simulator import Control, Simulator

CATCH_UP_FRAMES = 2


class Bridge(Node):
    def __init__(self, simulator: Simulator, run_id: str, timeout_s: float, seconds: float = 0) -> None:
        self.simulator, self.run_id, self.seconds = simulator, run_id, seconds or math.inf
        self.control = Control(steering=0.0, speed_share=0.0)
        self.commands = Unanswered(timeout_s)
        self.due = -math.inf

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        for command in inbox:
            if isinstance(command, Command) and command.run_id == self.commands.run_id:
                self.commands.answer(command)
                self.control = Control(command.steering, command.speed_share)
        if self.commands.overdue(now):
            # The dead-man brake: it works even with the supervisor or the bus gone.
            self.control = Control(self.control.steering, speed_share=0.0)
        if now < self.due:
            return []
        observation = self.simulator.tick(self.control)
        if observation is None or observation.frame.time >= self.seconds:
            self.finished = True
            return []
        interval_s = self.simulator.interval_s
        # After a stall, carry on from now: a burst of frames would only be skipped.
        self.due = (self.due if now - self.due < CATCH_UP_FRAMES * interval_s else now) + interval_s
        outbox: list[Message] = list(observation.messages())
        for message in outbox:
            # A recording that holds several runs keeps them apart when it is replayed.
            message.run_id = f"{self.run_id}/{message.run_id}" if message.run_id else self.run_id
            message.captured = now
        self.commands.ask(observation.frame, now)
        return outbox
