"""False alarms that the user has accepted, remembered so that similar frames raise no alarm again."""

import numpy as np

from drivewatch.arrays import Array

MOST_CENTRES = 256
SAME_WITHIN, ALIKE_WITHIN = 0.5, 0.65
"""Shares of a frame's distance from nominal: within one it shares a centre, and within the other it is accepted."""
NOMINAL_DISTANCE = 1.0
"""A frame may always differ from a centre by as much as nominal frames differ from their mean."""


class Accepted:
    """Clusters of accepted frames, which lower the scores of similar frames.

    A frame is similar if it lies close to a cluster's centre, and nearer to it than to nominal.

    The thresholds stay where they were. So any other shift is caught as before, also on top of an accepted scene.
    """

    def __init__(self, centres: Array, allowances: Array) -> None:
        """Takes two arrays with a row per centre.

        `centres` has embeddings, and `allowances` has how far each unit's score may exceed its usual limit there.
        """
        self.centres, self.allowances = centres.astype(np.float32), allowances.astype(np.float32)
        self.squares = np.square(self.centres).mean(1)

    def allowance(self, embedding: Array) -> Array:
        """Returns what to subtract from each unit's score. Distances are per feature, as the scene distance is."""
        square = float(np.square(embedding).mean())
        gaps = self.squares + square - 2 * np.einsum("ij,j->i", self.centres, embedding) / len(embedding)
        alike = gaps < min(square, max(ALIKE_WITHIN**2 * square, NOMINAL_DISTANCE**2))
        largest: Array = self.allowances[alike].max(0, initial=0)
        return largest


def accept(earlier: Accepted | None, embeddings: Array, excesses: Array) -> Accepted:
    """Returns `earlier` with clusters added for these frames, chosen by farthest-point sampling.

    `excesses` says how far each frame's scores lay over the limits.
    """
    lengths = np.linalg.norm(embeddings, axis=1) + 1e-6
    gaps, owners = np.full(len(embeddings), np.inf), np.zeros(len(embeddings), int)
    for _ in range(MOST_CENTRES):
        if gaps[farthest := int(gaps.argmax())] <= SAME_WITHIN:
            break
        from_here = np.linalg.norm(embeddings - embeddings[farthest], axis=1) / lengths
        owners[from_here < gaps] = farthest
        gaps = np.minimum(gaps, from_here)
    groups = [owners == owner for owner in np.unique(owners)]
    centres = np.array([embeddings[group].mean(0) for group in groups])
    allowances = np.array([excesses[group].max(0) for group in groups]).clip(0)
    if earlier:
        return Accepted(np.vstack([earlier.centres, centres]), np.vstack([earlier.allowances, allowances]))
    return Accepted(centres, allowances)
