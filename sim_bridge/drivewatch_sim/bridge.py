"""The bridge as a node: it paces a simulator, publishes its frames and applies commands."""

import math
from collections.abc import Sequence

from drivewatch.deadlines import DeadlineTracker
from drivewatch.messages import NO_COMMANDS, Command, Frame, Message, MonitorVerdict, StandingAlarm
from drivewatch.node import Node
from drivewatch_sim.simulator import Control, NoFrame, Simulator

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
        self.dead_man = False
        """It brakes for want of commands, and goes on until a command to stop shows that the supervisor knows."""
        self.latest_run = ""
        self.standing_alarms: dict[tuple[str, str], StandingAlarm] = {}
        """The standing alarms of the latest run, by camera and monitor."""

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        for message in inbox:
            if isinstance(message, Command) and not message.dead_man and message.run_id == self.commands.run_id:
                self._apply_command(message)
            elif isinstance(message, MonitorVerdict) and message.run_id == self.latest_run:
                self._track_alarm(message)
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
        if not command.speed_share:
            self.control, self.dead_man = Control(command.steering, 0.0), False
        elif current:
            self.control = Control(command.steering, 0.0 if self.dead_man else command.speed_share)

    def _track_alarm(self, verdict: MonitorVerdict) -> None:
        key = (verdict.camera, verdict.monitor)
        if verdict.alarm:
            since_s = self.standing_alarms[key].since_s if key in self.standing_alarms else verdict.time
            self.standing_alarms[key] = StandingAlarm(
                monitor=verdict.monitor, since_s=since_s, reasons=verdict.reasons, fired=verdict.fired
            )
        elif verdict.state == "clear":
            self.standing_alarms.pop(key, None)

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
        frame = observation.frame
        if frame.run_id != self.latest_run:
            self.latest_run, self.standing_alarms = frame.run_id, {}
        frame.source = self.simulator.name
        frame.standing_alarms = [alarm for (camera, _), alarm in self.standing_alarms.items() if camera == frame.camera]
        frame.braking_since = self.braking_since if frame.steerable else None
        frame.dead_man = self.dead_man and frame.steerable
        if frame.dead_man:
            stop = Command(steering=self.control.steering or 0.0, speed_share=0.0, mode="stopped", cause=NO_COMMANDS)
            outbox.append(stop.model_copy(update=frame.origin() | {"captured": now, "dead_man": True}))
        return outbox

    def published(self, message: Message) -> None:
        # A command's deadline runs from here: a slow tick is the simulator's time, not the supervisor's.
        if isinstance(message, Frame) and message.steerable:
            self.commands.ask(message, message.captured)

    def close(self) -> None:
        self.simulator.close()
