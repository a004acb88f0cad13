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
    width: int = Field(ge=64, le=3840)
    height: int = Field(ge=32, le=2160)
    fps: float = Field(ge=1, le=240)


class CarlaSettings(Table):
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
        return [host.strip() for host in self.host.split(",")]


class PrepareSettings(Table):
    steps: int = Field(ge=0, le=10_000_000)


class BusSettings(Table):
    publish: Address
    subscribe: Address
    gateway: Address
    max_age_s: PositiveSeconds


class SupervisorSettings(Table):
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
    run: Literal["if-fitted", "always", "never"]
    rate_hz: float = Field(ge=0.1, le=240)
    score: str
    persist_s: Seconds
    least_height: Share


class DashboardSettings(Table):
    enabled: bool
    host: str
    port: int = Field(ge=1, le=65535)
    open_browser: bool

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/"


class RecordingSettings(Table):
    path: str
    max_mb: PositiveFloat


class CollectSettings(Table):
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
        return Path(self.bundle) if self.bundle else CONFIGS / "bundle"


def load_settings(path: Path | None = None, **overrides: Any) -> Settings:
    """`overrides` has the file's shape, and wins over it. A value of None in it changes nothing."""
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
