"""The default method's β-VAE, whose latent code has a supervised unit per factor beside its free units."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

VIEW = (128, 64)
PLANES = 5
CHANNELS = (16, 32, 48, 64)
SHALLOW_FEATURES = 3 * (PLANES + CHANNELS[0])
FREE_UNITS = 16
BETA = 1.4
THUMBNAIL = 4
ELBO_WEIGHT = 0.3
CRYING_WOLF = 2.0
"""How much more a unit pays for rising without cause than for any other error."""


def unit_kl(mean: Tensor, log_variance: Tensor) -> Tensor:
    """Each unit's KL divergence from the prior: (μ² + σ² − log σ² − 1) / 2."""
    return (mean.square() + log_variance.exp() - log_variance - 1) / 2


def draw(mean: Tensor, log_variance: Tensor) -> Tensor:
    return mean + torch.randn_like(mean) * (log_variance / 2).exp()


def planes(views: Tensor) -> Tensor:
    """Byte pictures as floats in [0, 1], channels first."""
    return views.permute(0, 3, 1, 2).float().div_(255)


class Moments(torch.autograd.Function):
    """Mean and mean square along axis 2. The backward pass is one fused operation, where autograd's takes six."""

    @staticmethod
    def forward(context: Any, values: Tensor) -> tuple[Tensor, Tensor]:
        context.save_for_backward(values)
        return values.mean(2), (values * values).mean(2)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        (values,) = context.saved_tensors
        of_mean, of_square = (gradient.unsqueeze(2) / values.shape[2] for gradient in gradients)
        return torch.addcmul(of_mean, values, 2 * of_square)


def texture(maps: Tensor) -> Tensor:
    """Each channel's mean in the upper and the lower half, and its log deviation: what is there, more than where."""
    means, squares = Moments.apply(maps.permute(0, 2, 3, 1).reshape(len(maps), 2, -1, maps.shape[1]))
    variance = (squares.mean(1) - means.mean(1).square()).clamp_min(0)
    return torch.cat([means.flatten(1), (variance + 1e-4).log() / 2], dim=1)


class FactorVae(nn.Module):
    def __init__(self, factor_units: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(before, after, 3, 2, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU(inplace=True))
            for before, after in zip((PLANES, *CHANNELS), CHANNELS, strict=False)
        )
        summary = 3 * (PLANES + sum(CHANNELS)) + sum(CHANNELS[2:])
        self.normalise = nn.BatchNorm1d(summary)
        self.factors = nn.Sequential(
            nn.Linear(summary, 192), nn.SiLU(), nn.Linear(192, 96), nn.SiLU(), nn.Linear(96, factor_units)
        )
        pixels = VIEW[0] * VIEW[1]
        self.free = nn.Linear(CHANNELS[-1] * pixels // 4 ** len(CHANNELS), 2 * FREE_UNITS)
        self.decoder = nn.Sequential(
            nn.Linear(FREE_UNITS + factor_units, 128), nn.SiLU(), nn.Linear(128, 3 * pixels // THUMBNAIL**2)
        )

    def forward(self, views: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The factor units, the free units' means and log variances, and the features that novelty is measured on."""
        maps = planes(views)
        textures, peaks = [texture(maps)], []
        # The convolutions see colours at even exposure, so that rain or an occlusion looks the same by night.
        gain = 0.5 / (textures[0][:, :3] + textures[0][:, PLANES : PLANES + 3]).mean(1, keepdim=True).div(2).add(0.03)
        gains = torch.cat([gain.expand(-1, 3), torch.ones_like(gain).expand(-1, PLANES - 3)], dim=1)
        maps = (maps * gains[:, :, None, None]).sub_(0.5)
        for depth, block in enumerate(self.blocks):
            maps = block(maps)
            textures.append(texture(maps))
            if depth >= 2:  # a small occlusion hardly moves a mean
                peaks.append(functional.max_pool2d(maps, maps.shape[2:]).flatten(1))
        factors = self.factors(self.normalise(torch.cat(textures + peaks, dim=1)))
        mean, log_variance = self.free(maps.flatten(1)).chunk(2, dim=1)
        return factors, mean, log_variance.clamp(-8, 4), torch.cat([*textures, mean], dim=1)

    def loss(self, views: Tensor, targets: Tensor) -> Tensor:
        """The β-weighted negative ELBO per decoded value, plus the factor units' error."""
        factors, mean, log_variance, _ = self(views)
        thumbnail = functional.avg_pool2d(planes(views), THUMBNAIL)[:, :3].flatten(1) - 0.5
        decoded = self.decoder(torch.cat([draw(mean, log_variance), factors], dim=1))
        misfit = (decoded - thumbnail).square().sum(1) / (2 * 0.15**2)
        elbo = (misfit + BETA * unit_kl(mean, log_variance).sum(1)).mean() / thumbnail.shape[1]
        errors = functional.smooth_l1_loss(factors, targets.nan_to_num(), reduction="none", beta=0.1)
        weights = ~targets.isnan() * torch.where((targets == 0) & (factors > 0), CRYING_WOLF, 1)
        total: Tensor = ELBO_WEIGHT * elbo + (errors * weights).sum(1).mean()
        return total


class Scorer(nn.Module):
    """What ships: the factor units, then the Mahalanobis distance of the features from nominal."""

    def __init__(self, vae: FactorVae, centre: Tensor, whitening: Tensor, beyond: nn.Module | None) -> None:
        """`beyond` stands in for the last factor units."""
        super().__init__()
        self.vae, self.beyond = vae, beyond
        self.centre = nn.Parameter(centre, requires_grad=False)
        self.whitening = nn.Parameter(whitening, requires_grad=False)

    def forward(self, views: Tensor) -> Tensor:
        factors, _, _, features = self.vae(views)
        if self.beyond is not None:
            last = self.beyond(features[:, :SHALLOW_FEATURES])
            factors = torch.cat([factors[:, : -last.shape[1]], last], dim=1)
        distance = ((features - self.centre) @ self.whitening).square().mean(1, keepdim=True)
        return torch.cat([factors, distance.sqrt()], dim=1)
