"""Whitening, which turns a Mahalanobis distance into a plain length."""

import numpy as np

from drivewatch.arrays import Array


def whitening_matrix(deviations: Array, ridge: float) -> Array:
    """Returns W with W Wᵀ = (Σ + ridge · I)⁻¹, where Σ is the covariance of these deviations from a mean.

    Samples lie along the last axis but one, and any axes before that hold separate models. W is triangular, so it
    compresses to half the size.
    """
    deviations = deviations.astype(np.float64)
    covariance = deviations.swapaxes(-1, -2) @ deviations / deviations.shape[-2]
    return np.linalg.cholesky(np.linalg.inv(covariance + ridge * np.eye(deviations.shape[-1])))
