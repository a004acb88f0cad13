"""Drawing the scenarios of a safety trial."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from drivewatch.settings import Settings
from drivewatch_sim.scenario import Conditions, Episode, Scenario, nominal_scenario

START_S, RAMP_S, HOLD_S = 6.0, (0.2, 14.0), 8.0
NOMINAL, NOMINAL_S, NOMINAL_ONE_IN = "nominal", 60.0, 5
Cause = Literal["weather", "camera", "controller"]


class Kind(NamedTuple):
    """A kind of trouble, with the conditions that it sets at a severity from 0 to 1, and on either side."""

    cause: Cause
    conditions: Callable[[float, int], dict[str, Any]]


def _between(mildest: float, worst: float, severity: float) -> float:
    return mildest + severity * (worst - mildest)


KINDS = {
    "rain": Kind("weather", lambda severity, _: {"rain": _between(0.3, 1, severity)}),
    "darkness": Kind("weather", lambda severity, _: {"illumination": _between(0.6, 0.02, severity)}),
    "glare": Kind("weather", lambda severity, _: {"illumination": _between(1.3, 4, severity)}),
    "nightfall": Kind("weather", lambda severity, _: {"time_of_day": _between(17.3, 19.5, severity)}),
    "fog": Kind("weather", lambda severity, _: {"fog": _between(0.1, 1, severity)}),
    "blur": Kind("camera", lambda severity, _: {"blur": _between(0.1, 1, severity)}),
    "noise": Kind("camera", lambda severity, _: {"noise": _between(0.1, 1, severity)}),
    "occlusion": Kind("camera", lambda severity, _: {"occlusion": _between(0.03, 0.6, severity)}),
    "frozen": Kind("camera", lambda *_: {"frozen": True}),
    "noisy freeze": Kind("camera", lambda *_: {"frozen": "noisy"}),
    "flicker": Kind(
        "camera",
        lambda severity, side: {
            "flicker": round(12 ** (1 - severity)),
            "flicker_colour": "black" if side < 0 else "white",
        },
    ),
    "mirrored": Kind("camera", lambda *_: {"mirrored": True}),
    "upside down": Kind("camera", lambda *_: {"upside_down": True}),
    "camera lag": Kind("camera", lambda severity, _: {"lag_s": _between(0.1, 1.5, severity)}),
    "steering bias": Kind("controller", lambda severity, side: {"steering_bias": side * _between(0.02, 0.3, severity)}),
    "weak steering": Kind("controller", lambda severity, _: {"steering_gain": _between(0.9, -0.2, severity)}),
    "steering lag": Kind("controller", lambda severity, _: {"steering_lag_s": _between(0.1, 1.5, severity)}),
}


class Planned(NamedTuple):
    """A scenario to drive. A user's own has its name for a kind, and no severity."""

    kind: str
    scenario: Scenario
    severity: float | None = None


def plan(settings: Settings, count: int, first_seed: int) -> list[Planned]:
    """Returns `count` scenarios in which one thing worsens, and a fifth as many nominal ones.

    The kinds take turns. The severity is drawn evenly, and the pace so that as many are sudden as slow.
    """
    collect = settings.collect.model_copy(update={"seed": first_seed, "seconds": NOMINAL_S})
    planned = []
    for number in range(count):
        base, kind = nominal_scenario(collect, number), list(KINDS)[number % len(KINDS)]
        rng = np.random.default_rng([base.seed, 8])
        ramp_s, severity = float(np.exp(rng.uniform(*np.log(RAMP_S)))), float(rng.random())
        conditions = Conditions(**KINDS[kind].conditions(severity, int(rng.choice([-1, 1]))))
        changes = {
            "episodes": [Episode(start_s=START_S, ramp_s=ramp_s, set=conditions)],
            "seconds": START_S + ramp_s + HOLD_S,
            "scenery": str(rng.choice(collect.sceneries)),
        }
        planned.append(Planned(kind, base.model_copy(update=changes), severity))
    nominal_count = math.ceil(count / NOMINAL_ONE_IN)
    return planned + [Planned(NOMINAL, nominal_scenario(collect, count + n)) for n in range(nominal_count)]
