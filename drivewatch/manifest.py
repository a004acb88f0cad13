"""What a bundle's `manifest.json` holds."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

FORMAT_VERSION = 1
DETECTOR = "detector"
Method = Literal["default", "paper"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Unit(Section):
    """One output of the encoder: a nonconformity score."""

    name: str
    channel: str = Field(description="`detector`, or the factor whose reasoner reads this unit")
    is_strength: bool = Field(False, description="The score is a shift's strength, comparable between such units")
    tail_scale: float | None = Field(None, gt=0, description="Of the exponential tail; none for plain rank p-values")


class Channel(Section):
    """The CUSUM constants of the detector or of one reasoner."""

    drift: float
    threshold: float
    cap: float
    max_surprise: float = Field(description="The most -log p that one frame may add to the martingale")


class FalseAlarms(Section):
    budget_per_hour: float | None = Field(description="The rate asked for; none where the constants are the paper's")
    held_out_hours: float
    held_out_alarms: int
    demonstrated_per_hour: float = Field(description="One-sided 95% upper bound from the held-out footage")


class Scene(Section):
    method: Method
    view: tuple[int, int]
    window: int = Field(ge=1)
    units: list[Unit]
    channels: dict[str, Channel]
    false_alarms: FalseAlarms | None = None
    training: dict[str, float | list[int]] = {}


class Controller(Section):
    steps: int
    held_out_error: float = Field(description="Mean absolute steering error on held-out frames")


class FittedDrive(Section):
    name: str
    frames: int
    source: str


class Manifest(Section):
    format_version: int = FORMAT_VERSION
    camera: tuple[int, int]
    seed: int
    drives: list[FittedDrive]
    factor_ranges: dict[str, tuple[float, float]]
    scene: Scene
    controller: Controller | None = None
    sha256: dict[str, str] = {}
