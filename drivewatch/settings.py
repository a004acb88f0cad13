"""The settings: `configs/default.toml`, overlaid by the user's file. That file documents each key."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import drivewatch_configs
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from drivewatch.manifest import Device
from drivewatch.toml_file import Table, read_toml, validate

CONFIGS = Path(drivewatch_configs.__file__).parent
Share = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[float, Field(ge=0, le=86_400)]
PositiveSeconds = Annotated[float, Field(gt=0, le=86_400)]
Milliseconds = Annotated[float, Field(gt=0, le=86_400_000)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
MOST_COLLECTED_HOURS = 200
Address = Annotated[str, Field(pattern=r"^(tcp://.+:\d+|ipc://.+)$")]


class SourceSettings(Table):
    """The `[source]` table: where frames come from."""

    kind: Literal["embedded", "carla", "replay"]
    scenario: str
    drive: str
    start_s: NonNegativeFloat
    seconds: NonNegativeFloat

    @model_validator(mode="after")
    def _drive_goes_with_replay(self) -> Self:
        if bool(self.drive) != (self.kind == "replay"):
            raise ValueError('`drive` and kind = "replay" go together')
        return self


class CameraSettings(Table):
    """The `[camera]` table: the image size and the frame rate."""

    width: int = Field(ge=64, le=3840)
    height: int = Field(ge=32, le=2160)
    fps: float = Field(ge=1, le=240)


class CarlaSettings(Table):
    """The `[carla]` table: how to reach a CARLA server, and the ego and camera to use on it."""

    host: str = Field(pattern=r"^[\w.-]+(, ?[\w.-]+)*$")
    port: int = Field(ge=1, le=65535)
    mode: Literal["auto", "owner", "attach"]
    roles: list[str] = Field(min_length=1)
    vehicle: str
    fov: float = Field(gt=10, lt=170)
    camera_forward_m: float
    camera_up_m: float
    timeout_s: float = Field(ge=1, le=86_400)
    any_version: bool

    @property
    def hosts(self) -> list[str]:
        """Returns the hosts to try, which `host` lists with commas between them."""
        return [host.strip() for host in self.host.split(",")]


class PrepareSettings(Table):
    """The `[prepare]` table: the number of training steps."""

    steps: int = Field(ge=0, le=10_000_000)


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
    slow_share: Share
    stop_after_s: Seconds
    resume_after_s: Seconds
    creep_after_s: Seconds
    creep_s: PositiveSeconds
    creep_share: Share
    creeps: NonNegativeInt


class ObjectSettings(Table):
    """The `[objects]` table: whether and how the object checker runs."""

    run: Literal["if-fitted", "always", "never"]
    rate_hz: float = Field(ge=0.1, le=240)
    score: str
    persist_s: Seconds
    least_height: Share


class DashboardSettings(Table):
    """The `[dashboard]` table: whether and where the dashboard is served."""

    enabled: bool
    host: str
    port: int = Field(ge=1, le=65535)
    open_browser: bool

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/"


class RecordingSettings(Table):
    """The `[recording]` table: the recording's path and size limit."""

    path: str
    max_mb: PositiveFloat


class CollectSettings(Table):
    """The `[collect]` table: the nominal drives to record, and the ranges of their conditions."""

    drives: int = Field(ge=1, le=10_000)
    seconds: PositiveSeconds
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
    carla: CarlaSettings
    prepare: PrepareSettings
    bus: BusSettings
    budgets_ms: dict[str, Milliseconds]
    supervisor: SupervisorSettings
    objects: ObjectSettings
    dashboard: DashboardSettings
    recording: RecordingSettings
    collect: CollectSettings

    @property
    def bundle_path(self) -> Path:
        """Returns the bundle's folder, which is the shipped bundle's if none is set."""
        return Path(self.bundle) if self.bundle else CONFIGS / "bundle"


def load_settings(path: Path | None = None, **overrides: Any) -> Settings:
    """Loads the defaults, overlaid by the file, then by CARLA_HOST and CARLA_PORT, then by `overrides`.

    `overrides` has the file's shape. A value of None in it changes nothing.
    """
    fields = read_toml(CONFIGS / "default.toml")
    if path is not None:
        settings = validate(Settings, _overlay(fields, read_toml(path)), path)
        fields = settings.model_dump()
        paths = [(fields, "bundle"), (fields["source"], "drive"), (fields["recording"], "path")]
        if settings.source.scenario.endswith(".toml"):
            paths.append((fields["source"], "scenario"))
        for table, key in paths:
            table[key] = table[key] and str(path.parent.resolve() / Path(table[key]).expanduser())
    server = {key: os.environ.get(f"CARLA_{key.upper()}") or None for key in ("host", "port")}
    fields = validate(Settings, _overlay(fields, {"carla": server}), "CARLA_HOST or CARLA_PORT").model_dump()
    return validate(Settings, _overlay(fields, overrides), "options")


def _overlay(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _overlay(base[key], value)
        elif value is not None:
            merged[key] = str(value) if isinstance(value, Path) else value
    return merged
