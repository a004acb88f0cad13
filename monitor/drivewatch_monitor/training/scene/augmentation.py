"""What the factor units are taught: images with random synthetic shifts, and the value that each unit should take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from drivewatch.errors import UserError
from drivewatch.images import Image, decode, encode, size_of
from drivewatch.manifest import OOD_DETECTOR, RESERVED_NAMES, UNKNOWN
from drivewatch_monitor.training.footage import TrainingFrame
from drivewatch_monitor.training.scene import overlays, weather
from drivewatch_monitor.training.scene.paint import LEVELS, grain, soften, tone
from drivewatch_monitor.training.scene.unknown_shifts import unknown_shift

MILDEST = 0.3
"""A unit's value for an overlay of strength 0. Nominal is 0, and strength 1 is 1."""
LABELLED_SPAN = 0.2
"""How far a unit moves across the labelled range of its factor."""


@dataclass(frozen=True)
class Factor:
    """One supervised unit of the β-VAE, and how it is taught."""

    unit: str
    name: str
    """The reason that it gives."""
    overlay: Callable[[Image, float, Generator], Image] | None = None
    weight: float = 0.0
    pair_weight: float = 1.0
    """How much likelier it is to be drawn as one of two: bad weather and bad light often come together."""
    ungraded: tuple[str, ...] = ()
    """Units that this overlay may fairly move a little, and that are not graded on it."""
    labels: tuple[float, float] | None = None
    """The factor's labels at which the unit should be 0 and `LABELLED_SPAN`."""
    falling: bool = False
    linear: bool = False
    """It changes the whole image in one direction, so it also gets a linear discriminant."""


# In the order in which light meets them.
SYNTHETIC = (
    Factor(UNKNOWN, OOD_DETECTOR, unknown_shift, 2.5, pair_weight=0.4),
    Factor("fog", "fog", weather.fog, 1.0, pair_weight=1.5, ungraded=("blur",), linear=True),
    Factor("wet weather", "rain", weather.wet_weather, 1.2, pair_weight=0.3, linear=True),
    Factor("rain", "rain", weather.rain, 1.7, pair_weight=1.5, ungraded=("blur", "illumination-")),
    Factor("illumination-", "illumination", overlays.darken, 1.2, pair_weight=3, falling=True, linear=True),
    Factor("illumination+", "illumination", overlays.brighten, 1.0),
    Factor("occlusion", "occlusion", overlays.occlude, 1.6),
    Factor("blur", "blur", overlays.blur, 0.8, pair_weight=1.5),
    Factor("noise", "noise", overlays.noise, 0.8, pair_weight=1.5),
)


def example_unit(name: str) -> str:
    """Returns the name of the unit that learns a factor from example clips."""
    return f"{name} example"


def varying_factors(factor_ranges: dict[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
    """Returns the ranges of the factors that vary in the drives. Only those can be learnt from their labels."""
    varying = {name: (low, high) for name, (low, high) in factor_ranges.items() if low < high}
    if reserved := varying.keys() & RESERVED_NAMES:
        raise UserError(f"'{reserved.pop()}' cannot be the name of a labelled factor")
    return varying


def plan_factors(factor_ranges: dict[str, tuple[float, float]], examples: Sequence[str] = ()) -> list[Factor]:
    """Returns the synthetic factors, then those that example clips teach, then those that only labels teach."""
    varying = varying_factors(factor_ranges)
    labelled = []
    for name in sorted(varying.keys() - {factor.name for factor in SYNTHETIC}):
        labelled.append(Factor(f"{name}+", name))
        if varying[name][0] != 0:  # a factor that starts from "none" cannot fall below its range
            labelled.append(Factor(f"{name}-", name, falling=True))

    def with_labels(factor: Factor) -> Factor:
        if factor.name not in varying or factor.overlay is weather.wet_weather:
            return factor
        low, high = varying[factor.name]
        return replace(factor, labels=(high, low) if factor.falling else (low, high))

    taught = [Factor(example_unit(name), name, linear=True) for name in sorted(set(examples))]
    return [*map(with_labels, SYNTHETIC), *taught, *map(with_labels, labelled)]


def _other_viewpoint(image: Image, rng: Generator) -> Image:
    """Returns the image as another driver would see it: off the lane's centre, turned, leaning, or closer."""
    size = width, height = size_of(image)
    zoom = rng.uniform(1, 1.8) if rng.random() < 0.5 else 1
    move = cv2.getRotationMatrix2D((width * rng.random(), height * rng.uniform(0.25, 0.6)), rng.normal(0, 2), zoom)
    lean = rng.normal(0, 0.4)
    move[0] += (0, lean, width * rng.uniform(-0.22, 0.22) - lean * height / 2)
    move[1, 2] += height * rng.uniform(-0.06, 0.06)
    # Not smoothed as linear interpolation would, or the blur unit would learn to overlook that.
    flags = cv2.INTER_NEAREST if rng.random() < 0.3 else cv2.INTER_CUBIC
    return cv2.warpAffine(image, move, size, flags=flags, borderMode=cv2.BORDER_REFLECT)


def _near_object(image: Image, rng: Generator) -> Image:
    """Pastes in a magnified patch of the scenery, shaped as a wall or a lorry close by, or as a wide kerb or verge.

    These are plain, like an occlusion, and nominal.
    """
    size = width, height = size_of(image)
    patch_width, patch_height = (max(2, round(side / rng.uniform(2.5, 14))) for side in size)
    left, top = rng.integers(width - patch_width), rng.integers(max(1, int(0.7 * height) - patch_height))
    patch = cv2.resize(image[top : top + patch_height, left : left + patch_width], size, interpolation=cv2.INTER_CUBIC)
    patch = cv2.add(patch, grain(size, rng) * np.float32(rng.uniform(0, 2)), dtype=cv2.CV_8U)
    if rng.random() < 0.55:
        span = rng.uniform(0.15, 0.55)
        start, bottom = rng.uniform(-span / 2, 1 - span / 2), rng.uniform(0.3, 0.62)
        upper = bottom * rng.choice([0, rng.uniform(0, 0.4)])
        corners = [(start, upper), (start + span, upper), (start + span, bottom), (start, bottom)]
    else:
        inner = rng.uniform(-0.5, 0.35)
        corners = [(rng.uniform(0.25, 0.6), rng.uniform(0.35, 0.55)), (inner, 1), (inner - rng.uniform(0.2, 1.2), 1)]
    shape = cv2.fillConvexPoly(np.zeros((height, width), np.uint8), (np.array(corners) * size).astype(np.int32), 1)
    return cv2.copyTo(patch, shape, image.copy())


def vary(image: Image, rng: Generator) -> Image:
    """Applies changes too small to deserve an alarm: viewpoint, exposure, colour, focus and grain."""
    width, height = size_of(image)
    if rng.random() < 0.5:
        image = cv2.flip(image, 1)
    if rng.random() < 0.75:
        image = _other_viewpoint(image, rng)
    if rng.random() < 0.3:
        grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
        image = cv2.addWeighted(image, (vividness := rng.uniform(0.85, 1.2)), grey, 1 - vividness, 0)
    image = tone(image, LEVELS * rng.uniform(0.92, 1.08), np.exp(rng.normal(0, 0.02, 3)))
    style = rng.random()
    if style < 0.15:
        return soften(image, rng.uniform(0.3, 0.5))
    if style < 0.35:
        sharpening = rng.uniform(0.2, 1.0)
        return cv2.addWeighted(image, 1 + sharpening, soften(image, 0.8), -sharpening, 0)
    if style < 0.45:
        return cv2.add(image, grain((width, height), rng) * np.float32(rng.uniform(0, 1.5)), dtype=cv2.CV_8U)
    return image


def label_targets(example: TrainingFrame, factors: Sequence[Factor]) -> Image:
    """Returns each unit's target for the frame as it is: NaN where the frame lacks the unit's label."""
    targets = np.zeros(len(factors), np.float32)
    for index, factor in enumerate(factors):
        if factor.labels:
            zero, edge = factor.labels
            targets[index] = LABELLED_SPAN * (example.factors.get(factor.name, np.nan) - zero) / (edge - zero)
    return targets


def make_sample(example: TrainingFrame, factors: Sequence[Factor], rng: Generator, shifts: int) -> tuple[Image, Image]:
    """Returns an image with this many synthetic shifts, and each unit's target: NaN where it is not graded."""
    targets = label_targets(example, factors)
    weights = np.array([factor.weight for factor in factors])
    if shifts > 1:
        weights *= [factor.pair_weight for factor in factors]
    drawn = {factors[i].name: i for i in rng.choice(len(factors), shifts, replace=False, p=weights / weights.sum())}
    if OOD_DETECTOR in drawn:
        # In a place that is unfamiliar all over, nothing shows that a smooth or pale patch is the camera's fault.
        drawn = {name: index for name, index in drawn.items() if name not in ("occlusion", "blur", "fog")}
    near = rng.random() < (0.1 if drawn else 0.5)
    image = vary(_near_object(example.image, rng) if near else example.image, rng)
    ungraded = {example_unit(name) for name in drawn}
    for index in sorted(drawn.values()):
        factor = factors[index]
        assert factor.overlay
        # A later overlay at full strength would wipe out the earlier one, whose target could then not be met.
        strength = rng.uniform(0, 1 if len(drawn) == 1 else 0.6 if factor.unit == "blur" else 0.8)
        image = factor.overlay(image, strength, rng)
        targets[index] = MILDEST + (1 - MILDEST) * strength
        ungraded.update(factor.ungraded)
    for index, factor in enumerate(factors):
        if factor.unit in ungraded and index not in drawn.values():
            targets[index] = np.nan
    if rng.random() < 0.3:
        image = decode(encode(image, int(rng.integers(60, 96))))
    return image, targets
