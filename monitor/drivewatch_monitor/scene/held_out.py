"""The scene monitor's calibration file: its held-out scores, or for older bundles their sorted tables."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from drivewatch.arrays import Array, arrays_from_bytes, arrays_to_bytes
from drivewatch.bundle import Bundle
from drivewatch.manifest import Scene
from drivewatch_monitor.scene.accepted import Accepted
from drivewatch_monitor.stats.held_out import HeldOutScores
from drivewatch_monitor.stats.surprise import SurpriseScale, combined_surprise

FORMAT_1_SUSTAINED_SHARE = 0.6


@dataclass(frozen=True)
class HeldOut(HeldOutScores):
    """The scene monitor's held-out scores, and the false alarms that the user has accepted."""

    accepted: Accepted | None = None

    def to_arrays(self) -> dict[str, Any]:
        if self.accepted is None:
            return super().to_arrays()
        return super().to_arrays() | {"centres": self.accepted.centres, "allowances": self.accepted.allowances}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        accepted = Accepted(arrays["centres"], arrays["allowances"]) if "centres" in arrays else None
        return cls(HeldOutScores.from_arrays(arrays).stretches, accepted)


@dataclass(frozen=True)
class Calibration:
    """What a running monitor needs of a calibration: thresholds, sorted scores and accepted alarms."""

    scene: Scene
    tables: list[Array]
    accepted: Accepted | None = None


def table_bytes(tables: list[Array]) -> bytes:
    """Returns the calibration file of a bundle that keeps only sorted scores: the paper's method, and format 1."""
    return arrays_to_bytes({"scores": np.array(tables, np.float32)})


def read_calibration(bundle: Bundle) -> Calibration:
    scene, data = bundle.manifest.scene, bundle.scene.calibration
    if scene.pretrained:
        held_out = HeldOut.from_bytes(data)
        return Calibration(scene, held_out.tables(), held_out.accepted)
    tables = list(arrays_from_bytes(data)["scores"].astype(np.float64))
    return Calibration(_with_sustained_levels(scene, tables) if scene.method == "default" else scene, tables)


def _with_sustained_levels(scene: Scene, tables: list[Array]) -> Scene:
    """Returns a scene of bundle format 1 with a sustained level for each channel.

    That format does not keep its scores in order of time, so the level is one that held-out frames hardly ever reach.
    """
    channels = {}
    for name, channel in scene.channels.items():
        rare = [
            SurpriseScale(table, unit.tail_scale)(table[math.floor(0.999 * (len(table) - 1))])
            for unit, table in zip(scene.units, tables, strict=True)
            if unit.channel == name
        ]
        sudden_level = channel.max_surprise / 1.5  # format 1's weight of one frame
        level = min(sudden_level, max(FORMAT_1_SUSTAINED_SHARE * sudden_level, combined_surprise(rare)))
        channels[name] = channel.model_copy(update={"sustained_level": level})
    return scene.model_copy(update={"channels": channels})
