"""What a bundle's `manifest.json` holds."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

FORMAT_VERSION = 3
OBJECTS = "objects"
"""The folder of a bundle's object checker, which is fitted and replaced by itself."""
STEERING_MODEL = "steering.onnx"
"""The file by which a bundle is known to have a steering monitor."""
OOD_DETECTOR = "detector"
UNKNOWN, FROZEN = "unknown", "frozen"
RESERVED_NAMES = frozenset({OOD_DETECTOR, UNKNOWN, FROZEN})
SCENE, ROAD = "scene distance", "road distance"
"""The default encoder's units that are distances from nominal."""
REPEATED_IMAGE, STALE_IMAGE, IMAGE_JUMP = "repeated image", "stale image", "image jump"
"""Channels that are rules, and so are in no manifest."""
DISAGREEMENT, BLIND, FLIPPED, LAG, REVERSED = STEERING_REASONS = "disagreement", "blind", "flipped", "lag", "reversed"
"""The steering monitor's channels, which are also its reasons."""
DISCRIMINANT = " discriminant"
"""The suffix of the name of a unit that is a linear discriminant."""
Device = Literal["cpu", "cuda"]
Method = Literal["default", "paper"]
Region = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the image."""


class Section(BaseModel):
    """The base class of a manifest's parts. It rejects unknown keys and numbers that are not finite."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Unit(Section):
    """One output of the encoder: a nonconformity score."""

    name: str
    channel: str = Field(description="The channel that tests this unit")
    is_strength: bool = Field(False, description="The score is a shift's strength, comparable between such units")
    tail_scale: float | None = Field(None, gt=0, description="Of the exponential tail; none for plain rank p-values")


class Channel(Section):
    """The CUSUM constants of one channel. The detector, and a factor's reasoner, consist of one or more."""

    drift: float
    threshold: float
    cap: float
    max_surprise: float = Field(description="The most -log p that one frame may add to the martingale")
    sustained_level: float | None = Field(None, gt=0, description="The -log p that raises an alarm if it lasts")
    part_of: str = Field("", description="`detector`, or the factor that it names; empty if that is its own name")


class FalseAlarms(Section):
    """The false-alarm rate that calibration aimed for, and the alarms that it counted on held-out footage."""

    budget_per_hour: float | None = Field(description="The rate asked for; none where the constants are the paper's")
    held_out_hours: float
    held_out_alarms: int
    demonstrated_per_hour: float | None = Field(None, exclude=True, description="Format 1 alone; it is not used")


class Scene(Section):
    """Describes the scene monitor: its input, its units and the constants of its channels."""

    method: Method
    pretrained: bool = Field(
        False, description="The encoder starts with the trunk, as the default one of format 2 does"
    )
    masks: list[Region] = Field([], description="Parts of the image that are painted over before it is judged")
    examples: dict[str, int] = Field({}, description="For each name that example clips taught, their frames")
    view: tuple[int, int]
    window: int = Field(ge=1)
    units: list[Unit]
    channels: dict[str, Channel]
    false_alarms: FalseAlarms | None = None
    training: dict[str, float | list[int]] = {}

    @property
    def factors(self) -> set[str]:
        """Returns the names that the scene monitor's reasoners can give."""
        return {channel.part_of or name for name, channel in self.channels.items()} - {OOD_DETECTOR}


class ControllerTraining(Section):
    """Records how long the steering network was trained, and its error."""

    steps: int
    held_out_error: float = Field(description="Mean absolute steering error on held-out frames")


class SteeringScales(Section):
    """What the steering monitor's scores are measured against."""

    spread: float = Field(gt=0, description="The standard deviation of the nominal steering")
    response: float = Field(gt=0, description="The second opinion's median response to a sideways shift")
    mirrored_logit: float = Field(description="What three in four held-out images score as `flipped` when mirrored")
    pixels_per_turn: float | None = Field(description="Image motion per speed and steering; none if they do not agree")


class SteeringChannel(Section):
    """The alarm level of one of the steering monitor's channels."""

    score: float
    level: float = Field(gt=0, description="The -log p of that score")
    tail_scale: float = Field(gt=0)


class SteeringPart(ControllerTraining):
    """Describes the steering monitor. The steps and the error are those of its second opinion."""

    scales: SteeringScales
    channels: dict[str, SteeringChannel] = Field(description="Those that can warn in time within the budget")


class FittedDrive(Section):
    """One of the drives that the bundle was fitted on."""

    name: str
    frames: int
    source: str


class Manifest(Section):
    """Describes a bundle: its camera, what it was fitted on, its parts and the hashes of its files."""

    format_version: int = FORMAT_VERSION
    camera: tuple[int, int]
    seed: int
    drives: list[FittedDrive]
    factor_ranges: dict[str, tuple[float, float]]
    scene: Scene
    controller: ControllerTraining | None = None
    steering: SteeringPart | None = None
    sha256: dict[str, str] = {}
