"""The second opinion's network, and its training. Needs the `train` extra."""

from collections.abc import Sequence
from itertools import cycle

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from drivewatch.arrays import Array
from drivewatch.images import Image
from drivewatch.progress import ProgressBar
from drivewatch_monitor.steering.opinion import OPINION_INPUT, PROBE_PIXELS
from drivewatch_monitor.training.steering.augmentation import degrade

STEPS, BATCH = 2500, 48
FLIPPED_IMAGES = 12
"""Of each batch. They teach only whether an image is flipped."""
FLIP_CODES = (1, -1, 1, 0)
"""OpenCV's: mirrored, turned upside down, mirrored again, and flipped from top to bottom."""
LEAST_CONTRAST = 2.0


class OpinionNetwork(nn.Module):
    """Maps grey images to the steering, in spreads, and the logit of being flipped."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs, side, stride in ((1, 12, 5, 2), (12, 24, 3, 2), (24, 32, 3, 2), (32, 32, 3, 1)):
            convolution = nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False)
            layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]
        width, height = OPINION_INPUT.size
        features = 32 * (height // 8) * ((width - 2 * PROBE_PIXELS) // 8)
        self.layers = nn.Sequential(*layers, nn.Flatten(), nn.Linear(features, 64), nn.ReLU(), nn.Linear(64, 2))

    def forward(self, batch: Tensor) -> Tensor:
        centred = batch - batch.mean((2, 3), keepdim=True)
        outputs: Tensor = self.layers(centred / (centred.abs().mean((2, 3), keepdim=True) + LEAST_CONTRAST))
        return outputs


class ProbedOpinion(nn.Module):
    """Runs the network on a prepared image, and on that image shifted to each side. It gives an `Opinion`'s fields."""

    def __init__(self, network: OpinionNetwork, spread: float) -> None:
        super().__init__()
        self.network, self.spread = network, spread

    def forward(self, picture: Tensor) -> Tensor:
        width = picture.shape[2] - 2 * PROBE_PIXELS
        views = [picture[:, :, left : left + width] for left in (0, PROBE_PIXELS, 2 * PROBE_PIXELS)]
        shifted_right, centre, shifted_left = self.network(torch.stack(views).float())
        steering, flipped = centre
        response = shifted_right[0] - shifted_left[0]
        return torch.stack([self.spread * steering, response, flipped])[None]


def train_opinion(
    images: Sequence[Image], steerings: Array, steps: int, seed: int, track: ProgressBar
) -> ProbedOpinion:
    """Trains the second opinion on grey images and the steering of their driver."""
    torch.manual_seed(seed)
    spread = float(steerings.std())
    labels = torch.from_numpy(steerings / spread).float()
    is_flipped = (torch.arange(BATCH) < FLIPPED_IMAGES).float()
    network: OpinionNetwork = OpinionNetwork().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps, pct_start=0.15)
    for _ in track(range(steps), "Training the second opinion", steps):
        chosen = torch.randint(len(images), (BATCH,))
        greys = [images[index] for index in chosen.tolist()]
        greys[:FLIPPED_IMAGES] = map(cv2.flip, greys[:FLIPPED_IMAGES], cycle(FLIP_CODES))
        inputs = np.stack([OPINION_INPUT.prepare(grey)[None, :, PROBE_PIXELS:-PROBE_PIXELS] for grey in greys])
        batch = degrade(torch.from_numpy(inputs).float())
        steering, flipped = network(batch).T
        errors = (steering - labels[chosen])[FLIPPED_IMAGES:].abs()
        flip_loss = nn.functional.binary_cross_entropy_with_logits(flipped, is_flipped)
        optimiser.zero_grad()
        (errors.mean() + 0.5 * flip_loss).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
    return ProbedOpinion(network, spread)
