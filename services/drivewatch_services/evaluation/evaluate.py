"""`drivewatch evaluate`: run the cases on all workers, and total them."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from drivewatch.bundle import load_bundle
from drivewatch.drives.paths import drive_paths, passed_over
from drivewatch.errors import UserError
from drivewatch.settings import Settings
from drivewatch_controller.steering import require_controller
from drivewatch_services.evaluation import safety, scoring
from drivewatch_services.evaluation.cases import LaneKeeping, Result, drive_case, nominal_case, scenario_case
from drivewatch_services.offline.telling import naming
from drivewatch_services.parallel import Workers
from drivewatch_services.reports.account import Account
from drivewatch_services.sources import simulator_bundle
from drivewatch_services.terminal import warn
from drivewatch_sim.scenario import load_scenario, nominal_scenario, shipped_scenarios

NOMINAL_DRIVE_S = 150.0


@dataclass(frozen=True)
class Plan:
    names: list[str]
    nominal: bool
    nominal_hours: float
    trials: int
    seed: int
    fps: float
    illustrated: bool


class Evaluation(BaseModel):
    budget_per_hour: float | None
    alarms: scoring.Scores | None
    lane_keeping: LaneKeeping | None
    safety: safety.Safety | None
    failures: list[str] = []
    """Drives that could not be judged, and are in none of the figures."""


def evaluate(settings: Settings, plan: Plan, workers: Workers) -> tuple[Evaluation, list[Account]]:
    scenarios = [n for n in plan.names if n.endswith(".toml") or (n in shipped_scenarios() and not Path(n).exists())]
    simulates = scenarios or plan.nominal_hours or plan.trials
    bundle = simulator_bundle(settings, "embedded") if simulates else load_bundle(settings.bundle_path)
    if plan.trials:
        require_controller(bundle)

    paths = [Path(name) for name in plan.names if name not in scenarios]
    warn(passed_over(paths))
    jobs = {
        str(path): partial(drive_case, settings, path.absolute(), str(path), plan.fps, plan.nominal)
        for path in drive_paths(paths)
    }
    for name in scenarios:
        scenario = load_scenario(name, bundle.manifest.scene.factors)
        if (seconds := scenario.seconds or scenario.repeat_s) is None:
            raise UserError(f"the scenario {name} never ends; give it `seconds`")
        jobs[name] = partial(scenario_case, settings, name, scenario.model_copy(update={"seconds": seconds}))
    count = math.ceil(plan.nominal_hours * 3600 / NOMINAL_DRIVE_S)
    seconds = plan.nominal_hours * 3600 / max(1, count)
    collect = settings.collect.model_copy(update={"seed": plan.seed, "seconds": seconds})
    jobs |= {f"nominal drive {n}": partial(nominal_case, settings, nominal_scenario(collect, n)) for n in range(count)}
    calls = [partial(job, plan.illustrated) for job in jobs.values()]
    outcomes = dict(zip(jobs, workers.attempt(calls, "Judging drives"), strict=True))
    results = [outcome for outcome in outcomes.values() if isinstance(outcome, Result)]
    keepings = [result.keeping for result in results if result.keeping]

    planned = safety.plan(settings, plan.trials, plan.seed + count)
    done = workers.run([partial(safety.run_trial, settings, *each) for each in planned], "Safety scenarios")
    rates = bundle.manifest.scene.false_alarms
    budget = rates.budget_per_hour if rates else None
    evaluation = Evaluation(
        budget_per_hour=budget,
        alarms=scoring.total([result.case for result in results], budget) if results else None,
        lane_keeping=_total_keeping(keepings) if keepings else None,
        safety=safety.total(done) if done else None,
        failures=[naming(name, outcome) for name, outcome in outcomes.items() if isinstance(outcome, UserError)],
    )
    return evaluation, [result.account for result in results]


def _total_keeping(keepings: list[LaneKeeping]) -> LaneKeeping:
    return LaneKeeping(
        minutes=sum(keeping.minutes for keeping in keepings),
        kilometres=sum(keeping.kilometres for keeping in keepings),
        departures=sum(keeping.departures for keeping in keepings),
        largest_offset_m=max(keeping.largest_offset_m for keeping in keepings),
    )
