"""The drives that are to be recorded."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from drivewatch.settings import Settings
from drivewatch_sim.scenario import Scenario, nominal_scenario

if TYPE_CHECKING:
    from drivewatch_sim.carla.routes import Leg

USUAL_MPS = 6.0
"""In a town, with its bends and lights."""


@dataclass(frozen=True)
class PlannedDrive:
    """One drive to record. In CARLA's owner mode it follows a leg, and its scenario's length is only a limit."""

    path: Path
    scenario: Scenario
    leg: "Leg | None"
    fps: float

    @property
    def expected_frames(self) -> float:
        return self.fps * (self.leg.metres / USUAL_MPS if self.leg else self.scenario.seconds or 0.0)


def timed_drives(settings: Settings, out: Path) -> list[PlannedDrive]:
    """Returns `collect.drives` nominal drives of `collect.seconds` each."""
    scenarios = [nominal_scenario(settings.collect, number) for number in range(settings.collect.drives)]
    return [PlannedDrive(out / f"drive-{each.seed:04}.mcap", each, None, settings.camera.fps) for each in scenarios]
