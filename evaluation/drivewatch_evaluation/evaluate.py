"""Evaluating a bundle: its alarms on labelled drives and scenarios, and whether they keep the car in its lane."""

import logging
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from drivewatch.bundle import Bundle, load_bundle
from drivewatch.drives import DEFAULT_FPS, check_fps
from drivewatch.drives.paths import passed_over
from drivewatch.drives.rigs import choose_drives
from drivewatch.errors import UserError
from drivewatch.object_bundle import has_objects
from drivewatch.progress import ProgressBar, no_progress
from drivewatch.settings import MOST_COLLECTED_HOURS, Settings, given_settings
from drivewatch.topics import OBJECT_MONITOR
from drivewatch_controller.steering import require_controller
from drivewatch_evaluation import scoring
from drivewatch_evaluation.cases import Result, drive_cases, nominal_case, scenario_case
from drivewatch_evaluation.findings import findings_of
from drivewatch_evaluation.gates import check_gates, failed_gates
from drivewatch_evaluation.lane_keeping import LaneKeeping
from drivewatch_evaluation.objects.alarms import ObjectAlarms, object_case
from drivewatch_evaluation.replay import check_outputs
from drivewatch_evaluation.reports.builder import as_typed
from drivewatch_evaluation.reports.triage import RankedDrive, worst_first
from drivewatch_evaluation.results import Evaluation
from drivewatch_evaluation.safety import totals
from drivewatch_evaluation.safety.plan import Planned, plan
from drivewatch_evaluation.safety.trials import run_trial
from drivewatch_pipeline.lockstep import monitor_specs
from drivewatch_pipeline.outputs import PathLike
from drivewatch_pipeline.policy_check import check_reasons
from drivewatch_pipeline.sources import simulator_bundle
from drivewatch_pipeline.workers import Workers, workers_at
from drivewatch_sim.scenario import Scenario, load_scenario, nominal_scenario, shipped_scenarios

log = logging.getLogger(__name__)
NOMINAL_DRIVE_S = 150.0
MOST_TRIALS = 10_000
FIRST_LAYOUT = 10_000
Jobs = dict[str, Callable[[bool], Result | list[Result]]]
"""Jobs by the name of their case. Each takes whether to illustrate its report."""


@dataclass(frozen=True)
class _Request:
    """What a bundle is to be evaluated on."""

    drives: list[Path]
    scenarios: list[str]
    nominal: bool
    nominal_hours: float
    safety: int
    closed_loop: bool
    objects: bool
    seed: int
    camera: str
    fps: float


def evaluate(
    cases: Iterable[PathLike] = (),
    settings: Settings | None = None,
    *,
    nominal: bool = False,
    nominal_hours: float = 0.0,
    safety: int = 0,
    closed_loop: bool = False,
    objects: bool = False,
    seed: int = FIRST_LAYOUT,
    against: PathLike | None = None,
    least_f1: float | None = None,
    most_false_alarms_per_hour: float | None = None,
    camera: str = "",
    fps: float = DEFAULT_FPS,
    report: PathLike | None = None,
    replace: bool = False,
    cluster: str | None = None,
    track: ProgressBar = no_progress,
) -> Evaluation:
    """Scores the settings' bundle on drives and scenarios, on all cores.

    The arguments are the options of `drivewatch evaluate`. A drive that cannot be read is listed in `failures`.
    """
    names = [str(cases)] if isinstance(cases, str | Path) else [str(case) for case in cases]
    settings, page = given_settings(settings), Path(report) if report else None
    if not (names or nominal_hours or safety):
        raise UserError("name some drives or scenarios, or give --nominal-hours or --safety")
    if not (0 <= nominal_hours <= MOST_COLLECTED_HOURS and 0 <= safety <= MOST_TRIALS):
        raise UserError(f"--nominal-hours is from 0 to {MOST_COLLECTED_HOURS}, and --safety from 0 to {MOST_TRIALS}")
    scenarios = [n for n in names if n.endswith(".toml") or (n in shipped_scenarios() and not Path(n).exists())]
    drives = [Path(name) for name in names if name not in scenarios]
    if closed_loop and (drives or not scenarios):
        raise UserError("--closed-loop drives scenarios: name some, and no recorded drives")
    if objects and (drives or not (scenarios or nominal_hours)):
        raise UserError("--objects takes scenarios or --nominal-hours; for labelled images, use `objects evaluate`")
    check_gates(least_f1, most_false_alarms_per_hour)
    check_outputs(drives, settings, page, None, replace)
    settings = settings.for_one_camera(camera or settings.main_camera)
    (paths, remarks), notes = choose_drives(drives, camera), passed_over(drives)
    request = _Request(paths, scenarios, nominal, nominal_hours, safety, closed_loop, objects, seed, camera, fps)
    bundle = _checked_bundle(settings, request)
    if against:
        other_settings = settings.model_copy(update={"bundle": str(Path(against).absolute())}, deep=True)
        other_bundle = _checked_bundle(other_settings, request)
    for note in (*notes, *remarks):
        log.warning("%s", note)

    with workers_at(cluster, track) as workers:
        evaluation, ranked = _measure(settings, bundle, request, workers, illustrated=page is not None)
        if against:
            evaluation.against, _ = _measure(other_settings, other_bundle, request, workers, illustrated=False)
            only_its = [each for each in evaluation.against.failures if each not in evaluation.failures]
            evaluation.failures += [f"with {against}: {each}" for each in only_its]
    lacking = [
        *evaluation.failures,
        *notes,
        *(f"{each.report.title}: {note}" for each in ranked for note in each.report.notes),
    ]
    evaluation.failed_gates = failed_gates(evaluation.alarms, least_f1, most_false_alarms_per_hour, lacking)
    if page:
        from drivewatch_evaluation.reports.page import write_page

        write_page(page, ranked, [*notes, *remarks], evaluation)
    return evaluation


def _checked_bundle(settings: Settings, request: _Request) -> Bundle:
    """Returns the settings' bundle, after checking that it has all that the request needs."""
    simulates = request.scenarios or request.nominal_hours or request.safety
    bundle = simulator_bundle(settings, "embedded") if simulates else load_bundle(settings.bundle_path)
    if request.safety or request.closed_loop:
        if not settings.controller.is_users:
            require_controller(bundle)
        check_reasons(settings)  # a drive with the supervisor off would not notice a mistyped one
        if not settings.supervisor.enabled:
            log.warning("The trial drives with the supervisor off and on, whatever `supervisor.enabled` says.")
    if request.objects and not (has_objects(settings.bundle_path) and monitor_specs(settings, [OBJECT_MONITOR])):
        raise UserError("--objects needs a bundle with an object detector, and settings that run the object checker")
    for name in request.scenarios:
        _finite_scenario(name, bundle)
    return bundle


def _measure(
    settings: Settings, bundle: Bundle, request: _Request, workers: Workers, illustrated: bool
) -> tuple[Evaluation, list[RankedDrive]]:
    """Returns one bundle's figures, and its cases, worst first."""
    for_drives = settings.model_copy(deep=True)
    for_drives.source.camera, for_drives.camera.fps = request.camera, check_fps(request.fps)
    nominal_drives = _nominal_drives(settings, request.nominal_hours, request.seed)
    loaded = {name: _finite_scenario(name, bundle) for name in request.scenarios}
    jobs: Jobs = {
        str(path): partial(drive_cases, for_drives, path.absolute(), str(path), request.nominal)
        for path in request.drives
    }
    planned = plan(settings, request.safety, request.seed + len(nominal_drives))
    if request.closed_loop:
        planned += [Planned(f"scenario {name}", scenario) for name, scenario in loaded.items()]
    else:
        jobs |= {name: partial(scenario_case, settings, name, scenario) for name, scenario in loaded.items()}
    for number, scenario in enumerate(nominal_drives):
        jobs[f"nominal drive {number}"] = partial(nominal_case, settings, scenario, request.safety > 0)
    outcomes = workers.attempt([partial(job, illustrated) for job in jobs.values()], "Judging drives")
    driven = workers.run([partial(run_trial, settings, each) for each in planned], "Safety scenarios")
    with_objects = [*loaded.values(), *nominal_drives] if request.objects else []
    checked = workers.run([partial(object_case, settings, each) for each in with_objects], "Checking objects")

    results: list[Result] = []
    failures: dict[str, str] = {}
    for name, outcome in zip(jobs, outcomes, strict=True):
        if isinstance(outcome, UserError):
            failures[name] = outcome.naming(name)
        else:
            results += outcome if isinstance(outcome, list) else [outcome]
    lane_keepings = [result.lane_keeping for result in results if result.lane_keeping]
    driven += [result.trial for result in results if result.trial]
    rates = bundle.manifest.scene.false_alarms
    budget = rates.budget_per_hour if rates else None
    evaluation = Evaluation(
        budget_per_hour=budget,
        alarms=scoring.total([result.case for result in results], budget) if results else None,
        lane_keeping=LaneKeeping.total(lane_keepings) if lane_keepings else None,
        safety=totals.total(driven) if driven else None,
        objects=ObjectAlarms.total(checked) if checked else None,
        failures=list(failures.values()),
        bundle=as_typed(settings.bundle_path),
    )
    return evaluation, worst_first(
        [RankedDrive(each.report, findings=findings_of(each.case)) for each in results], failures
    )


def _finite_scenario(name: str, bundle: Bundle) -> Scenario:
    """Loads a scenario. One that repeats ends after its first round."""
    scenario = load_scenario(name, bundle.manifest.scene.factors)
    if (seconds := scenario.seconds or scenario.repeat_s) is None:
        raise UserError(f"the scenario {name} never ends; give it `seconds`")
    return scenario.model_copy(update={"seconds": seconds})


def _nominal_drives(settings: Settings, hours: float, first_seed: int) -> list[Scenario]:
    """Returns nominal scenarios of equal length that add up to `hours`."""
    count = math.ceil(hours * 3600 / NOMINAL_DRIVE_S)
    collect = settings.collect.model_copy(update={"seed": first_seed, "seconds": hours * 3600 / max(1, count)})
    return [nominal_scenario(collect, number) for number in range(count)]
