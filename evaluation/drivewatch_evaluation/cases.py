"""Running one labelled drive or scenario past the scene monitor."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from drivewatch.bundle import load_bundle
from drivewatch.drives import Drive, Sample, open_drives
from drivewatch.errors import UserError
from drivewatch.manifest import FROZEN, UNKNOWN
from drivewatch.messages import MonitorVerdict
from drivewatch.settings import Settings
from drivewatch.topics import SCENE_MONITOR
from drivewatch_evaluation.lane_keeping import LaneKeeping
from drivewatch_evaluation.reports.builder import ReportBuilder
from drivewatch_evaluation.reports.drive_report import DriveReport
from drivewatch_evaluation.safety.plan import NOMINAL, Planned
from drivewatch_evaluation.safety.trials import Outcome, Trial, finish_trial
from drivewatch_evaluation.scoring import Case, score_case
from drivewatch_pipeline.lockstep import LockStep, drive, monitor_specs
from drivewatch_pipeline.sources import bundle_for, first_sample
from drivewatch_sim.autopilot import autopilot_drive
from drivewatch_sim.scenario import Scenario

Judged = Iterator[tuple[Sample, MonitorVerdict]]


@dataclass(frozen=True)
class Result:
    """The counts and the report of one case."""

    case: Case
    report: DriveReport
    lane_keeping: LaneKeeping | None = None
    trial: Trial | None = None


def _judge(settings: Settings, samples: Iterable[Sample]) -> Judged:
    runner = LockStep(monitor_specs(settings, [SCENE_MONITOR]))
    return ((sample, verdict) for sample in samples for verdict in runner.verdicts(sample))


def _score(builder: ReportBuilder, judged: Judged) -> Result:
    def labelled() -> Iterator[tuple[list[str], MonitorVerdict]]:
        for sample, verdict in judged:
            builder.note(sample, verdict)
            yield sample.shift or [], verdict

    return Result(score_case(builder.report.name, labelled()), builder.report)


def drive_cases(settings: Settings, path: Path, name: str, nominal: bool, illustrated: bool) -> list[Result]:
    """Scores each vehicle of a drive against its labels. With `nominal`, a frame without a label counts as nominal."""
    drives = open_drives([path], settings.camera.fps, settings.source.camera)
    if len(drives) == 1:
        return [_drive_case(settings, drives[0], name, nominal, illustrated)]
    names = [f"{name} ({first_sample(each).header.vehicle})" for each in drives]
    return [_drive_case(settings, *each, nominal, illustrated) for each in zip(drives, names, strict=True)]


def _drive_case(settings: Settings, opened: Drive, name: str, nominal: bool, illustrated: bool) -> Result:
    first = first_sample(opened)
    bundle = bundle_for(opened, settings, first)
    builder = ReportBuilder(name, bundle, settings.bundle_path, illustrated)
    builder.read_from(opened, name, first.header.stream, settings.source.camera, settings.camera.fps)

    def samples() -> Iterator[Sample]:
        for sample in opened.samples():
            if sample.shift is None and not nominal:
                raise UserError(
                    f"{name}, frame {sample.header.frame} has no label; put a .csv with the columns frame and shift "
                    "beside it, or pass --nominal to take unlabelled frames as nominal"
                )
            yield sample

    result = _score(builder, _judge(settings, samples()))
    result.report.notes = opened.notes
    labels = {label for shift in result.case.shifts for label in shift.expected}
    unknown = sorted(labels - bundle.manifest.scene.factors - {FROZEN, UNKNOWN})
    result.case.notes = (
        opened.remarks
        + opened.notes
        + [f"the bundle has no reason '{label}', so it cannot name it" for label in unknown]
    )
    return result


def scenario_case(settings: Settings, name: str, scenario: Scenario, illustrated: bool) -> Result:
    """Scores a scenario. The autopilot steers, so that the car keeps to the road even if DAVE-II is blinded."""
    from drivewatch_sim.embedded.world import EmbeddedWorld  # highway-env takes a second to import

    observations = autopilot_drive(EmbeddedWorld(scenario, settings.camera))
    samples = (Sample(each.frame, shift=each.truth.shift) for each in observations if each.truth)
    builder = ReportBuilder(name, load_bundle(settings.bundle_path), settings.bundle_path, illustrated)
    return _score(builder, _judge(settings, samples))


def nominal_case(settings: Settings, scenario: Scenario, as_trial: bool, illustrated: bool) -> Result:
    """Scores a nominal drive. A steering network steers if there is one, as in a live run.

    With `as_trial`, the drive also counts as a nominal scenario of the safety trial.
    """
    bundle, name = load_bundle(settings.bundle_path), f"nominal, layout {scenario.layout}"
    if bundle.controller is None and not settings.controller.is_users:
        return scenario_case(settings, name, scenario, illustrated)
    keeping, off = LaneKeeping(), Outcome()

    def judged() -> Judged:
        for tick in off.follow(drive(scenario, settings, supervised=False), settings.camera.fps):
            keeping.note(tick.truth, settings.camera.fps)
            yield Sample(tick.frame, shift=tick.truth.shift), tick.verdict

    builder = ReportBuilder(name, bundle, settings.bundle_path, illustrated)
    result = replace(_score(builder, judged()), lane_keeping=keeping)
    return replace(result, trial=finish_trial(settings, Planned(NOMINAL, scenario), off)) if as_trial else result
