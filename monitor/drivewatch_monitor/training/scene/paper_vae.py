"""The β-VAE of Ramakrishna et al. (2020). At size 224 the encoder is the authors'; smaller sizes scale its widths."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from drivewatch_monitor.training.scene.vae import draw, unit_kl

AUTHORS_SIZE = 224
CHANNELS = (128, 64, 32, 16)
DENSE = (2048, 1000, 250)


def planes(batch: Tensor) -> Tensor:
    """Converts byte images to floats in [0, 1], channels first."""
    return batch.permute(0, 3, 1, 2).float().div_(255)


class PaperVae(nn.Module):
    """The paper's convolutional β-VAE, for square images."""

    def __init__(self, size: int, latent_units: int) -> None:
        super().__init__()
        scale = size / AUTHORS_SIZE
        channels = [max(8, round(count * scale**1.5)) for count in CHANNELS]
        side = size // 2 ** len(channels)
        dense = [channels[-1] * side**2, *(max(64, round(count * scale)) for count in DENSE)]
        encoder: list[nn.Module] = []
        for before, after in pairwise([3, *channels]):
            encoder += [nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.LeakyReLU(), nn.MaxPool2d(2)]
        encoder.append(nn.Flatten())
        for before, after in pairwise(dense):
            encoder += [nn.Linear(before, after), nn.LeakyReLU()]
        self.encoder = nn.Sequential(*encoder, nn.Linear(dense[-1], 2 * latent_units))
        decoder: list[nn.Module] = []
        for before, after in pairwise([latent_units, *reversed(dense)]):
            decoder += [nn.Linear(before, after), nn.LeakyReLU()]
        decoder.append(nn.Unflatten(1, (channels[-1], side, side)))
        for before, after in pairwise(reversed(channels)):
            decoder += [nn.ConvTranspose2d(before, after, 4, 2, 1), nn.BatchNorm2d(after), nn.LeakyReLU()]
        self.decoder = nn.Sequential(*decoder, nn.ConvTranspose2d(channels[0], 3, 4, 2, 1), nn.Sigmoid())

    def forward(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the units' means and log variances."""
        mean, log_variance = self.encoder(planes(batch)).chunk(2, dim=1)
        return mean, log_variance.clamp(-12, 6)

    def loss(self, batch: Tensor, beta: float) -> Tensor:
        """Returns the negative ELBO, with its KL term weighted by β."""
        mean, log_variance = self(batch)
        squared_error: Tensor = (self.decoder(draw(mean, log_variance)) - planes(batch)).square().sum((1, 2, 3))
        return (squared_error + beta * unit_kl(mean, log_variance).sum(1)).mean()


class KlScorer(nn.Module):
    """Sums the KL divergences from the prior over each group of units. A bundle stores this model."""

    def __init__(self, vae: PaperVae, latent_units: int, groups: list[list[int]]) -> None:
        super().__init__()
        self.vae = vae
        members = torch.tensor([[float(unit in group) for group in groups] for unit in range(latent_units)])
        self.members = nn.Parameter(members, requires_grad=False)

    def forward(self, batch: Tensor) -> Tensor:
        return unit_kl(*self.vae(batch)) @ self.members
