"""Units for labelled factors that have no synthetic overlay, which go on rising beyond the labelled range.

A network that has seen a factor only within a range levels off at its ends. So this head is also shown features that
are moved further along the direction in which the factor moves them. It reads only those of the trunk's first layer,
since deeper ones level off too.
"""

import torch
from torch import Tensor, nn

from drivewatch_monitor.training.scene.augmentation import LABELLED_SPAN, Factor

STEPS, BATCH = 1200, 256
FARTHEST_SPANS = 4.0
FAR_FEATURE = 10.0
SHALLOW_FEATURES = 3 * 16
"""Three statistics for each channel of the trunk's first layer."""
LEGIBLE, ILLEGIBLE = 0.6, 0.85


class LabelledFactors(nn.Module):
    """A small network that predicts labelled factors from the trunk's shallowest features."""

    def __init__(self, features: Tensor, units: int) -> None:
        super().__init__()
        self.centre = nn.Parameter(features.mean(0), requires_grad=False)
        self.spread = nn.Parameter(features.std(0) + 0.02, requires_grad=False)
        self.layers = nn.Sequential(nn.Linear(features.shape[1], 48), nn.ReLU(), nn.Linear(48, units))

    def values(self, features: Tensor) -> Tensor:
        values: Tensor = self.layers(((features - self.centre) / self.spread).clamp(-FAR_FEATURE, FAR_FEATURE))
        return values

    def forward(self, scene: Tensor, factors: Tensor) -> Tensor:
        """Returns the β-VAE's factor units, with this network's values in place of the last ones.

        They fade out under a severe shift of another name, which leaves too little of the image to read them from.
        """
        values = self.values(scene[:, :SHALLOW_FEATURES])
        severity = factors[:, 1 : -values.shape[1]].amax(1, keepdim=True)
        legible = ((ILLEGIBLE - severity) / (ILLEGIBLE - LEGIBLE)).clamp(0, 1)
        return torch.cat([factors[:, : -values.shape[1]], values * legible], dim=1)


def fit_labelled_factors(
    factors: list[Factor], nominal_samples: tuple[Tensor, Tensor], shifted_samples: tuple[Tensor, Tensor]
) -> LabelledFactors | None:
    """Fits the units, if any, on the β-VAE's inputs and targets. Under an overlay a unit should keep to its label."""
    units = sum(factor.labels is not None and factor.overlay is None for factor in factors)
    if not units:
        return None
    inputs, targets = (torch.cat(each) for each in zip(nominal_samples, shifted_samples, strict=True))
    features, targets, nominal = inputs[:, :SHALLOW_FEATURES], targets[:, -units:], slice(len(nominal_samples[0]))
    head, graded, goals = LabelledFactors(features, units), ~targets.isnan(), targets.nan_to_num()
    # Each feature's slope against all the labels together, so that a factor is not credited with another's effect.
    known = goals[nominal] - goals[nominal].mean(0)
    slopes = torch.linalg.pinv(known, rtol=1e-3) @ (features[nominal] - features[nominal].mean(0))
    mixing = torch.linalg.pinv(known, rtol=1e-3) @ known  # the rising and the falling unit of one factor move together
    optimiser = torch.optim.AdamW(head.layers.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, total_steps=STEPS)
    for _ in range(STEPS):
        rows, unit = torch.randint(len(features), (BATCH,)), torch.randint(targets.shape[1], (BATCH,))
        move = (torch.rand(BATCH, 1) < 0.4) * (2 * torch.rand(BATCH, 1) - 1) * FARTHEST_SPANS * LABELLED_SPAN
        move = move / mixing.diagonal()[unit, None].clamp_min(0.1)
        # Real features do not all keep their slope: some level off, and some steepen.
        moved = features[rows] + move * slopes[unit] * 2 * torch.rand(BATCH, features.shape[1])
        errors = nn.functional.smooth_l1_loss(
            head.values(moved), goals[rows] + move * mixing[unit], reduction="none", beta=0.05
        )
        optimiser.zero_grad()
        (errors * graded[rows]).mean().backward()
        optimiser.step()
        schedule.step()
    return head.requires_grad_(False).eval()
