"""Fitting the method of Ramakrishna et al. (2020), as the paper describes it."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import optuna
import torch
from torch import Tensor

from drivewatch.arrays import Array
from drivewatch.bundle import SCENE_CALIBRATION, SCENE_MODEL
from drivewatch.errors import UserError
from drivewatch.manifest import OOD_DETECTOR, Channel, Scene, Unit
from drivewatch.models import Network
from drivewatch_monitor.scene.calibration import FittedScene, with_alarm_count
from drivewatch_monitor.scene.held_out import HeldOut, table_bytes
from drivewatch_monitor.scene.preprocessing import plain_input
from drivewatch_monitor.stats.calibration import Series
from drivewatch_monitor.stats.surprise import EXP_UNDERFLOW
from drivewatch_monitor.training.export import to_onnx
from drivewatch_monitor.training.footage import Footage, TrainingFrame
from drivewatch_monitor.training.scene import overlays, weather
from drivewatch_monitor.training.scene.augmentation import varying_factors
from drivewatch_monitor.training.scene.disentanglement import (
    detector_units,
    levels,
    mutual_information_gap,
    reasoner_units,
)
from drivewatch_monitor.training.scene.paper_vae import KlScorer, PaperVae
from drivewatch_monitor.training.scene.vae import unit_kl

SIZE = 64
STEPS = 1000
BATCH = 32
TRIAL_SHARE = 0.1
"""A trial's share of a full training's steps: the paper's 100 iterations, by default."""
PARTITION_FRAMES = 2000
TRAINING_BYTES = 150 * 2**20
"""Each job carries its images to its worker."""
_TORCH_LOCK = threading.RLock()
"""torch has one random generator per process, and a cluster's worker may run jobs in threads."""
WINDOW = 20
DETECTOR_CUSUM = Channel(drift=14, threshold=100, cap=200, max_surprise=EXP_UNDERFLOW)
REASONER_CUSUM = Channel(drift=18, threshold=130, cap=260, max_surprise=EXP_UNDERFLOW)
BETAS = (1.0, 1.1, 1.2, 1.3, 1.4, 1.5, 2.0, 3.0, 4.0, 5.0, 10.0)


@dataclass(frozen=True)
class Search:
    """The hyperparameter search: the latent sizes to try, and how many values of β for each."""

    latent_units: tuple[int, ...]
    trials: int
    """How many of `BETAS` are tried for each latent size, drawn at random without replacement."""


SMALL_SEARCH = Search((30, 50, 100), trials=3)
FULL_SEARCH = Search((30, 40, 50, 100, 200, 300, 400, 500, 1000), trials=len(BETAS))


Call = Callable[[Callable[[], Any]], Any]
"""Runs a job on some worker, and waits for its result."""


def fit_paper(
    footage: Footage, call: Call, size: int = SIZE, search: Search = SMALL_SEARCH, steps: int = STEPS
) -> FittedScene:
    """Trains a β-VAE for each latent size, keeps that with the highest MIG, and calibrates its KL scores."""
    if size % 16:
        raise UserError(f"the encoder halves its input four times, so its size must be a multiple of 16, not {size}")
    examples = footage.examples(lambda image: plain_input(image, (size, size), "paper"), "Reading frames")
    images, partitions = _partitions(examples, footage)
    room = min(len(examples), TRAINING_BYTES // examples[0].image.nbytes)
    training = _batch(
        [examples[index] for index in np.random.default_rng(footage.seed).permutation(len(examples))[:room]]
    )

    def candidate(units: int) -> tuple[float, float, PaperVae, Array]:
        trial_steps = max(10, round(steps * TRIAL_SHARE))
        beta = _best_beta(training[: trial_steps * BATCH].copy(), call, units, search.trials, trial_steps, footage.seed)
        vae = call(partial(_train, training, units, beta, steps, footage.seed))
        with torch.no_grad():
            mean, log_variance = (torch.cat(each) for each in zip(*map(vae, images.split(BATCH)), strict=True))
        return mutual_information_gap(mean.numpy(), partitions), beta, vae, unit_kl(mean, log_variance).numpy()

    threads = ThreadPoolExecutor(len(search.latent_units))
    try:
        found = footage.track(
            threads.map(candidate, search.latent_units), "Searching n and β", len(search.latent_units)
        )
        gap, beta, vae, kl = max(found, key=lambda each: each[0])
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
    detector = detector_units(kl)
    groups = {OOD_DETECTOR: detector} | {
        name: [unit] for name, unit in reasoner_units(kl, detector, partitions).items()
    }
    model = to_onnx(KlScorer(vae, kl.shape[1], list(groups.values())), picture=examples[0].image)
    scene = Scene(
        method="paper",
        view=(size, size),
        window=WINDOW,
        units=[Unit(name=f"{name} KL", channel=name) for name in groups],
        channels={name: DETECTOR_CUSUM if name == OOD_DETECTOR else REASONER_CUSUM for name in groups},
        training={"steps": steps, "latent_units": kl.shape[1], "beta": beta, "mig": gap}
        | {f"{name}_units": group for name, group in groups.items()},
    )
    held_out = _score_held_out(footage, Network(model), scene)
    files = {SCENE_MODEL: model, SCENE_CALIBRATION: table_bytes(held_out.tables())}
    return FittedScene(with_alarm_count(scene, held_out, budget_per_hour=None), files)


def _score_held_out(footage: Footage, encoder: Network, scene: Scene) -> HeldOut:
    """Scores the held-out footage with the exported model, through the same steps as in a live run."""
    stretches = []
    for _, frames in groupby(footage.images(footage.held_out, "Calibrating"), lambda each: each.stretch):
        rows = [(encoder(plain_input(each.image, scene.view, "paper")), each.time) for each in frames]
        stretches.append(Series.of(*map(np.array, zip(*rows, strict=True))))
    return HeldOut(stretches)


def _partitions(examples: list[TrainingFrame], footage: Footage) -> tuple[Tensor, dict[str, Array]]:
    """Returns images, and their level of each factor.

    Drives without labels get synthetic levels of rain and illumination.
    """
    rng = np.random.default_rng(footage.seed)
    chosen = [examples[index] for index in rng.permutation(len(examples))[:PARTITION_FRAMES]]
    names = varying_factors(footage.factor_ranges)
    labelled = [example for example in chosen if all(name in example.factors for name in names)]
    partitions = {name: levels(np.array([each.factors[name] for each in labelled])) for name in names if labelled}
    if partitions := {name: level for name, level in partitions.items() if np.ptp(level)}:
        return torch.from_numpy(_batch(labelled)), partitions
    rain, dark = rng.integers(3, size=(2, len(chosen)))
    images = []
    for example, rain_level, dark_level in zip(chosen, rain, dark, strict=True):
        image = weather.rain(example.image, rain_level / 3, rng) if rain_level else example.image
        images.append(overlays.darken(image, dark_level / 4, rng) if dark_level else image)
    return torch.from_numpy(np.stack(images)), {"rain": rain, "illumination": dark}


def _batch(examples: list[TrainingFrame]) -> Array:
    return np.stack([example.image for example in examples])


def _best_beta(images: Array, call: Call, units: int, trials: int, steps: int, seed: int) -> float:
    def objective(trial: optuna.Trial) -> float:
        return float(
            call(partial(_negative_elbo, images, units, trial.suggest_categorical("beta", BETAS), steps, seed))
        )

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.GridSampler({"beta": BETAS}, seed=seed + units))
    study.optimize(objective, n_trials=trials, n_jobs=trials)
    return float(study.best_params["beta"])


def _negative_elbo(images: Array, units: int, beta: float, steps: int, seed: int) -> float:
    """Returns the negative ELBO after a short training. It is measured at β = 1, or a small β would always win."""
    with _TORCH_LOCK:
        vae = _train(images, units, beta, steps, seed)
        with torch.no_grad():
            return float(
                np.mean([float(vae.loss(batch, beta=1.0)) for batch in torch.tensor(images[:256]).split(BATCH)])
            )


def _train(images: Array, units: int, beta: float, steps: int, seed: int) -> PaperVae:
    """Trains a β-VAE on one core, so that the result does not depend on how many cores the worker has."""
    with _TORCH_LOCK:
        torch.set_num_threads(1)
        torch.manual_seed(seed)
        vae: PaperVae = PaperVae(images.shape[1], units).to(memory_format=torch.channels_last)
        optimiser = torch.optim.Adam(vae.parameters(), 1e-3, fused=True)
        for _ in range(steps):
            optimiser.zero_grad()
            vae.loss(torch.from_numpy(images[torch.randint(len(images), (BATCH,)).numpy()]), beta).backward()
            optimiser.step()
        optimiser.zero_grad()
        return vae.eval()
