"""Fitting the combined score, on images that the detector did not train on."""

import numpy as np
import torch
from torch.nn import functional

from drivewatch.arrays import Array
from drivewatch.object_bundle import Task
from drivewatch_monitor.objects.scores import combined
from drivewatch_monitor.training.objects.assessor import SOFT_IOU
from drivewatch_monitor.training.objects.outcomes import RIGHT_IOU
from drivewatch_monitor.training.objects.tables import Table, select

HIDDEN = 16
PENALTY = {"fp": 0.01, "fn": 0.0003}
PRIOR = (0.1, 0.6, 0.7)
MOST_PLAIN_BACKGROUND = 8000


def fit_combined(table: Table, task: Task, seed: int) -> dict[str, Array]:
    """Fits the combined score's network, and returns its arrays.

    Targets are soft around the IoU of 0.7, so that the few errors are not all that it learns from.
    """
    rng = np.random.default_rng(seed)
    plain = (table["overlap"] < 0.3) & (task == "fn")
    table = select(table, ~plain | (rng.random(len(plain)) * plain.sum() < MOST_PLAIN_BACKGROUND))
    rows, sign = table["signals"], -1 if task == "fp" else 1
    width = rows.shape[1]
    fitted = {"centre": rows.mean(0) if len(rows) else np.zeros(width), "spread": np.ones(width)}
    if len(rows):
        fitted["spread"] = rows.std(0) + 0.05
    standard = torch.tensor(((rows - fitted["centre"]) / fitted["spread"]).clip(-4, 4)).float()
    targets = torch.tensor(sign * (table["overlap"] - RIGHT_IOU) / SOFT_IOU).float().sigmoid()
    # With little to learn from, the penalty holds it at the first signals, which are log odds of an object.
    prior = sign * torch.tensor([*PRIOR, *[0.0] * (width - len(PRIOR))])
    start = {"inner": rng.normal(0, 0.2, (width, HIDDEN)), "inner_bias": rng.normal(0, 0.5, HIDDEN)}
    start |= {"outer": rng.normal(0, 0.1, HIDDEN), "direct": prior.numpy(), "bias": np.zeros(1)}
    weights = {name: torch.tensor(value, dtype=torch.float32, requires_grad=True) for name, value in start.items()}
    optimiser = torch.optim.LBFGS(weights.values(), max_iter=150, history_size=20, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        hidden = (standard @ weights["inner"] + weights["inner_bias"]).tanh()
        odds = standard @ weights["direct"] + hidden @ weights["outer"] + weights["bias"]
        cross_entropy = functional.binary_cross_entropy_with_logits(odds, targets, reduction="sum") / max(1, len(rows))
        squared_norm = sum(
            each.square().sum() for each in (weights["inner"], weights["outer"], weights["direct"] - prior)
        )
        total = cross_entropy + (PENALTY[task] + 2 / (1 + len(rows))) * squared_norm
        total.backward()
        return total

    optimiser.step(loss)
    fitted |= {name: value.detach().numpy() for name, value in weights.items()}
    return {name: value.astype(np.float32) for name, value in fitted.items()}


def out_of_fold(fitting: Table, scored: Table, task: Task, seed: int) -> Array:
    """Returns the score of each row under a fit that has not seen its block."""
    novelty = np.zeros(len(scored["block"]))
    for block in np.unique(scored["block"]):
        rows = scored["block"] == block
        novelty[rows] = combined(
            scored["signals"][rows], fit_combined(select(fitting, fitting["block"] != block), task, seed)
        )
    return novelty
