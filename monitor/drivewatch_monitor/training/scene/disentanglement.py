"""The paper's ways of choosing a β-VAE and its units, from frames that are partitioned by factor level."""

import numpy as np
from sklearn.metrics import mutual_info_score

from drivewatch.arrays import Array

DETECTOR_UNITS = 9
LEVELS = 3
UNIT_BINS = 20


def levels(values: Array, count: int = LEVELS) -> Array:
    """Returns which of `count` equal parts of their range each value lies in."""
    return np.digitize(values, np.linspace(values.min(), values.max(), count + 1)[1:-1])


def mutual_information_gap(means: Array, partitions: dict[str, Array]) -> float:
    """Returns MIG (Chen et al., 2018): the mean over factors v of (I(z₁; v) − I(z₂; v)) / H(v).

    z₁ and z₂ are the two units that tell most about v. `means` has a row per frame and a column per unit.
    """
    units = [levels(column, UNIT_BINS) for column in means.T]
    gaps = []
    for level in partitions.values():
        *_, second, first = sorted(mutual_info_score(level, unit) for unit in units)
        gaps.append((first - second) / mutual_info_score(level, level))
    return float(np.mean(gaps))


def detector_units(kl: Array) -> list[int]:
    """Returns the most informative units: those furthest from the prior on average."""
    return sorted(np.argsort(-kl.mean(0))[:DETECTOR_UNITS].tolist())


def reasoner_units(kl: Array, candidates: list[int], partitions: dict[str, Array]) -> dict[str, int]:
    """Returns, for each factor, the detector unit whose mean KL varies most across the factor's levels.

    No unit serves two factors.
    """
    variation = {
        (name, unit): float(np.var([kl[level == each, unit].mean() for each in np.unique(level)]))
        for name, level in partitions.items()
        for unit in candidates
    }
    chosen: dict[str, int] = {}
    for name, unit in sorted(variation, key=variation.__getitem__, reverse=True):
        if name not in chosen and unit not in chosen.values():
            chosen[name] = unit
    return chosen
