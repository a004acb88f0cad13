"""Fitting the default method."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from sklearn.covariance import ShrunkCovariance
from torch import Tensor

from drivewatch.drives.footage import Example, Footage
from drivewatch.export import to_onnx
from drivewatch.manifest import DETECTOR, Scene, Unit
from drivewatch.progress import Track
from drivewatch_monitor.scene.training.beyond import Beyond, fit_beyond
from drivewatch_monitor.scene.training.calibration import FittedScene, calibrate_to_budget, score_held_out
from drivewatch_monitor.scene.training.lessons import SYNTHETIC, Lesson, exercise, plan_lessons
from drivewatch_monitor.scene.training.vae import BETA, FREE_UNITS, SHALLOW_FEATURES, VIEW, FactorVae, Scorer
from drivewatch_monitor.scene.view import canvas, view

BUDGET_PER_HOUR = 2.0
STEPS = 3500
BATCH_SHIFTS = (0,) * 9 + (1,) * 15 + (2,) * 8
"""How many synthetic shifts each picture of a batch gets."""
BEYOND_BATCHES = 150
WINDOW = 4
SHRINKAGE = 0.05


def fit_default(footage: Footage, budget_per_hour: float, steps: int = STEPS) -> FittedScene:
    examples = footage.examples(canvas, "Reading frames")
    lessons = plan_lessons(footage.factor_ranges)
    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, min(8, threads - 1)))  # one core draws the overlays
    try:
        vae = _train(examples, lessons, steps, footage.seed, footage.track)
    finally:
        torch.set_num_threads(threads)
    scorer = Scorer(
        vae, *_nominal_features(vae, examples, lessons, footage.seed), _beyond(vae, examples, lessons, footage.seed)
    )
    model = to_onnx(scorer, view(examples[0].picture, VIEW, "default"))
    units = [Unit(name=lesson.unit, channel=lesson.channel, is_strength=True) for lesson in lessons]
    units.append(Unit(name="distance", channel=DETECTOR))
    training: dict[str, float | list[int]] = {"steps": steps, "beta": BETA, "free_units": FREE_UNITS}
    scene = Scene(method="default", view=VIEW, window=WINDOW, units=units, channels={}, training=training)
    return calibrate_to_budget(model, scene, score_held_out(footage, model, scene), budget_per_hour)


def _batches(
    examples: list[Example], lessons: list[Lesson], shifts: tuple[int, ...], count: int, seed: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """Each batch is drawn while the one before is being used."""
    rng = np.random.default_rng(seed)

    def draw() -> tuple[Tensor, Tensor]:
        pairs = [exercise(examples[rng.integers(len(examples))], lessons, rng, number) for number in shifts]
        views = np.stack([view(picture, VIEW, "default") for picture, _ in pairs])
        return torch.from_numpy(views), torch.from_numpy(np.stack([targets for _, targets in pairs]))

    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(draw)
        for _ in range(count):
            batch = coming.result()
            coming = pool.submit(draw)
            yield batch


def _train(examples: list[Example], lessons: list[Lesson], steps: int, seed: int, track: Track) -> FactorVae:
    torch.manual_seed(seed)
    vae = FactorVae(len(lessons)).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(vae.parameters(), weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps, pct_start=0.15)
    for views, targets in track(_batches(examples, lessons, BATCH_SHIFTS, steps, seed), "Training the β-VAE", steps):
        optimiser.zero_grad()
        vae.loss(views, targets).backward()
        optimiser.step()
        schedule.step()
    trained: FactorVae = vae.eval()
    return trained


def _beyond(vae: FactorVae, examples: list[Example], lessons: list[Lesson], seed: int) -> Beyond | None:
    if len(lessons) == len(SYNTHETIC):
        return None
    with torch.no_grad():
        batches = _batches(examples, lessons, BATCH_SHIFTS, BEYOND_BATCHES, seed + 2)
        pairs = [(vae(views)[3][:, :SHALLOW_FEATURES], targets[:, len(SYNTHETIC) :]) for views, targets in batches]
    features, targets = (torch.cat(each) for each in zip(*pairs, strict=True))
    return fit_beyond(features, targets, torch.tensor(BATCH_SHIFTS * BEYOND_BATCHES) == 0)


@torch.no_grad()
def _nominal_features(
    vae: FactorVae, examples: list[Example], lessons: list[Lesson], seed: int
) -> tuple[Tensor, Tensor]:
    """The mean of nominal features, and the matrix that whitens them under a shrunk covariance."""
    batches = _batches(examples, lessons, (0,) * 50, min(80, len(examples) // 10), seed + 1)
    features = torch.cat([vae(views)[3] for views, _ in batches]).double().numpy()
    # The floor keeps a channel that nominal frames never excite from magnifying a trifle.
    centre, spread = features.mean(0), features.std(0) + 0.02
    precision = ShrunkCovariance(shrinkage=SHRINKAGE).fit((features - centre) / spread).precision_
    whitening = np.linalg.cholesky(precision) / spread[:, None]
    return torch.from_numpy(centre).float(), torch.from_numpy(whitening).float()
