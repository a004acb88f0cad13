"""DAVE-II (Bojarski et al., 2016) and its training. Needs the `train` extra."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from drivewatch.drives.footage import Example, Footage
from drivewatch.errors import UserError
from drivewatch.export import to_onnx
from drivewatch.inference import Network
from drivewatch.manifest import Controller
from drivewatch_controller.steering import road_view

STEPS = 2000
BATCH = 32


class Dave2(nn.Module):
    def __init__(self, steering_spread: float = 1.0) -> None:
        super().__init__()
        self.steering_spread = steering_spread
        layers: list[nn.Module] = []
        for shape in ((3, 24, 5, 2), (24, 36, 5, 2), (36, 48, 5, 2), (48, 64, 3, 1), (64, 64, 3, 1)):
            layers += [nn.Conv2d(*shape), nn.ELU()]
        layers.append(nn.Flatten())
        for before, after in pairwise((1152, 100, 50, 10)):
            layers += [nn.Linear(before, after), nn.ELU()]
        self.layers = nn.Sequential(*layers, nn.Linear(10, 1))

    def forward(self, views: Tensor) -> Tensor:
        steering: Tensor = self.layers(views.permute(0, 3, 1, 2).float() / 64 - 2) * self.steering_spread
        return steering


def _steered(examples: list[Example]) -> list[Example]:
    examples = [example for example in examples if example.steering is not None]
    if len(examples) < BATCH // 2:
        raise UserError(
            "--controller needs steering labels throughout: recordings of a simulator, "
            "or a .csv beside each video with the columns frame and steering"
        )
    if (largest := max(abs(example.steering or 0) for example in examples)) > 1:
        raise UserError(f"steering labels must be shares of full lock, from -1 to 1, but one has the size {largest:g}")
    return examples


def fit_controller(footage: Footage, steps: int = STEPS) -> tuple[Controller, bytes]:
    model = _train(_steered(footage.examples(road_view, "Reading steering")), footage, steps)
    network = Network(model)
    held_out = _steered(footage.examples(road_view, "Checking DAVE-II", held_out=True))
    error = np.mean([abs(network(example.picture)[0] - example.steering) for example in held_out])
    return Controller(steps=steps, held_out_error=float(error)), model


def _train(examples: list[Example], footage: Footage, steps: int) -> bytes:
    torch.manual_seed(footage.seed)
    labels = torch.tensor([[example.steering] for example in examples])
    spread = max(0.01, float(labels.std()))
    model = Dave2(spread).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1.5e-3, total_steps=steps, pct_start=0.15)
    for _ in footage.track(range(steps), "Training DAVE-II", steps):
        chosen = torch.randint(len(examples), (BATCH,))
        views = torch.from_numpy(np.stack([examples[index].picture for index in chosen.tolist()]))
        optimiser.zero_grad()
        nn.functional.smooth_l1_loss(model(views) / spread, labels[chosen] / spread, beta=0.5).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
    return to_onnx(model, picture=examples[0].picture)
