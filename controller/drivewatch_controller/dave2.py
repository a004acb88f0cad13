"""DAVE-II (Bojarski et al., 2016) and its training. Needs the `train` extra."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from drivewatch.images import Image
from drivewatch.progress import ProgressBar

STEPS = 2000
BATCH = 16


class Dave2(nn.Module):
    """The DAVE-II network, which maps a batch of prepared images to steering values."""

    def __init__(self, steering_spread: float = 1.0) -> None:
        super().__init__()
        self.steering_spread = steering_spread
        layers: list[nn.Module] = []
        for shape in ((3, 24, 5, 2), (24, 36, 5, 2), (36, 48, 5, 2), (48, 64, 3, 1), (64, 64, 3, 1)):
            layers += [nn.Conv2d(*shape), nn.ELU()]
        layers.append(nn.Flatten())
        for in_features, out_features in pairwise((1152, 100, 50, 10)):
            layers += [nn.Linear(in_features, out_features), nn.ELU()]
        self.layers = nn.Sequential(*layers, nn.Linear(10, 1))

    def forward(self, batch: Tensor) -> Tensor:
        steering: Tensor = self.layers(batch.permute(0, 3, 1, 2).float() / 64 - 2) * self.steering_spread
        return steering


def train_dave2(inputs: list[Image], steerings: list[float], steps: int, seed: int, track: ProgressBar) -> Dave2:
    """Trains DAVE-II on prepared images and their steering labels."""
    torch.manual_seed(seed)
    labels = torch.tensor(steerings)[:, None]
    spread = max(0.01, float(labels.std()))
    model: Dave2 = Dave2(spread).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1.5e-3, total_steps=steps, pct_start=0.15)
    for _ in track(range(steps), "Training DAVE-II", steps):
        chosen = torch.randint(len(inputs), (BATCH,))
        batch = torch.from_numpy(np.stack([inputs[index] for index in chosen.tolist()]))
        optimiser.zero_grad()
        nn.functional.smooth_l1_loss(model(batch) / spread, labels[chosen] / spread, beta=0.5).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
    return model
