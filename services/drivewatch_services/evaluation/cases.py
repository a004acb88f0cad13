"""Running one labelled drive or scenario past the monitor."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel

from drivewatch.bundle import Bundle, load_bundle
from drivewatch.drives import open_drive
from drivewatch.errors import UserError
from drivewatch.manifest import FROZEN, UNKNOWN
from drivewatch.messages import Frame, Truth, Verdict
from drivewatch.settings import Settings
from drivewatch_services.evaluation.scoring import Case, score_case
from drivewatch_services.offline.lockstep import TimedMonitor, drive
from drivewatch_services.reports.account import Account, Accountant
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


Judged = Iterator[tuple[Frame, Verdict, list[str]]]


@dataclass(frozen=True)
class Result:
    case: Case
    account: Account
    keeping: LaneKeeping | None = None


def score(name: str, bundle: Bundle, judged: Judged, illustrated: bool) -> Result:
    accountant = Accountant(name, bundle, illustrated)

    def labelled() -> Iterator[tuple[list[str], Verdict]]:
        for frame, verdict, shift in judged:
            accountant.note(frame, verdict, shift)
            yield shift, verdict

    return Result(score_case(name, labelled()), accountant.account)


def drive_case(settings: Settings, path: Path, name: str, fps: float, nominal: bool, illustrated: bool) -> Result:
    opened = open_drive(path, fps)
    judge = TimedMonitor(bundle := bundle_for(opened, settings))

    def judged() -> Judged:
        for sample in opened.samples():
            if sample.shift is None and not nominal:
                raise UserError(
                    f"{name}, frame {sample.frame.frame} has no label; put a .csv with the columns frame and shift "
                    "beside it, or pass --nominal to take unlabelled frames as nominal"
                )
            frame = judge.frame_of(sample)
            yield frame, judge(frame), sample.shift or []

    result = score(name, bundle, judged(), illustrated)
    labels = {label for shift in result.case.shifts for label in shift.expected}
    unknown = sorted(labels - bundle.manifest.scene.factors - {FROZEN, UNKNOWN})
    result.case.notes = [
        *opened.notes,
        *(f"the bundle has no reason '{label}', so it cannot name it" for label in unknown),
    ]
    return result


def scenario_case(settings: Settings, name: str, scenario: Scenario, illustrated: bool) -> Result:
    """The autopilot steers, so that a shift which blinds DAVE-II does not also take the car off the road."""
    judge = TimedMonitor(bundle := load_bundle(settings.bundle_path))
    seen = autopilot_drive(EmbeddedWorld(scenario, settings.camera))
    judged = ((each.frame, judge(each.frame), each.truth.shift or []) for each in seen if each.truth)
    return score(name, bundle, judged, illustrated)


def nominal_case(settings: Settings, scenario: Scenario, illustrated: bool) -> Result:
    """DAVE-II steers, if the bundle has it: false alarms are to be counted on the driving that users will see."""
    bundle, name = load_bundle(settings.bundle_path), f"nominal, layout {scenario.layout}"
    if bundle.manifest.controller is None:
        return scenario_case(settings, name, scenario, illustrated)
    keeping = LaneKeeping()

    def judged() -> Judged:
        before: Truth | None = None
        for frame, truth, verdict, _ in drive(EmbeddedWorld(scenario, settings.camera), bundle, supervision=None):
            keeping.minutes, keeping.kilometres = (truth.frame + 1) / settings.camera.fps / 60, truth.distance_m / 1000
            keeping.departures += before is not None and before.in_lane and not truth.in_lane
            keeping.largest_offset_m = max(keeping.largest_offset_m, abs(truth.lane_offset_m))
            before = truth
            yield frame, verdict, truth.shift or []

    return replace(score(name, bundle, judged(), illustrated), keeping=keeping)
