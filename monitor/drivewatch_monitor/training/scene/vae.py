"""The default method's β-VAE, on the trunk's features. Its latent code has a supervised unit for each factor."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from drivewatch.progress import ProgressBar

HIDDEN = (192, 96)
FREE_UNITS = 16
BETA = 1.4
BATCH = 128
ELBO_WEIGHT = 0.3
FEATURE_NOISE, OTHER_PLACE = 0.4, 0.5
"""Inputs are jittered by white noise, and by up to this share of the difference between two nominal frames."""
JITTERS = 8192
FALSE_POSITIVE_WEIGHT = 2.0
"""How much more a unit pays for rising without cause than for any other error."""


def unit_kl(mean: Tensor, log_variance: Tensor) -> Tensor:
    """Returns each unit's KL divergence from the prior: (μ² + σ² − log σ² − 1) / 2."""
    return (mean.square() + log_variance.exp() - log_variance - 1) / 2


def draw(mean: Tensor, log_variance: Tensor) -> Tensor:
    """Samples a latent code by the reparameterisation trick."""
    return mean + torch.randn_like(mean) * (log_variance / 2).exp()


class Code(NamedTuple):
    """A latent code: the supervised factor units, and the posterior of the free units."""

    factors: Tensor
    mean: Tensor
    log_variance: Tensor


class FactorVae(nn.Module):
    """A β-VAE on the trunk's features, with a supervised unit for each factor beside its free units."""

    def __init__(self, features: Tensor, factor_units: int) -> None:
        super().__init__()
        width, self.factor_units = features.shape[1], factor_units
        self.centre = nn.Parameter(features.mean(0), requires_grad=False)
        self.spread = nn.Parameter(features.std(0) + 0.01, requires_grad=False)
        self.encoder = nn.Sequential(
            nn.Linear(width, HIDDEN[0]),
            nn.SiLU(),
            nn.Linear(*HIDDEN),
            nn.SiLU(),
            nn.Linear(HIDDEN[1], factor_units + 2 * FREE_UNITS),
        )
        self.decoder = nn.Sequential(nn.Linear(factor_units + FREE_UNITS, 48), nn.SiLU(), nn.Linear(48, width))

    def standardise(self, features: Tensor) -> Tensor:
        return ((features - self.centre) / self.spread).clamp(-6, 6)

    def forward(self, standardised: Tensor) -> Code:
        return Code(*self.encoder(standardised).split([self.factor_units, FREE_UNITS, FREE_UNITS], dim=1))

    def loss(self, standardised: Tensor, jittered: Tensor, targets: Tensor) -> Tensor:
        """Returns the β-weighted negative ELBO per feature, plus the factor units' error. NaN targets are ignored."""
        code = self(jittered)
        log_variance = code.log_variance.clamp(-8, 4)
        decoded = self.decoder(torch.cat([code.factors, draw(code.mean, log_variance)], dim=1))
        squared_error = (decoded - standardised).square().sum(1) / 2
        negative_elbo = (squared_error + BETA * unit_kl(code.mean, log_variance).sum(1)).mean() / standardised.shape[1]
        errors = functional.smooth_l1_loss(code.factors, targets.nan_to_num(), reduction="none", beta=0.2)
        weights = ~targets.isnan() * torch.where((targets == 0) & (code.factors > 0), FALSE_POSITIVE_WEIGHT, 1)
        total: Tensor = ELBO_WEIGHT * negative_elbo + (errors * weights).sum(1).mean()
        return total


def train_vae(features: Tensor, targets: Tensor, nominal: Tensor, steps: int, track: ProgressBar) -> FactorVae:
    """Trains a `FactorVae` on jittered features, and returns it frozen."""
    vae = FactorVae(features, targets.shape[1])
    standardised = vae.standardise(features)
    here, there = vae.standardise(nominal)[torch.randint(len(nominal), (2, JITTERS))]
    noise = FEATURE_NOISE * torch.randn_like(here) + OTHER_PLACE * torch.rand(JITTERS, 1) * (there - here)
    optimiser = torch.optim.AdamW(vae.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps, pct_start=0.15)
    for step in track(range(steps), "Training the β-VAE", steps):
        rows, start = torch.randint(len(features), (BATCH,)), step * BATCH % JITTERS
        batch = standardised[rows]
        optimiser.zero_grad()
        vae.loss(batch, batch + noise[start : start + BATCH], targets[rows]).backward()
        optimiser.step()
        schedule.step()
    return vae.requires_grad_(False).eval()
