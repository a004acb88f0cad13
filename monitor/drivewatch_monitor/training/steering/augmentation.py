"""Degrading batches of grey road images, so that the second opinion still steers where a controller may not."""

import torch
from torch import Tensor
from torch.nn import functional

APPLIED_SHARE = 0.3
"""Of a batch, for each kind of degradation."""


def _uniform(batch: Tensor, low: float, high: float) -> Tensor:
    """Returns one random number for each image."""
    return torch.empty(len(batch), 1, 1, 1).uniform_(low, high)


def _chosen(batch: Tensor) -> Tensor:
    """Returns 1 for each image that a degradation strikes, and 0 for the others."""
    return (_uniform(batch, 0, 1) < APPLIED_SHARE).float()


def _smooth_field(batch: Tensor, rows: int, columns: int) -> Tensor:
    return functional.interpolate(torch.rand(len(batch), 1, rows, columns), batch.shape[2:], mode="bilinear")


def _veil(batch: Tensor) -> Tensor:
    """Fades each image into an even grey, most of all at the top, where the road is far."""
    height = torch.linspace(1, 0, batch.shape[2])[:, None]
    distance = 1 / (0.03 + (_uniform(batch, 0.65, 0.85) - height).clamp(min=0))
    clear = torch.exp(-distance * _chosen(batch) * _uniform(batch, 0, 1) ** 2)
    return torch.lerp(_uniform(batch, 120, 240).expand_as(batch), batch, clear.expand_as(batch))


def _streak(batch: Tensor) -> Tensor:
    streaks = (_smooth_field(batch, 8, batch.shape[3]) - 0.5).clamp(min=0)
    return batch + streaks * (255 - batch) * _chosen(batch) * _uniform(batch, 0, 1.5)


def _cover(batch: Tensor) -> Tensor:
    covered = ((_smooth_field(batch, 3, 5) - 1 + _uniform(batch, 0, 0.55)) * 40).clamp(0, 1) * _chosen(batch)
    return torch.lerp(batch, (255 * _uniform(batch, 0, 1) ** 2).expand_as(batch), covered)


def _blur(batch: Tensor) -> Tensor:
    shrunk = functional.avg_pool2d(batch, int(torch.randint(2, 11, ())), ceil_mode=True)
    return torch.lerp(batch, functional.interpolate(shrunk, batch.shape[2:], mode="bilinear"), _chosen(batch))


def degrade(batch: Tensor) -> Tensor:
    """Returns a batch of one channel, from 0 to 255, with haze, streaks, patches, blur, exposure and noise."""
    batch = _blur(_cover(_streak(_veil(batch))))
    batch = batch * torch.exp(_chosen(batch) * _uniform(batch, -3.5, 1.3))
    noise = torch.randn_like(batch[:1]) * (0.3 + _chosen(batch) * 25 * _uniform(batch, 0, 1) ** 2)
    return (batch + noise).clamp(0, 255).round()
