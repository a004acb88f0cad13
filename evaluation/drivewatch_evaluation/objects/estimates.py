"""Figures with 95% intervals from resampling whole images."""

import warnings

import numpy as np
from pydantic import BaseModel

from drivewatch.arrays import Array

RESAMPLES = 1000


def resample_weights(images: int) -> Array:
    """Returns how often each image occurs: in the first row once, and in each other as in one resample."""
    return np.vstack([np.ones(images), np.random.default_rng(0).multinomial(images, [1 / images] * images, RESAMPLES)])


def _finite_or_none(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


class Estimate(BaseModel):
    """A metric with its 95% bootstrap interval. A field is null where the images hold nothing to measure it on."""

    value: float | None
    low: float | None
    high: float | None

    @classmethod
    def of(cls, values: Array) -> "Estimate":
        """Returns the estimate from a metric's values: first on the images as they are, then on each resample."""
        with warnings.catch_warnings(action="ignore"):
            low, high = np.nanquantile(values[1:], (0.025, 0.975))
        return cls(value=_finite_or_none(values[0]), low=_finite_or_none(low), high=_finite_or_none(high))
