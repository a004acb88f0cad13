"""The live system's nodes, called in turn in one process. Nothing is skipped, and the clock is the simulation's."""

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from drivewatch.bundle import Bundle
from drivewatch.drives import Sample
from drivewatch.errors import UserError
from drivewatch.messages import Command, Frame, Message, Truth, Verdict
from drivewatch.node import Sender
from drivewatch.settings import SupervisorSettings
from drivewatch_controller.steering import SteeringController
from drivewatch_controller.supervisor import Supervisor
from drivewatch_monitor.scene.monitor import SceneMonitor
from drivewatch_sim.simulator import Control, Simulator

V = TypeVar("V", bound=Message | None)


def signed(sender: Sender, judge: Callable[[Frame], V], frame: Frame) -> V:
    """The verdict, if there is one, signed as the runner would sign it."""
    began = time.perf_counter()
    if isinstance(verdict := judge(frame), Message):
        sender.sign(verdict, (time.perf_counter() - began) * 1000)
    return verdict


class TimedMonitor:
    def __init__(self, bundle: Bundle) -> None:
        self.monitor, self.sender = SceneMonitor(bundle), Sender("scene-monitor/replay")

    def __call__(self, frame: Frame) -> Verdict:
        return signed(self.sender, self.monitor.verdict, frame)

    def frame_of(self, sample: Sample) -> Frame:
        """The sample's frame, with no more pixels than this monitor needs."""
        return sample.frame_for(self.monitor.encoder.canvas)


def drive(
    simulator: Simulator, bundle: Bundle, supervision: SupervisorSettings | None
) -> Iterator[tuple[Frame, Truth, Verdict, Command]]:
    """DAVE-II in closed loop. Without `supervision` the monitor only watches, and the car holds its speed."""
    monitor, controller = TimedMonitor(bundle), SteeringController(bundle)
    supervisor = Supervisor(supervision) if supervision else None
    control = Control(0.0, 0.0)
    while observation := simulator.tick(control):
        frame, now = observation.frame, observation.frame.time
        frame.captured = now
        verdict, steerings = monitor(frame), controller.step([frame], now)
        if not steerings:
            raise UserError(controller.problem)
        if supervisor:
            (command,) = supervisor.step([frame, verdict, *steerings], now)
        else:
            command = Command(**steerings[0].model_dump(), speed_share=1.0, mode="driving")
        assert observation.truth and isinstance(command, Command)
        control = Control(command.steering, command.speed_share)
        yield frame, observation.truth, verdict, command
