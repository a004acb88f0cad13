"""CARLA as a simulator that outlasts its server: it waits, chooses a mode, and begins again after any loss."""

import logging
from collections.abc import Callable

import carla

from drivewatch.settings import Settings
from drivewatch_sim.carla.attached import Attached
from drivewatch_sim.carla.owner import OriginalState, Owner
from drivewatch_sim.carla.routes import Leg
from drivewatch_sim.carla.server import Server
from drivewatch_sim.carla.session import Session
from drivewatch_sim.carla.steering import FULL_LOCK_RAD
from drivewatch_sim.scenario import Scenario
from drivewatch_sim.simulator import Control, NoFrame, Observation, Simulator

log = logging.getLogger(__name__)


def source_name(settings: Settings, map_name: str) -> str:
    """Returns the source's name, which holds all that a bundle's images depend on apart from the camera's size."""
    ours = settings.carla
    return f"carla {map_name} fov={ours.fov:g} camera={ours.camera_forward_m:g},{ours.camera_up_m:g}"


class CarlaSource(Simulator):
    """Takes frames from CARLA, and opens a new session whenever the last one is lost."""

    full_lock_rad = FULL_LOCK_RAD

    def __init__(
        self,
        settings: Settings,
        scenario: Scenario,
        boxes: bool = False,
        vet: Callable[[str], str] | None = None,
    ) -> None:
        """Creates the source, which connects at its first tick.

        `vet` is given the source's name at each connection, and says what is wrong with using it, if anything.
        """
        self.settings, self.scenario, self.labels_boxes, self.vet = settings, scenario, boxes, vet
        self.session: Session | None = None
        self.original: OriginalState | None = None
        self.leg: Leg | None = None
        self.fps = settings.camera.fps
        self.mode_chosen = ""
        """Which mode it chose at the latest connection, and why."""
        self.name, self.interval_s, self.sessions, self.last_logged = "carla", 0.0, 0, ""

    def begin(self, scenario: Scenario, leg: Leg | None = None, fps: float | None = None) -> None:
        """Starts a new scenario at the next tick: along a leg, and at a frame rate of its own, if these are given."""
        self.scenario, self.leg, self.fps = scenario, leg, fps or self.settings.camera.fps
        if self.session:
            self.session.scenario = None

    def tick(self, control: Control) -> Observation | None:
        try:
            session = self.session or self._connect()
            if session.scenario is None:
                session.begin(self.scenario, self.leg, self.fps)
                control = Control(0.0, 0.0)  # the last command was for another drive
            observation = session.tick(control)
        except NoFrame as no_frame:
            if no_frame.why not in ("", self.last_logged):
                self.last_logged = no_frame.why
                log.info("CARLA: %s", no_frame.why)
            raise
        except RuntimeError as error:
            why = "the server stopped answering" if "time-out" in str(error) else str(error)
            log.warning("CARLA: %s; starting over", why)
            self.close()
            raise NoFrame(why) from error
        self.last_logged = ""
        for message in observation.messages() if observation else ():
            message.run_id = str(self.sessions)
        return observation

    def _connect(self) -> Session:
        server = Server.open(self.settings.carla)
        mode, reason, leftovers = server.choose_mode(self.settings.carla)
        self.name = source_name(self.settings, server.map_name)
        self.problem = self.vet(self.name) if self.vet else ""
        self.mode_chosen = f"{mode} mode on {server.map_name}" + (f", since {reason}" if reason else "")
        log.info("CARLA: %s", f"{self.mode_chosen}. But {self.problem}" if self.problem else self.mode_chosen)
        if mode == "owner":
            self.session = Owner(server, self.settings, self.labels_boxes, self._original_state(server, leftovers))
        else:
            self.session = Attached(server, self.settings, self.labels_boxes)
        self.awaits_commands = mode == "owner"
        self.interval_s = 1 / self.settings.camera.fps if self.awaits_commands else 0.0
        self.sessions += 1
        return self.session

    def _original_state(self, server: Server, leftovers: list[carla.Actor]) -> OriginalState:
        """Returns the server state to restore on closing, and destroys the leftover actors.

        After a stall, the state from before it is remembered. After a killed bridge that state is lost, and the
        server's own default stands in.
        """
        if self.original is None or self.original.world_id != server.world.id:
            settings = server.world.get_settings()
            if leftovers:
                settings.synchronous_mode, settings.fixed_delta_seconds = False, None
            self.original = OriginalState(server.world.id, settings, server.world.get_weather())
        server.destroy(leftovers)
        return self.original

    def close(self) -> None:
        session, self.session = self.session, None
        if session and session.close():
            self.original = None
