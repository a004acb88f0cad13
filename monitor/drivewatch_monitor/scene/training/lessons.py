"""What the factor units are taught: pictures with random synthetic shifts, and the value that each unit should take."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from drivewatch.drives.footage import Example
from drivewatch.errors import UserError
from drivewatch.images import Image, decode, encode, size_of
from drivewatch.manifest import DETECTOR
from drivewatch_monitor.scene.frozen import FROZEN
from drivewatch_monitor.scene.judge import UNKNOWN
from drivewatch_monitor.scene.training import overlays
from drivewatch_monitor.scene.training.paint import LEVELS, grain, soften, tone
from drivewatch_monitor.scene.training.strangeness import estrange

MILDEST = 0.3
"""A unit's value for an overlay of strength 0. Nominal is 0, and strength 1 is 1."""
LABELLED_SPAN = 0.2
"""How far a unit moves across the labelled range of its factor."""


@dataclass(frozen=True)
class Lesson:
    unit: str
    channel: str
    overlay: Callable[[Image, float, Generator], Image] | None = None
    weight: float = 0.0
    company: float = 1.0
    """How much likelier it is to be drawn as one of two: bad weather and bad light often come together."""
    stirs: tuple[str, ...] = ()
    """Units that this overlay may fairly move a little, and that are not graded on it."""
    labels: tuple[float, float] | None = None
    """The factor's labels at which the unit should be 0 and `LABELLED_SPAN`."""
    falling: bool = False


# In the order in which light meets them.
SYNTHETIC = (
    Lesson("strange", DETECTOR, estrange, 3.0),
    Lesson("fog", "fog", overlays.fog, 1.0, stirs=("blur",)),
    Lesson("rain", "rain", overlays.rain, 1.7, company=2, stirs=("blur", "illumination-")),
    Lesson("illumination-", "illumination", overlays.darken, 1.0, company=4, falling=True),
    Lesson("illumination+", "illumination", overlays.brighten, 1.0),
    Lesson("occlusion", "occlusion", overlays.occlude, 1.6),
    Lesson("blur", "blur", overlays.blur, 0.8),
    Lesson("noise", "noise", overlays.noise, 0.8),
)


def varying_factors(factor_ranges: dict[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
    """Only a factor that varies in the drives can be learnt from its labels."""
    varying = {name: (low, high) for name, (low, high) in factor_ranges.items() if low < high}
    if reserved := {DETECTOR, UNKNOWN, FROZEN} & set(varying):
        raise UserError(f"'{reserved.pop()}' cannot be the name of a labelled factor")
    return varying


def plan_lessons(factor_ranges: dict[str, tuple[float, float]]) -> list[Lesson]:
    """The synthetic lessons, joined by those of the labelled factors."""
    varying = varying_factors(factor_ranges)
    lessons = list(SYNTHETIC)
    for name in sorted(varying.keys() - {lesson.channel for lesson in SYNTHETIC}):
        lessons.append(Lesson(f"{name}+", name))
        if varying[name][0] != 0:  # a factor that starts from "none" cannot fall below its range
            lessons.append(Lesson(f"{name}-", name, falling=True))
    for index, lesson in enumerate(lessons):
        if lesson.channel in varying:
            low, high = varying[lesson.channel]
            lessons[index] = replace(lesson, labels=(high, low) if lesson.falling else (low, high))
    return lessons


def _from_elsewhere(image: Image, rng: Generator) -> Image:
    """As another driver would see the place: off the lane's centre, turned, leaning, or closer to what stands by it."""
    size = width, height = size_of(image)
    zoom = rng.uniform(1, 1.45) if rng.random() < 0.5 else 1
    move = cv2.getRotationMatrix2D((width * rng.random(), height * rng.uniform(0.3, 0.6)), rng.normal(0, 2), zoom)
    lean = rng.normal(0, 0.15)
    move[0] += (0, lean, width * rng.uniform(-0.22, 0.22) - lean * height / 2)
    move[1, 2] += height * rng.uniform(-0.06, 0.06)
    # Half of them unsmoothed, or the blur unit would learn to overlook what interpolation does.
    flags = cv2.INTER_NEAREST if rng.random() < 0.5 else cv2.INTER_LINEAR
    return cv2.warpAffine(image, move, size, flags=flags, borderMode=cv2.BORDER_REFLECT)


def vary(image: Image, rng: Generator) -> Image:
    """Differences too small to deserve an alarm: viewpoint, exposure, colour, focus and grain."""
    width, height = size_of(image)
    if rng.random() < 0.5:
        image = cv2.flip(image, 1)
    if rng.random() < 0.65:
        image = _from_elsewhere(image, rng)
    if rng.random() < 0.3:
        grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
        image = cv2.addWeighted(image, (vividness := rng.uniform(0.85, 1.2)), grey, 1 - vividness, 0)
    image = tone(image, LEVELS * rng.uniform(0.92, 1.08), np.exp(rng.normal(0, 0.012, 3)))
    style = rng.random()
    if style < 0.15:
        return soften(image, rng.uniform(0.3, 0.55))
    if style < 0.35:
        sharpening = rng.uniform(0.2, 1.3)
        return cv2.addWeighted(image, 1 + sharpening, soften(image, 0.8), -sharpening, 0)
    if style < 0.45:
        return cv2.add(image, grain((width, height), rng) * np.float32(rng.uniform(0, 3)), dtype=cv2.CV_8U)
    return image


def exercise(example: Example, lessons: list[Lesson], rng: Generator, shifts: int) -> tuple[Image, Image]:
    """A picture with this many synthetic shifts, and each unit's target: NaN where it is not graded."""
    targets = np.zeros(len(lessons), np.float32)
    for index, lesson in enumerate(lessons):
        if lesson.labels and lesson.channel in example.factors:
            zero, edge = lesson.labels
            targets[index] = LABELLED_SPAN * (example.factors[lesson.channel] - zero) / (edge - zero)
        elif lesson.labels:
            targets[index] = np.nan
    weights = np.array([lesson.weight for lesson in lessons])
    if shifts > 1:
        weights *= [lesson.company for lesson in lessons]
    drawn = {lessons[i].channel: i for i in rng.choice(len(lessons), shifts, replace=False, p=weights / weights.sum())}
    if DETECTOR in drawn:
        # In a place that is strange all over, nothing shows that a smooth or pale patch is the camera's fault.
        drawn = {channel: index for channel, index in drawn.items() if channel not in ("occlusion", "blur", "fog")}
    image = vary(example.picture, rng)
    ungraded: set[str] = set()
    for index in sorted(drawn.values()):
        lesson = lessons[index]
        assert lesson.overlay
        # A later overlay at full strength would wipe out the earlier one, whose target could then not be met.
        strength = rng.uniform(0, 1 if len(drawn) == 1 else 0.45 if lesson.unit == "blur" else 0.8)
        image = lesson.overlay(image, strength, rng)
        targets[index] = MILDEST + (1 - MILDEST) * strength
        ungraded.update(lesson.stirs)
    for index, lesson in enumerate(lessons):
        if lesson.unit in ungraded and index not in drawn.values():
            targets[index] = np.nan
    if rng.random() < 0.4:
        image = decode(encode(image, int(rng.integers(45, 96))))
    return image, targets
