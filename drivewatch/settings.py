"""The settings: `configs/default.toml`, overlaid by the user's file. That file documents each key."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import drivewatch_configs
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, field_validator, model_validator

from drivewatch.around_alarms import MOST_AROUND_S
from drivewatch.errors import UserError
from drivewatch.manifest import Device
from drivewatch.messages import DEFAULT_CAMERA, NAME_PATTERN
from drivewatch.toml_file import Table, read_toml, validate

CONFIGS = Path(drivewatch_configs.__file__).parent
Share = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[float, Field(ge=0, le=86_400)]
PositiveSeconds = Annotated[float, Field(gt=0, le=86_400)]
Milliseconds = Annotated[float, Field(gt=0, le=86_400_000)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
MOST_COLLECTED_HOURS = 200
Address = Annotated[str, Field(pattern=r"^(tcp://.+:\d+|ipc://.+)$")]
Name = Annotated[str, Field(pattern=NAME_PATTERN)]
Response = Literal["drive", "slow", "stop"]
ANY_OTHER_REASON = "default"
SIMULATORS = ("embedded", "carla")
MOST_CAMERAS, MOST_VEHICLES = 16, 16
USUAL_YAWS_DEG = {"left": -60.0, "right": 60.0, "rear": 180.0, "back": 180.0}


class SourceSettings(Table):
    """The `[source]` table: where frames come from."""

    kind: Literal["embedded", "carla", "replay", "external", "ros2"]
    address: Address
    vehicles: list[Name] = Field(min_length=1, max_length=MOST_VEHICLES)
    scenario: str
    drive: str
    camera: str
    start_s: NonNegativeFloat
    seconds: NonNegativeFloat

    @model_validator(mode="after")
    def _drive_goes_with_replay(self) -> Self:
        if bool(self.drive) != (self.kind == "replay"):
            raise ValueError('`drive` and kind = "replay" go together')
        if len(set(self.vehicles)) < len(self.vehicles):
            raise ValueError("`vehicles` has a name twice")
        return self


class CameraSettings(Table):
    """The `[camera]` table: the image size and the frame rate."""

    width: int = Field(ge=64, le=3840)
    height: int = Field(ge=32, le=2160)
    fps: float = Field(ge=1, le=240)


class CameraMount(Table):
    """A `[cameras.NAME]` table: one of a vehicle's cameras."""

    bundle: str = ""
    vehicles: list[Name] = []
    objects: bool | None = None
    yaw_deg: float | None = Field(None, ge=-180, le=180)
    topic: str = ""


class ControllerSettings(Table):
    """The `[controller]` table: the user's own steering network, and the input that it takes."""

    model: str
    function: str = Field(pattern=r"^(.+:\w+)?$")
    size: list[Annotated[int, Field(ge=1, le=4096)]]
    crop: tuple[Share, Share, Share, Share]
    channels: Literal["", "bgr", "rgb", "yuv", "grey"]
    layout: Literal["auto", "nchw", "nhwc"]
    scale: NonNegativeFloat
    mean: list[float]
    std: list[PositiveFloat]
    output_scale: float

    @property
    def is_users(self) -> bool:
        """Says whether the user's own network steers, and not the bundle's DAVE-II."""
        return bool(self.model or self.function)

    @model_validator(mode="after")
    def _input_is_stated(self) -> Self:
        left, top, right, bottom = self.crop
        lengths = (1,) if self.channels == "grey" else (1, 3)
        if self.model and self.function:
            raise ValueError("give either `model` or `function`")
        if self.is_users and not self.channels:
            raise ValueError('state `channels`, the colour order that the network takes, such as "rgb"')
        if len(self.size) != 2 and (self.model or self.size):
            raise ValueError("state `size`, the width and the height that the network takes")
        if left >= right or top >= bottom:
            raise ValueError("`crop` is left, top, right and bottom, as shares of the image")
        if len(self.mean) not in lengths or len(self.std) not in lengths:
            raise ValueError("`mean` and `std` each have one number, or one for each channel")
        if self.function and (self.scale or any(self.mean) or set(self.std) != {1}):
            raise ValueError("a `function` gets bytes, so it takes no `scale`, `mean` or `std`")
        return self


class Ros2Settings(Table):
    """The `[ros2]` table: the DDS domain, and the topics other than the cameras'."""

    domain: int = Field(ge=0, le=232)
    discovery: Literal["loopback", "network"]
    speed_topic: str
    diagnostics_topic: str = Field(pattern=r"^(/[A-Za-z_]\w*)+$")


class CarlaSettings(Table):
    """The `[carla]` table: how to reach a CARLA server, and the ego and camera to use on it."""

    host: str
    port: int = Field(ge=1, le=65535)
    mode: Literal["auto", "owner", "attach"]
    roles: list[str] = Field(min_length=1)
    vehicle: str
    fov: float = Field(gt=10, lt=170)
    camera_forward_m: float
    camera_up_m: float
    timeout_s: float = Field(ge=1, le=86_400)
    any_version: bool

    @field_validator("host")
    @classmethod
    def _is_list_of_hosts(cls, host: str) -> str:
        if not re.fullmatch(r"[\w.-]+(, ?[\w.-]+)*", host):
            raise ValueError("give host names or addresses alone; the port goes in carla.port or CARLA_PORT")
        return host

    @property
    def hosts(self) -> list[str]:
        """Returns the hosts to try, which `host` lists with commas between them."""
        return [host.strip() for host in self.host.split(",")]


class PrepareSettings(Table):
    """The `[prepare]` table: the number of training steps, and whether services wait for the command."""

    steps: int = Field(ge=0, le=10_000_000)
    awaited_s: Seconds


class BusSettings(Table):
    """The `[bus]` table: the ZMQ addresses, and the age at which a message is outdated."""

    publish: Address
    subscribe: Address
    gateway: Address
    max_age_s: PositiveSeconds


class SupervisorSettings(Table):
    """The `[supervisor]` table: when the car slows, stops, creeps and resumes."""

    enabled: bool
    timeout_s: PositiveSeconds
    slow_share: Share | None = None
    stop_after_s: Seconds | None = None
    resume_after_s: Seconds
    creep_after_s: Seconds
    creep_s: PositiveSeconds
    creep_share: Share
    creeps: NonNegativeInt
    policy: dict[str, dict[str, Response]]
    """For each monitor that affects the car, the response to each of its reasons."""

    @field_validator("policy", mode="before")
    @classmethod
    def _rows_are_tables(cls, policy: Any) -> Any:
        for key, row in policy.items() if isinstance(policy, dict) else ():
            if isinstance(row, str):
                raise ValueError(f"`{key}` belongs in a monitor's table, such as [supervisor.policy.scene]")
            if isinstance(row, dict) and ANY_OTHER_REASON not in row:
                raise ValueError(
                    f"`{key}` needs a `{ANY_OTHER_REASON}`, for the reasons that it does not list; "
                    "the built-in monitors are scene, steering and objects"
                )
        return policy


class SteeringSettings(Table):
    """The `[steering]` table: whether the steering monitor runs."""

    run: Literal["if-fitted", "always", "never"]


class ObjectSettings(Table):
    """The `[objects]` table: whether and how the object checker runs."""

    run: Literal["if-fitted", "always", "never"]
    rate_hz: float = Field(ge=0.1, le=240)
    score: str
    persist_s: Seconds
    least_height: Share
    model: str
    layout: Literal["", "yolov5", "yolov8", "end-to-end", "detr", "rt-detr"]
    size: list[Annotated[int, Field(ge=32, le=4096)]]
    names: list[str]
    confidence: Share
    aliases: dict[str, list[str]]
    least_support: Share | None = None
    miss_confidence: Share | None = None

    @model_validator(mode="after")
    def _model_is_described(self) -> Self:
        if self.model and not (self.layout and self.names):
            raise ValueError("with a `model`, state its `layout` and the `names` of its classes")
        if len(self.size) not in (0, 2):
            raise ValueError("`size` is a width and a height")
        return self


class DashboardSettings(Table):
    """The `[dashboard]` table: whether and where the dashboard is served."""

    enabled: bool
    host: str
    port: int = Field(ge=1, le=65535)
    open_browser: bool
    folder: str

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/"


class RecordingSettings(Table):
    """The `[recording]` table: the recording's path and size limit."""

    path: str
    max_mb: PositiveFloat
    around_s: float = Field(ge=0, le=MOST_AROUND_S)


class CollectSettings(Table):
    """The `[collect]` table: the nominal drives to record, and the ranges of their conditions."""

    drives: int = Field(ge=1, le=10_000)
    seconds: PositiveSeconds
    metres: float = Field(ge=0, le=1_000_000)
    seed: int = Field(ge=0, lt=2**31)
    sceneries: list[str] = Field(min_length=1)
    ranges: dict[str, tuple[float, float]]

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        if self.drives * self.seconds > MOST_COLLECTED_HOURS * 3600:
            raise ValueError(f"`drives` times `seconds` may be at most {MOST_COLLECTED_HOURS} hours")
        return self


class Settings(Table):
    """All settings, validated."""

    bundle: str
    device: Device
    source: SourceSettings
    camera: CameraSettings
    cameras: dict[Name, CameraMount] = Field({}, max_length=MOST_CAMERAS)
    controller: ControllerSettings
    carla: CarlaSettings
    ros2: Ros2Settings
    prepare: PrepareSettings
    bus: BusSettings
    budgets_ms: dict[str, Milliseconds]
    supervisor: SupervisorSettings
    steering: SteeringSettings
    objects: ObjectSettings
    dashboard: DashboardSettings
    recording: RecordingSettings
    collect: CollectSettings

    @property
    def bundle_path(self) -> Path:
        """Returns the bundle's folder, which is the shipped bundle's if none is set."""
        return Path(self.bundle) if self.bundle else CONFIGS / "bundle"

    @property
    def main_camera(self) -> str:
        """Returns the camera that a steering network steers by: `front`, or else the first."""
        return DEFAULT_CAMERA if DEFAULT_CAMERA in self.cameras else next(iter(self.cameras), DEFAULT_CAMERA)

    @property
    def camera_names(self) -> list[str]:
        """Returns all cameras, with the main one first."""
        return list(dict.fromkeys([self.main_camera, *self.cameras]))

    def mount_of(self, camera: str) -> CameraMount:
        return self.cameras.get(camera) or CameraMount()

    def cameras_of(self, vehicle: str) -> list[str]:
        """Returns the cameras that a vehicle has."""
        return [name for name in self.camera_names if vehicle in (self.mount_of(name).vehicles or [vehicle])]

    def bundle_of(self, camera: str) -> Path:
        """Returns the folder of a camera's bundle."""
        return Path(own) if (own := self.mount_of(camera).bundle) else self.bundle_path

    def yaw_of(self, camera: str) -> float:
        """Returns where a simulator's camera points, in degrees to the right of straight ahead."""
        stated = self.mount_of(camera).yaw_deg
        return USUAL_YAWS_DEG.get(camera, 0.0) if stated is None else stated

    def yaws_of(self, vehicle: str) -> dict[str, float]:
        """Returns a vehicle's cameras, each with its yaw."""
        return {camera: self.yaw_of(camera) for camera in self.cameras_of(vehicle)}

    def for_one_camera(self, camera: str) -> "Settings":
        """Returns a copy that has no `[cameras]`, and this camera's bundle at the top level."""
        return self.model_copy(update={"bundle": self.mount_of(camera).bundle or self.bundle, "cameras": {}}, deep=True)


def load_settings(path: Path | str | None = None, **overrides: Any) -> Settings:
    """Loads the defaults, overlaid by the file, then by CARLA_HOST and CARLA_PORT, then by `overrides`.

    `overrides` has the file's shape. A value of None in it changes nothing.
    """
    fields = read_toml(CONFIGS / "default.toml")
    if path is not None:
        path = Path(path)
        settings = validate(Settings, _overlay(fields, read_toml(path)), path)
        fields = settings.model_dump()
        paths = [(fields, "bundle"), (fields["source"], "drive"), (fields["recording"], "path")]
        paths += [(fields["controller"], "model"), (fields["objects"], "model"), (fields["dashboard"], "folder")]
        paths += [(mount, "bundle") for mount in fields["cameras"].values()]
        if settings.controller.function.rpartition(":")[0].endswith(".py"):
            paths.append((fields["controller"], "function"))
        if settings.source.scenario.endswith(".toml"):
            paths.append((fields["source"], "scenario"))
        for table, key in paths:
            table[key] = table[key] and str(path.parent.resolve() / Path(table[key]).expanduser())
    server = {key: os.environ.get(f"CARLA_{key.upper()}") or None for key in ("host", "port")}
    fields = validate(Settings, _overlay(fields, {"carla": server}), "CARLA_HOST or CARLA_PORT").model_dump()
    return validate(Settings, _overlay(fields, overrides), "options")


def given_settings(settings: Settings | None) -> Settings:
    """Returns a copy of the settings that a function was given, or the defaults for None."""
    if not isinstance(settings, Settings | None):
        raise UserError(f"`settings` must come from load_settings, and {settings!r} does not")
    return settings.model_copy(deep=True) if settings else load_settings()


def _overlay(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _overlay(base[key], value)
        elif value is not None:
            merged[key] = str(value) if isinstance(value, Path) else value
    return merged
