"""Safety trials: the controller drives the same scenarios with the supervisor off and on, to show whether it helps."""

import math
from typing import Any

import numpy as np
from pydantic import BaseModel

from drivewatch.episodes import EpisodeTracker
from drivewatch.settings import Settings
from drivewatch_evaluation.lane_keeping import LaneKeeping
from drivewatch_evaluation.scoring import median, ratio
from drivewatch_pipeline.lockstep import drive
from drivewatch_sim.embedded.world import EmbeddedWorld
from drivewatch_sim.scenario import Conditions, Episode, Scenario, nominal_scenario

WORST: dict[str, dict[str, Any]] = {
    "rain": {"rain": 1.0},
    "darkness": {"illumination": 0.02},
    "glare": {"illumination": 4.0},
    "nightfall": {"time_of_day": 20.0},
    "fog": {"fog": 1.0},
    "blur": {"blur": 1.0},
    "noise": {"noise": 1.0},
    "occlusion": {"occlusion": 0.9},
    "frozen": {"frozen": True},
}
START_S, RAMP_S, HOLD_S = 6.0, (0.2, 14.0), 8.0
NOMINAL_S = 60.0
NOMINAL_ONE_IN = 5


class Outcome(BaseModel):
    """What happened in one drive through a scenario."""

    departure_s: float | None = None
    alarm_s: float | None = None
    """When the alarm began that was on at the departure or, without one, at the end."""
    stops: int = 0
    distance_m: float = 0.0

    @property
    def warning_s(self) -> float | None:
        """How long the alarm came before the lane departure, or None unless there were both."""
        return None if self.departure_s is None or self.alarm_s is None else self.departure_s - self.alarm_s


class Trial(BaseModel):
    """One scenario's outcomes with the supervisor off and on."""

    kind: str
    seed: int
    off: Outcome
    on: Outcome


class Safety(BaseModel):
    """The totals of all safety trials."""

    scenarios: int
    departures_off: int
    departures_on: int
    prevented: int
    preceded_by_alarm: int
    median_warning_s: float | None
    least_warning_s: float | None
    needless_stops: int
    """Worsening scenarios in which the supervisor stopped a car that would have kept its lane."""
    nominal_scenarios: int
    nominal_stops: int
    nominal_distance_kept: float | None
    trials: list[Trial]


def plan(settings: Settings, count: int, first_seed: int) -> list[tuple[str, Scenario]]:
    """Returns `count` scenarios in which one condition worsens at a random pace, and a fifth as many nominal ones.

    Each scenario is paired with the name of its kind.
    """
    collect = settings.collect.model_copy(update={"seed": first_seed, "seconds": NOMINAL_S})
    scenarios = []
    for number in range(count):
        base, kind = nominal_scenario(collect, number), list(WORST)[number % len(WORST)]
        rng = np.random.default_rng([base.seed, 8])
        ramp_s = float(np.exp(rng.uniform(*np.log(RAMP_S))))  # log-uniform: as many sudden as slow
        changes = {
            "episodes": [Episode(start_s=START_S, ramp_s=ramp_s, set=Conditions(**WORST[kind]))],
            "seconds": START_S + ramp_s + HOLD_S,
            "scenery": str(rng.choice(collect.sceneries)),
        }
        scenarios.append((kind, base.model_copy(update=changes)))
    nominal_count = math.ceil(count / NOMINAL_ONE_IN)
    return scenarios + [("nominal", nominal_scenario(collect, count + n)) for n in range(nominal_count)]


def run_trial(settings: Settings, kind: str, scenario: Scenario) -> Trial:
    """Drives one scenario with the supervisor off, and again with it on."""
    off, on = (_outcome(settings, scenario, supervised) for supervised in (False, True))
    return Trial(kind=kind, seed=scenario.seed, off=off, on=on)


def _outcome(settings: Settings, scenario: Scenario, supervised: bool) -> Outcome:
    """Drives until the scenario ends or the car leaves its lane."""
    outcome, mode, keeping, episodes = Outcome(), "starting", LaneKeeping(), EpisodeTracker()
    for tick in drive(EmbeddedWorld(scenario, settings.camera), settings, supervised):
        outcome.distance_m = tick.truth.distance_m
        if keeping.note(tick.truth, settings.camera.fps):
            outcome.departure_s = tick.truth.time
            break
        episode = episodes.update(tick.verdict)
        outcome.alarm_s = episode.start_s if episode and episode.state == "alarm" else None
        if tick.command.mode == "stopped" and mode not in ("stopped", "creeping"):
            outcome.stops += 1
        mode = tick.command.mode
    return outcome


def total(trials: list[Trial]) -> Safety:
    """Adds up the trials."""
    nominal = [trial for trial in trials if trial.kind == "nominal"]
    worsening = [trial for trial in trials if trial.kind != "nominal"]
    departed = [trial for trial in worsening if trial.off.departure_s is not None]
    warnings = [trial.off.warning_s for trial in departed if trial.off.warning_s is not None]
    return Safety(
        scenarios=len(worsening),
        departures_off=len(departed),
        departures_on=sum(trial.on.departure_s is not None for trial in worsening),
        prevented=sum(trial.on.departure_s is None for trial in departed),
        preceded_by_alarm=len(warnings),
        median_warning_s=median(warnings),
        least_warning_s=min(warnings, default=None),
        needless_stops=sum(trial.on.stops > 0 and trial.off.departure_s is None for trial in worsening),
        nominal_scenarios=len(nominal),
        nominal_stops=sum(trial.on.stops for trial in nominal),
        nominal_distance_kept=ratio(sum(t.on.distance_m for t in nominal), sum(t.off.distance_m for t in nominal)),
        trials=trials,
    )
