"""Running one labelled drive or scenario past the monitor."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from drivewatch.bundle import Bundle, load_bundle
from drivewatch.drives import open_drive
from drivewatch.errors import UserError
from drivewatch.messages import Truth, Verdict
from drivewatch.settings import Settings
from drivewatch_services.evaluation.scoring import Case, score_case
from drivewatch_services.offline.lockstep import TimedMonitor, drive
from drivewatch_services.sources import bundle_for
from drivewatch_sim.autopilot import autopilot_drive
from drivewatch_sim.embedded.world import EmbeddedWorld
from drivewatch_sim.scenario import Scenario


class LaneKeeping(BaseModel):
    """How DAVE-II drove, unsupervised."""

    minutes: float = 0.0
    kilometres: float = 0.0
    departures: int = 0
    largest_offset_m: float = 0.0


def drive_case(settings: Settings, path: Path, fps: float, nominal: bool) -> Case:
    opened = open_drive(path, fps)
    judge = TimedMonitor(bundle_for(opened, settings))

    def labelled() -> Iterator[tuple[list[str], Verdict]]:
        for sample in opened.samples():
            if sample.shift is None and not nominal:
                raise UserError(
                    f"{path}, frame {sample.frame.frame} has no label; put a .csv with the columns frame and shift "
                    "beside it, or pass --nominal to take unlabelled frames as nominal"
                )
            yield sample.shift or [], judge(sample.frame)

    case = score_case(str(path), labelled())
    case.notes = opened.notes
    return case


def watch_autopilot(settings: Settings, bundle: Bundle, scenario: Scenario) -> Iterator[tuple[list[str], Verdict]]:
    """The autopilot steers, so that a shift which blinds DAVE-II does not also take the car off the road."""
    judge = TimedMonitor(bundle)
    for observation in autopilot_drive(EmbeddedWorld(scenario, settings.camera)):
        assert observation.truth
        yield observation.truth.shift, judge(observation.frame)


def scenario_case(settings: Settings, name: str, scenario: Scenario) -> Case:
    return score_case(name, watch_autopilot(settings, load_bundle(settings.bundle_path), scenario))


def nominal_case(settings: Settings, scenario: Scenario) -> tuple[Case, LaneKeeping | None]:
    """DAVE-II steers, if the bundle has it: false alarms are to be counted on the driving that users will see."""
    bundle, name = load_bundle(settings.bundle_path), f"nominal, layout {scenario.layout}"
    if bundle.manifest.controller is None:
        return scenario_case(settings, name, scenario), None
    keeping = LaneKeeping()

    def labelled() -> Iterator[tuple[list[str], Verdict]]:
        before: Truth | None = None
        for truth, verdict, _ in drive(EmbeddedWorld(scenario, settings.camera), bundle, supervision=None):
            keeping.minutes, keeping.kilometres = (truth.frame + 1) / settings.camera.fps / 60, truth.distance_m / 1000
            keeping.departures += before is not None and before.in_lane and not truth.in_lane
            keeping.largest_offset_m = max(keeping.largest_offset_m, abs(truth.lane_offset_m))
            before = truth
            yield truth.shift, verdict

    return score_case(name, labelled()), keeping
