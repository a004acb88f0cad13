"""Fitting the default method."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from drivewatch.arrays import Array
from drivewatch.bundle import SCENE_CALIBRATION, SCENE_MODEL, SCENE_TRUNK
from drivewatch.images import Image, Size
from drivewatch.manifest import DISCRIMINANT, OOD_DETECTOR, ROAD, SCENE, Region, Scene, Unit
from drivewatch_monitor.scene.calibration import BUDGET_PER_HOUR, FittedScene, calibrate_to_budget
from drivewatch_monitor.scene.encoder import INPUT_SIZE
from drivewatch_monitor.scene.held_out import HeldOut
from drivewatch_monitor.scene.preprocessing import read_size
from drivewatch_monitor.stats.calibration import Series
from drivewatch_monitor.training.export import to_onnx
from drivewatch_monitor.training.footage import Footage, TrainingFrame
from drivewatch_monitor.training.scene.augmentation import Factor, label_targets, make_sample, plan_factors, vary
from drivewatch_monitor.training.scene.discriminants import Discriminants
from drivewatch_monitor.training.scene.examples import ExampleClip, example_samples, read_example, shifted_frames
from drivewatch_monitor.training.scene.labelled_factors import LabelledFactors, fit_labelled_factors
from drivewatch_monitor.training.scene.novelty import Grid, Novelty
from drivewatch_monitor.training.scene.samples import Sampler, Samples, in_chunks
from drivewatch_monitor.training.scene.vae import BETA, FREE_UNITS, FactorVae, train_vae
from drivewatch_monitor.training.splits import Stretch

STEPS = 5000
SAMPLES_PER_STEP = 3
SHIFTS = (0, 1, 1, 2, 0, 1, 2, 1, 1, 2)
"""How many synthetic shifts each sample gets, in turn."""
KEPT_FRAMES = 3000
NOMINAL_SAMPLES = (600, 4000)
FOLDS = 6
AMPLE_FRAMES = 12_000
"""With this much footage, the held-out third is enough to calibrate on."""
WINDOW = 3


class Head(nn.Module):
    """Maps the trunk's features to the scores, the grid and the embedding. A bundle stores it."""

    def __init__(
        self,
        vae: FactorVae,
        discriminants: Discriminants,
        labelled: LabelledFactors | None,
        novelty: Novelty,
        grid: Grid,
    ) -> None:
        super().__init__()
        self.vae, self.discriminants, self.labelled = vae, discriminants, labelled
        self.novelty, self.grid = novelty, grid

    def strengths(self, scene: Tensor, extremes: Tensor) -> Tensor:
        """Returns the β-VAE's factor units, then the discriminants."""
        factors = self.vae(self.vae.standardise(torch.cat([scene, extremes], dim=1))).factors
        if self.labelled is not None:
            factors = self.labelled(scene, factors)
        return torch.cat([factors, self.discriminants(scene, factors)], dim=1)

    def forward(self, scene: Tensor, extremes: Tensor, road: Tensor, cells: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        distances = self.novelty(scene, road)
        scores = torch.cat([self.strengths(scene, extremes), distances.scores], dim=1)
        return scores, self.grid(cells), distances.embedding


def fit_default(
    footage: Footage,
    budget_per_hour: float = BUDGET_PER_HOUR,
    steps: int = STEPS,
    clips: Sequence[ExampleClip] = (),
    masks: Sequence[Region] = (),
) -> FittedScene:
    """Trains the default method's head on the footage, and calibrates it to a false-alarm budget."""
    torch.manual_seed(footage.seed)
    torch.set_num_threads(1)  # the layers are small, and more threads only spin
    size, sampler = read_size(footage.camera, INPUT_SIZE), Sampler(list(masks), footage.seed, footage.track)
    clip_frames = [read_example(clip, footage, size) for clip in clips]
    frames = footage.sample_at(size, KEPT_FRAMES)
    factors = plan_factors(footage.factor_ranges, [clip.name for clip in clips])

    nominal, origins = _nominal_samples(frames, factors, sampler, steps)
    novelty = Novelty(nominal.scene, nominal.road)
    unvaried = novelty(nominal.scene[::2], nominal.road[::2]).scores
    clip_frames = [shifted_frames(*each, sampler, novelty, unvaried) for each in zip(clips, clip_frames, strict=True)]

    training = [frame for frame in frames if frame.stretch not in footage.held_out]

    def make(number: int, rng: Generator) -> tuple[Image, Array]:
        return make_sample(training[rng.integers(len(training))], factors, rng, SHIFTS[number % len(SHIFTS)])

    shifted = sampler.draw(make, SAMPLES_PER_STEP * steps, "Drawing shifts")
    trainable = torch.tensor([stretch not in footage.held_out for stretch in origins])
    parts = [(nominal.inputs[trainable], nominal.targets[trainable]), (shifted.inputs, shifted.targets)]
    labelled = fit_labelled_factors(factors, *parts)
    for clip, images in zip(clips, clip_frames, strict=True):
        parts.append(example_samples(clip.name, images, factors, sampler, nominal.inputs[trainable]))
    inputs, targets = (torch.cat(each) for each in zip(*parts, strict=True))
    discriminants = Discriminants(factors, inputs[:, : nominal.scene.shape[1]], targets)
    vae = train_vae(inputs, targets, nominal.inputs[trainable], steps, footage.track)
    head = Head(vae, discriminants, labelled, novelty, Grid(nominal.cells))

    strengths = {factor.unit: factor.name for factor in factors}
    strengths |= {factor.unit + DISCRIMINANT: factor.name for factor in factors if factor.linear}
    units = [Unit(name=unit, channel=unit, is_strength=True) for unit in strengths]
    units += [Unit(name=unit, channel=unit) for unit in (SCENE, ROAD)]
    examples: dict[str, int] = {}
    for clip, images in zip(clips, clip_frames, strict=True):
        examples[clip.name] = examples.get(clip.name, 0) + len(images)
    scene = Scene(
        method="default",
        pretrained=True,
        masks=list(masks),
        examples=examples,
        view=INPUT_SIZE,
        window=WINDOW,
        units=units,
        channels={},
        training={"steps": steps, "beta": BETA, "free_units": FREE_UNITS},
    )
    stored = _score_held_out(footage, size, sampler, head, nominal, origins).to_bytes()
    names = [*strengths.values(), OOD_DETECTOR, OOD_DETECTOR]
    first = {name: array[0] for name, array in sampler.features([frames[0].image])._asdict().items()}
    files = {SCENE_TRUNK: sampler.model, SCENE_MODEL: to_onnx(head, **first), SCENE_CALIBRATION: stored}
    return FittedScene(calibrate_to_budget(scene, HeldOut.from_bytes(stored), budget_per_hour, names), files)


def _nominal_samples(
    frames: list[TrainingFrame], factors: list[Factor], sampler: Sampler, steps: int
) -> tuple[Samples, list[Stretch]]:
    """Returns samples of frames, unchanged and varied in turn, and the stretch that each came from."""
    count = int(np.clip(steps, *NOMINAL_SAMPLES))
    chosen = [frames[number * len(frames) // count] for number in range(count)]

    def make(number: int, rng: Generator) -> tuple[Image, Array]:
        frame = chosen[number]
        return vary(frame.image, rng) if number % 2 else frame.image, label_targets(frame, factors)

    return sampler.draw(make, count, "Learning what is nominal", cells=True), [frame.stretch for frame in chosen]


def _score_held_out(
    footage: Footage, size: Size, sampler: Sampler, head: Head, nominal: Samples, origins: list[Stretch]
) -> HeldOut:
    """Scores frames by models that have not seen their stretch.

    The β-VAE's units have the held-out third. The distances are cross-fitted, so all of short footage calibrates them.
    Where there are calibration passes, they alone are scored: without its one pass, a trained street would look new.
    """
    folded = footage.held_out if footage.has_calibration_passes else footage.stretches
    fold_of = {stretch: number % FOLDS for number, stretch in enumerate(folded)}
    folds = torch.tensor([fold_of.get(stretch, FOLDS) for stretch in origins])
    models = [Novelty(nominal.scene[folds != fold], nominal.road[folds != fold]) for fold in range(FOLDS)]
    stretches = footage.held_out if sum(footage.lengths) >= AMPLE_FRAMES else folded
    series = []
    for stretch, frames in groupby(footage.images(stretches, "Calibrating", size), lambda each: each.stretch):

        def score(chunk: list[TrainingFrame], stretch: Stretch = stretch) -> tuple[Array, list[float]]:
            scene, extremes, road, _ = map(torch.from_numpy, sampler.features(each.image for each in chunk))
            strengths = head.strengths(scene, extremes)
            if stretch not in footage.held_out:
                strengths = torch.full_like(strengths, torch.nan)
            scores = torch.cat([strengths, models[fold_of[stretch]](scene, road).scores], dim=1)
            return scores.numpy(), [each.time for each in chunk]

        series.append(Series.of(*map(np.concatenate, zip(*in_chunks(score, frames), strict=True))))
    return HeldOut(series)
