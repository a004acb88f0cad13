"""The training loop that the detector and the verifier's networks share."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from drivewatch.errors import UserError
from drivewatch_monitor.training.objects.half_precision import round_weights

M = TypeVar("M", bound=nn.Module)


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def optimise(
    model: M, next_loss: Callable[[], Tensor], rates: tuple[float, float], steps: int, progress: Iterable[object]
) -> M:
    """Trains a model for one cycle, and returns the running mean of its weights, frozen.

    `rates` are for its pretrained `body`, and for the rest. `progress` has an item for each step.
    """
    trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    body = [weight for name, weight in trained.items() if "body" in name.split(".")]
    rest = [weight for name, weight in trained.items() if "body" not in name.split(".")]
    optimiser = torch.optim.AdamW([{"params": body}, {"params": rest}], weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, list(rates), total_steps=steps, pct_start=0.1)
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(1 - min(1, 20 / steps)))
    for _ in progress:
        optimiser.zero_grad()
        loss = next_loss()
        if not loss.isfinite():
            raise UserError("training diverged; try another --seed")
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained.values(), 2.0)
        optimiser.step()
        schedule.step()
        average.update_parameters(model)
    model.load_state_dict(average.module.state_dict())
    round_weights(model)
    return model.eval().requires_grad_(False)
