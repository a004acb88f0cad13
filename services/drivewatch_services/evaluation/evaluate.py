"""`drivewatch evaluate`: run the cases on all cores, and total them."""

import math
import multiprocessing
import operator
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from drivewatch.bundle import load_bundle
from drivewatch.drives import open_drives
from drivewatch.errors import UserError
from drivewatch.settings import Settings
from drivewatch_controller.steering import require_controller
from drivewatch_services.evaluation import safety, scoring
from drivewatch_services.evaluation.cases import LaneKeeping, drive_case, nominal_case, scenario_case
from drivewatch_services.sources import simulator_bundle
from drivewatch_services.terminal import track
from drivewatch_sim.scenario import load_scenario, nominal_scenario, shipped_scenarios

T = TypeVar("T")
NOMINAL_DRIVE_S = 150.0


class Evaluation(BaseModel):
    budget_per_hour: float | None
    alarms: scoring.Scores | None
    lane_keeping: LaneKeeping | None
    safety: safety.Safety | None


def evaluate(
    settings: Settings, names: list[str], nominal: bool, nominal_hours: float, trials: int, seed: int, fps: float
) -> Evaluation:
    bundle = load_bundle(settings.bundle_path)
    scenarios = [n for n in names if n.endswith(".toml") or (n in shipped_scenarios() and not Path(n).exists())]
    drives = open_drives([Path(name) for name in names if name not in scenarios], fps)
    if scenarios or nominal_hours or trials:
        simulator_bundle(settings, "embedded")
    if trials:
        require_controller(bundle)

    jobs = [partial(drive_case, settings, drive.path, fps, nominal) for drive in drives]
    for name in scenarios:
        scenario = load_scenario(name)
        if (seconds := scenario.seconds or scenario.repeat_s) is None:
            raise UserError(f"the scenario {name} never ends; give it `seconds`")
        jobs.append(partial(scenario_case, settings, name, scenario.model_copy(update={"seconds": seconds})))
    cases = _run(jobs, "Judging cases")

    count = math.ceil(nominal_hours * 3600 / NOMINAL_DRIVE_S)
    collect = settings.collect.model_copy(update={"seed": seed, "seconds": nominal_hours * 3600 / max(1, count)})
    driven = _run(
        [partial(nominal_case, settings, nominal_scenario(collect, n)) for n in range(count)], "Nominal drives"
    )
    cases += [case for case, _ in driven]
    keepings = [keeping for _, keeping in driven if keeping]

    planned = safety.plan(settings, trials, seed + count)
    done = _run([partial(safety.run_trial, settings, *each) for each in planned], "Safety scenarios")
    rates = bundle.manifest.scene.false_alarms
    return Evaluation(
        budget_per_hour=rates.budget_per_hour if rates else None,
        alarms=scoring.total(cases) if cases else None,
        lane_keeping=_total_keeping(keepings) if keepings else None,
        safety=safety.total(done) if done else None,
    )


def _total_keeping(keepings: list[LaneKeeping]) -> LaneKeeping:
    return LaneKeeping(
        minutes=sum(keeping.minutes for keeping in keepings),
        kilometres=sum(keeping.kilometres for keeping in keepings),
        departures=sum(keeping.departures for keeping in keepings),
        largest_offset_m=max(keeping.largest_offset_m for keeping in keepings),
    )


def _run(jobs: list[partial[T]], label: str) -> list[T]:
    if len(jobs) < 2:
        return [job() for job in jobs]
    # Workers die quietly on Ctrl-C, and the parent alone reports it.
    quiet = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with ProcessPoolExecutor(min(len(jobs), os.cpu_count() or 1), multiprocessing.get_context("spawn"), quiet) as pool:
        return list(track(pool.map(operator.call, jobs), label, len(jobs)))
