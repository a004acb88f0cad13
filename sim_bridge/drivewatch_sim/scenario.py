"""A scenario is data: a road, and how the conditions on it change over time."""

from collections.abc import Collection
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from drivewatch.errors import UserError
from drivewatch.manifest import FROZEN, UNKNOWN
from drivewatch.messages import Stream
from drivewatch.settings import CONFIGS, CollectSettings, PositiveSeconds, Seed, Share
from drivewatch.toml_file import Table, read_toml, validate

SHIPPED = CONFIGS / "scenarios"
DEFAULT_STREAM = Stream()
WANDER_S = 5.0
SWITCHES = ("frozen", "flicker", "flicker_colour", "mirrored", "upside_down")
"""Conditions that take their value at once, with no ramp."""
FACTORS = ("rain", "illumination", "time_of_day", "fog", "blur", "noise", "occlusion")
STEERING_FAULTS = frozenset({"steering_bias", "steering_gain", "steering_lag_s"})
LONGEST_LAG_S = 5.0


class Conditions(Table):
    """The weather, the light, and the faults of the camera and the controller at one moment."""

    rain: Share = 0.0
    illumination: float = Field(1.0, ge=0, le=4)
    time_of_day: float = Field(13.0, ge=0, le=24)
    fog: Share = 0.0
    blur: Share = 0.0
    noise: Share = 0.0
    occlusion: Share = 0.0
    frozen: bool | Literal["noisy", "compressed", "overlay", "loop"] = False
    flicker: int = Field(0, ge=0, le=1000)
    """Every nth frame is lost; 0 loses none."""
    flicker_colour: Literal["black", "white"] = "black"
    mirrored: bool = False
    upside_down: bool = False
    lag_s: float = Field(0.0, ge=0, le=LONGEST_LAG_S)
    """How old the camera's images are when it sends them."""
    steering_bias: float = Field(0.0, ge=-1, le=1)
    steering_gain: float = Field(1.0, ge=-10, le=10)
    steering_lag_s: float = Field(0.0, ge=0, le=LONGEST_LAG_S)
    """With these three, the controller answers with the bias plus the gain times what it would have, that long ago."""
    camouflage: Share = 0.0
    """How far the other cars fade into the road's colour: the scene stays nominal, but a detector loses them."""

    def factors(self) -> dict[str, float]:
        """Returns the conditions that label a frame as factors, by name."""
        return {name: getattr(self, name) for name in FACTORS}


class Episode(Table):
    """A timed change of conditions.

    From `start_s`, the conditions named in `set` move to their values over `ramp_s`. At `end_s` they snap back.
    """

    start_s: NonNegativeFloat = 0.0
    end_s: PositiveFloat | None = None
    ramp_s: NonNegativeFloat = 0.0
    set: Conditions = Conditions()
    expect: list[str] = []
    vehicles: list[str] = []
    cameras: list[str] = []
    """Those that it strikes; none stands for all."""

    def strikes(self, stream: Stream) -> bool:
        return stream.vehicle in (self.vehicles or [stream.vehicle]) and stream.camera in (
            self.cameras or [stream.camera]
        )

    @model_validator(mode="after")
    def _ends_after_start(self) -> Self:
        if self.end_s is not None and self.end_s <= self.start_s:
            raise ValueError("end_s must be after start_s")
        return self


class StoppedCar(Table):
    """A car that never moves."""

    ahead_m: float = Field(ge=10, le=1e6)
    """How far along the road it stands, from where the ego starts."""
    right_m: float = Field(0.0, ge=-10, le=10)
    """How far to the right of the centre of the ego's lane."""


class Scenario(Table):
    """A road with its traffic, its initial conditions and the episodes that change them."""

    seed: Seed = 0
    layout: Seed = 0
    scenery: str = "meadow"
    traffic: int = Field(5, ge=0, le=12)
    lead_car: bool = False
    stopped_cars: list[StoppedCar] = Field([], max_length=100)
    speed_mps: float = Field(12.0, gt=0, le=25)
    seconds: PositiveSeconds | None = None
    repeat_s: PositiveSeconds | None = None
    conditions: Conditions = Conditions()
    episodes: list[Episode] = []

    @property
    def scripted(self) -> set[str]:
        """Returns the names of the conditions that it sets at any time."""
        return self.conditions.model_fields_set.union(*(episode.set.model_fields_set for episode in self.episodes))

    def at(self, time: float, stream: Stream = DEFAULT_STREAM) -> tuple[Conditions, list[str]]:
        """Returns the conditions at a time, and the reasons that an alarm should then give.

        Later episodes act on top of earlier ones.
        """
        time = time % self.repeat_s if self.repeat_s else time
        values = self.conditions.model_dump()
        expected: set[str] = set()
        for episode in self.episodes:
            if episode.start_s <= time and (episode.end_s is None or time < episode.end_s) and episode.strikes(stream):
                progress = min(1.0, (time - episode.start_s) / episode.ramp_s) if episode.ramp_s else 1.0
                for name in episode.set.model_fields_set:
                    goal = getattr(episode.set, name)
                    values[name] = goal if name in SWITCHES else values[name] * (1 - progress) + goal * progress
                expected.update(episode.expect)
        return Conditions.model_construct(**values), sorted(expected)


def shipped_scenarios() -> list[str]:
    """Returns the names of the scenarios that come with drivewatch."""
    return sorted(file.stem for file in SHIPPED.glob("*.toml"))


def read_scenario(name: str) -> Scenario:
    """Reads a shipped scenario by name, or a file by a path that ends in `.toml`."""
    path = Path(name) if name.endswith(".toml") else SHIPPED / f"{name}.toml"
    if not path.is_file():
        shipped = ", ".join(shipped_scenarios())
        raise UserError(f"there is no scenario '{name}'; give the path of a .toml file, or one of: {shipped}")
    return validate(Scenario, read_toml(path), path)


def load_scenario(name: str, factors: Collection[str] = ()) -> Scenario:
    """Reads a scenario, and checks what it expects.

    `factors` are the names that a bundle has learnt, which an episode may expect beside the built-in reasons.
    """
    scenario, reasons = read_scenario(name), {*FACTORS, FROZEN, UNKNOWN, *factors}
    if unknown := [reason for episode in scenario.episodes for reason in episode.expect if reason not in reasons]:
        raise UserError(f"{name}: `expect` has '{unknown[0]}', and an alarm's reasons are {', '.join(sorted(reasons))}")
    return scenario


def nominal_scenario(collect: CollectSettings, number: int) -> Scenario:
    """Returns the scenario of drive `number` in a collection.

    Each drive has its own road, with conditions that wander within the nominal ranges.
    """
    seed = collect.seed + number
    rng = np.random.default_rng([seed, 1])

    def draw() -> Conditions:
        # A third of the draws land on an end of the range, so that the ends are well covered.
        values = {
            name: float(np.interp(rng.uniform(-0.25, 1.25), (0, 1), ends)) for name, ends in collect.ranges.items()
        }
        return validate(Conditions, values, "collect.ranges")

    starts = np.arange(WANDER_S / 2, collect.seconds, WANDER_S).tolist()
    return Scenario(
        seed=seed,
        layout=seed,
        scenery=collect.sceneries[number % len(collect.sceneries)],
        traffic=int(rng.integers(2, 8)),
        seconds=collect.seconds,
        conditions=draw(),
        episodes=[Episode(start_s=start, end_s=start + 2 * WANDER_S, ramp_s=2, set=draw()) for start in starts],
    )
