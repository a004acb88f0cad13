"""The scores of held-out nominal footage, from which p-values and thresholds come."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from drivewatch.arrays import Array, arrays_from_bytes, arrays_to_bytes
from drivewatch_monitor.stats.calibration import Series

MAX_TABLE = 10_000


@dataclass(frozen=True)
class HeldOutScores:
    """The scores of held-out stretches, with a column for each unit."""

    stretches: list[Series]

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

    def to_arrays(self) -> dict[str, Any]:
        return {
            "series": np.concatenate([stretch.scores for stretch in self.stretches]).T.astype(np.float16, order="C"),
            "lengths": [len(stretch.scores) for stretch in self.stretches],
            "intervals_s": [stretch.interval_s for stretch in self.stretches],
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        parts = np.split(arrays["series"].T.astype(np.float64), np.cumsum(arrays["lengths"])[:-1])
        return cls([Series(*pair) for pair in zip(parts, arrays["intervals_s"].tolist(), strict=True)])

    def to_bytes(self) -> bytes:
        return arrays_to_bytes(self.to_arrays())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls.from_arrays(arrays_from_bytes(data))
