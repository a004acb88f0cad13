"""The scores of held-out nominal footage, from which p-values and thresholds come, and their file in a bundle."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from drivewatch.arrays import Array, arrays_from_bytes, arrays_to_bytes
from drivewatch.bundle import Bundle
from drivewatch.manifest import Scene
from drivewatch_monitor.scene.accepted import Accepted
from drivewatch_monitor.stats.calibration import Series
from drivewatch_monitor.stats.surprise import SurpriseScale, combined_surprise

MAX_TABLE = 10_000
FORMAT_1_SUSTAINED_SHARE = 0.6


@dataclass(frozen=True)
class HeldOut:
    """The scores of held-out stretches, and the false alarms that the user has accepted."""

    stretches: list[Series]
    accepted: Accepted | None = None

    def of_unit(self, unit: int) -> Iterator[Series]:
        """Yields one unit's scores for each stretch that the unit was not trained on."""
        for stretch in self.stretches:
            if np.isfinite(column := stretch.scores[:, unit]).all():
                yield Series(column, stretch.interval_s)

    def complete(self) -> list[Series]:
        """Returns the stretches that no unit was trained on."""
        return [stretch for stretch in self.stretches if np.isfinite(stretch.scores).all()]

    def tables(self) -> list[Array]:
        """Returns each unit's sorted scores, evenly thinned to at most `MAX_TABLE`."""
        tables = []
        for unit in range(self.stretches[0].scores.shape[1]):
            scores = np.sort(np.concatenate([stretch.scores for stretch in self.of_unit(unit)]))
            tables.append(scores[np.linspace(0, len(scores) - 1, min(MAX_TABLE, len(scores))).round().astype(int)])
        return tables

    def to_bytes(self) -> bytes:
        arrays: dict[str, Any] = {
            "series": np.concatenate([stretch.scores for stretch in self.stretches]).T.astype(np.float16, order="C"),
            "lengths": [len(stretch.scores) for stretch in self.stretches],
            "intervals_s": [stretch.interval_s for stretch in self.stretches],
        }
        if self.accepted:
            arrays |= {"centres": self.accepted.centres, "allowances": self.accepted.allowances}
        return arrays_to_bytes(arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> "HeldOut":
        arrays = arrays_from_bytes(data)
        parts = np.split(arrays["series"].T.astype(np.float64), np.cumsum(arrays["lengths"])[:-1])
        stretches = [Series(*pair) for pair in zip(parts, arrays["intervals_s"].tolist(), strict=True)]
        return cls(stretches, Accepted(arrays["centres"], arrays["allowances"]) if "centres" in arrays else None)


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
