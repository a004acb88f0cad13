"""Percentiles of latencies."""

import statistics
from collections.abc import Collection

from pydantic import BaseModel


class Percentiles(BaseModel):
    """The median and the tail of some latencies."""

    p50: float
    p99: float
    p999: float
    count: int

    @classmethod
    def of(cls, values_ms: Collection[float]) -> "Percentiles | None":
        """Returns their percentiles, or None if there are fewer than two."""
        if len(values_ms) < 2:
            return None
        cuts = statistics.quantiles(values_ms, n=1000, method="inclusive")
        return cls(p50=cuts[499], p99=cuts[989], p999=cuts[998], count=len(values_ms))
