"""Linear discriminants, which recognise a rendered or filmed shift that only resembles the one that was taught.

The β-VAE's units answer to the very styles that they were shown, and stay at zero for much else. A projection on a
factor's mean direction still rises when only a part of its effect is there.
"""

import torch
from torch import Tensor, nn

from drivewatch_monitor.training.scene.augmentation import MILDEST, Factor

SHRINKAGE = 0.02
OTHER_SHIFTS_WEIGHT = 2.0
LEAST_SAMPLES = 5
UNCONTESTED, CONTESTED = 0.15, 0.35
"""As a unit of another name rises from one value to the other, the discriminant gives way to it."""


class Discriminants(nn.Module):
    """Projects the scene features on a linear discriminant for each factor that has one."""

    def __init__(self, factors: list[Factor], scene: Tensor, targets: Tensor) -> None:
        """Fits Fisher's discriminant for each factor that asks for one, against nominal and all other shifts."""
        super().__init__()
        shown = targets.nan_to_num() >= MILDEST
        nominal, alone = ~shown.any(1), shown.sum(1) == 1
        centre, spread = scene[nominal].mean(0), scene[nominal].std(0) + 0.01
        standardised = ((scene - centre) / spread).double()
        common = standardised[nominal].T.cov() + SHRINKAGE * torch.eye(scene.shape[1])
        rivals = torch.tensor([[ours.name != theirs.name for ours in factors] for theirs in factors])
        linear = [unit for unit, factor in enumerate(factors) if factor.linear]
        weights = torch.zeros(scene.shape[1], len(factors))
        for unit in linear:
            if (ours := alone & shown[:, unit]).sum() >= LEAST_SAMPLES:
                others = standardised[alone & shown[:, rivals[:, unit]].any(1)]
                scatter = common + standardised[ours].T.cov() + OTHER_SHIFTS_WEIGHT * others.T @ others / len(others)
                mean = standardised[ours].mean(0)
                direction = torch.linalg.solve(scatter, mean)
                weights[:, unit] = direction / (mean @ direction) / spread
        self.centre = nn.Parameter(centre, requires_grad=False)
        self.weights = nn.Parameter(weights[:, linear], requires_grad=False)
        self.rival_units = nn.Parameter(rivals[:, linear].float(), requires_grad=False)
        self.rival_discriminants = nn.Parameter(rivals[linear][:, linear].float(), requires_grad=False)

    def forward(self, scene: Tensor, strengths: Tensor) -> Tensor:
        """Returns each projection as a share of its factor's mean shift, or 0 where another factor's is higher."""
        projections = ((scene - self.centre) @ self.weights).clamp(0, 1)
        contest = (strengths[:, :, None] * self.rival_units).amax(1)
        projections = projections * ((CONTESTED - contest) / (CONTESTED - UNCONTESTED)).clamp(0, 1)
        return projections * ((projections[:, :, None] * self.rival_discriminants).amax(1) <= projections)
