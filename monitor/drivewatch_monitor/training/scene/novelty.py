"""Mahalanobis distances of the trunk's features from nominal: for the whole scene, for the road, and for each cell."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from drivewatch_monitor.scene.encoder import GRID
from drivewatch_monitor.stats.whitening import whitening_matrix

SHRINKAGE = 0.1
LEAST_SPREAD = 0.01
"""Keeps a channel that nominal frames never excite from magnifying a trifle."""
GRID_QUANTILES = (0.9, 0.995)


class Whitening(nn.Module):
    """Maps features to a space where the nominal ones have zero mean and, but for shrinkage, unit covariance."""

    def __init__(self, nominal: Tensor) -> None:
        """Fits the whitening to nominal features.

        `nominal` has samples along its last axis but one. Any axes before that hold separate models.
        """
        super().__init__()
        centre = nominal.mean(-2, keepdim=True)
        spread = nominal.std(-2, keepdim=True) + LEAST_SPREAD
        standardised = (nominal - centre) / spread
        # Shrinkage towards the identity is a ridge on a covariance that is scaled down to match.
        matrix = whitening_matrix(standardised.numpy() * (1 - SHRINKAGE) ** 0.5, ridge=SHRINKAGE)
        self.centre = nn.Parameter(centre, requires_grad=False)
        self.spread = nn.Parameter(spread, requires_grad=False)
        # Half precision halves the bundle's share of it.
        self.matrix = nn.Parameter(torch.from_numpy(matrix).half(), requires_grad=False)

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.centre) / self.spread @ self.matrix.float()


def length(whitened: Tensor) -> Tensor:
    """Returns the Mahalanobis distance per feature, which is a little under 1 for nominal frames."""
    return whitened.square().mean(-1).sqrt()


class Distances(NamedTuple):
    """The Mahalanobis distances of a batch, and its whitened scene features."""

    scores: Tensor
    """A column for the scene, and one for the road."""
    embedding: Tensor


class Novelty(nn.Module):
    """Measures the Mahalanobis distance from nominal of the whole scene, and of the road."""

    def __init__(self, scene: Tensor, road: Tensor) -> None:
        super().__init__()
        self.scene, self.road = Whitening(scene), Whitening(road.flatten(0, 1))

    def forward(self, scene: Tensor, road: Tensor) -> Distances:
        """Returns the distances, where the road's is that of its more familiar side.

        A kerb or a passing lorry changes one side, and another town changes both.
        """
        embedding = self.scene(scene)
        return Distances(torch.stack([length(embedding), length(self.road(road)).amin(1)], dim=1), embedding)


class Grid(nn.Module):
    """Scores how unfamiliar each cell is for its row: 0 for nine in ten nominal cells, and 1 far outside them."""

    def __init__(self, cells: Tensor) -> None:
        super().__init__()
        self.whitening = Whitening(self._by_row(cells))
        usual, rare = torch.quantile(length(self.whitening(self._by_row(cells))), torch.tensor(GRID_QUANTILES), 1, True)
        self.start = nn.Parameter(usual, requires_grad=False)
        self.span = nn.Parameter((3 * (rare - usual)).clamp(0.5, 2), requires_grad=False)

    @staticmethod
    def _by_row(cells: Tensor) -> Tensor:
        return torch.unflatten(cells, 1, GRID[::-1]).transpose(0, 1).flatten(1, 2)

    def forward(self, cells: Tensor) -> Tensor:
        """Returns the grid for a batch of one."""
        return torch.clamp((length(self.whitening(self._by_row(cells))) - self.start) / self.span, 0, 1)[None]
