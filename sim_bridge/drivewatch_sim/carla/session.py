"""What owner mode and attach mode have in common."""

from abc import ABC, abstractmethod
from contextlib import suppress

import carla

from drivewatch.settings import Settings
from drivewatch_sim.carla.routes import Leg
from drivewatch_sim.carla.sensors import Rig
from drivewatch_sim.carla.server import GREETING_S, Server
from drivewatch_sim.scenario import Scenario
from drivewatch_sim.simulator import Control, Observation


class Session(ABC):
    """One connection. It raises RuntimeError when it cannot go on, and is then closed and replaced."""

    def __init__(self, server: Server, settings: Settings, boxes: bool) -> None:
        self.server, self.world, self.settings, self.labels_boxes = server, server.world, settings, boxes
        self.rig: Rig | None = None
        self.scenario: Scenario | None = None
        self.leg: Leg | None = None
        self.fps, self.frames = settings.camera.fps, 0
        self.time = self.distance_m = 0.0

    def begin(self, scenario: Scenario, leg: Leg | None, fps: float) -> None:
        """Starts a drive, from frame 0. In owner mode, a leg says where it begins and after how many metres it ends."""
        self.leg, self.fps = leg, fps
        self.scenario, self.frames, self.time, self.distance_m = scenario, 0, 0.0, 0.0

    @abstractmethod
    def tick(self, control: Control) -> Observation | None:
        """Advances to the next frame, as `Simulator.tick` does."""

    def _vehicles(self) -> list[carla.Actor]:
        return []

    def _restore(self) -> None:  # noqa: B027
        """Undoes the session's changes to the server, other than its actors."""

    def close(self) -> bool:
        """Removes the session's actors and restores the server. Returns whether the server was still there.

        On a dead server every call would cost a timeout, so it gives up at the first that fails.
        """
        if self.rig:
            self.rig.stop()
        self.server.client.set_timeout(GREETING_S)
        with suppress(RuntimeError):
            if not self.server.reloaded():
                self.server.destroy([*(self.rig.sensors if self.rig else []), *self._vehicles()])
                self._restore()
            return True
        return False
