"""Synthetic rain and fog, at a strength from 0 (just noticeable) to 1 (severe), in widely varied styles."""

import cv2
import numpy as np
from numpy.random import Generator

from drivewatch.images import Image, size_of
from drivewatch_monitor.training.scene.paint import LEVELS, between, blend, clouds, flat, sky, soften, tone


def rain(image: Image, strength: float, rng: Generator) -> Image:
    """Adds streaks of rain, and sometimes drops on the glass."""
    width, height = size_of(image)
    if rng.random() < 0.25:
        image = _drops_on_glass(image, strength, rng)
    length = height * between(0.03, 0.3, rng.random())
    thickness = 2 if rng.random() < 0.1 else 1
    opacity = rng.uniform(0.15 + 0.2 * strength, 0.9)
    covered = between(0.012, 0.2, strength) / opacity**0.7
    count = int(np.clip(covered * width * height / (length * thickness), 8, 2500))
    starts = rng.uniform((-0.1 * width, -length), (1.1 * width, height), (count, 2))
    angles = rng.normal(rng.normal(0, 0.35), rng.uniform(0, 0.08), count)
    lengths = length * rng.uniform(1 - rng.uniform(0, 0.7), 1, count)
    ends = starts + lengths[:, None] * np.stack([np.sin(angles), np.cos(angles)], axis=1)
    mask = np.zeros((height, width), np.uint8)
    lines = np.stack([starts, ends], axis=1).astype(np.int32)
    cv2.polylines(mask, list(lines), False, 255, thickness, cv2.LINE_AA if rng.random() < 0.5 else cv2.LINE_8)
    water = flat(image, rng.uniform(180, 255) + rng.uniform(0, 15) * np.array([1, 0, -1]))
    image = blend(image, water, mask * np.float32(opacity / 255))
    if rng.random() < 0.5:
        image = soften(image, rng.uniform(0.4, 0.6 + 0.9 * strength))
    return tone(image, LEVELS * rng.uniform(0.75, 1)) if rng.random() < 0.5 else image


def _drops_on_glass(image: Image, strength: float, rng: Generator) -> Image:
    width, height = size_of(image)
    mask = np.zeros((height, width), np.float32)
    for x, y, radius in rng.uniform((0, 0, 0.004), (width, height, 0.022), (int(between(8, 60, strength)), 3)):
        cv2.circle(mask, (int(x), int(y)), max(1, int(radius * width)), 1, cv2.FILLED)
    refracted = cv2.convertScaleAbs(soften(np.roll(image, height // 6, axis=0), 2), beta=25)
    return blend(image, refracted, soften(mask, 0.8) * rng.uniform(0.5, 0.9))


def fog(image: Image, strength: float, rng: Generator) -> Image:
    """Adds fog by Koschmieder's law, I = J t + A (1 − t), over a guess at depth: even, or deepest at the horizon."""
    width, height = size_of(image)
    below_horizon = np.clip(np.linspace(0, 1, height, dtype=np.float32) - rng.uniform(0.3, 0.6), 0, 1)
    depth = 1 + rng.choice([0, rng.uniform(0, 1.6)]) * (np.exp(-below_horizon / rng.uniform(0.05, 0.3)) - 0.5)
    patches = 1 + rng.choice([0, rng.uniform(0, 1.2)]) * (clouds((width, height), int(rng.integers(3, 14)), rng) - 0.5)
    density = np.float32(between(0.26, 2.0, strength)) * depth[:, None].astype(np.float32) * patches
    air = flat(image, rng.uniform(140, 255) + rng.normal(0, 4, 3))
    image = blend(image, air, 1 - np.exp(-density))
    return soften(image, rng.uniform(0.4, 2)) if rng.random() < 0.3 else image


def wet_weather(image: Image, strength: float, rng: Generator) -> Image:
    """Adds rain as simulators render it: overcast sky, flat light, grey haze, a wet road and drops, but few streaks."""
    size, height = size_of(image), len(image)
    horizon = rng.uniform(0.4, 0.58)
    above = sky(image, horizon)
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    ground_level = cv2.mean(grey[int(horizon * height) :])[0] + 1
    level = float(np.clip(ground_level * rng.uniform(0.55, 1.05), 45, 150))
    # With no sun there are neither highlights nor hard shadows, and colours may be dull.
    colour = min(1.1, rng.uniform(0.5, 1.4))
    image = cv2.addWeighted(image, colour, cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR), 1 - colour, 0)
    contrast = min(1.0, rng.uniform(0.55, 1.3))
    image = tone(image, level * (LEVELS / ground_level) ** contrast)
    below = np.linspace(0, 1, height, dtype=np.float32)[:, None] - np.float32(horizon)
    shade = cv2.blur(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), (15, 5)).astype(np.float32) + 5
    evening = 1 + (level / shade - 1) * np.clip(below * 12, 0, 1) * np.float32(rng.uniform(0, 0.9))
    image = cv2.multiply(image, cv2.cvtColor(evening.clip(0.5, 2), cv2.COLOR_GRAY2BGR), dtype=cv2.CV_8U)
    cloud = level * rng.uniform(0.8, 1.3) + rng.normal(0, 2, 3)
    cover = blend(flat(image, cloud), flat(image, cloud * rng.uniform(0.75, 1)), clouds(size, 4, rng))
    image = blend(image, cover, above * np.float32(rng.uniform(0.75 + 0.2 * strength, 1.1)))
    # Haze hides what is far off: what lies near the horizon, or anything above it.
    depth = np.abs(below) if rng.random() < 0.6 else below.clip(0)
    haze = np.exp(-depth / np.float32(rng.uniform(0.05, 0.25))) * np.float32(rng.uniform(0, 0.2 + 0.4 * strength))
    image = blend(image, flat(image, cloud), haze * clouds(size, 5, rng).clip(0.3, 1))
    if rng.random() < 0.8:
        image = _wet_road(image, horizon, strength, rng)
    if rng.random() < 0.35:
        image = _drops_on_glass(image, rng.uniform(0, strength), rng)
    return image


def _wet_road(image: Image, horizon: float, strength: float, rng: Generator) -> Image:
    """Darkens the ground, and mirrors in it what stands above the horizon, most of all in puddles."""
    size = width, height = size_of(image)
    mirror = np.array([[1, 0, 0], [0, -1, 2 * horizon * height]])
    mirrored = cv2.warpAffine(image, mirror, size, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    mirrored = cv2.blur(mirrored, (int(rng.integers(1, 5)), int(rng.integers(2, 12))))
    field = cv2.resize(rng.random((int(rng.integers(12, 50)), int(rng.integers(4, 16))), np.float32), size)
    puddles = np.clip((field - np.float32(rng.uniform(0.4, 0.8))) * 6, 0, 1) * np.float32(rng.uniform(0, 0.6))
    ground = np.clip((np.linspace(0, 1, height, dtype=np.float32)[:, None] - np.float32(horizon)) * 15, 0, 1)
    wet = blend(
        tone(image, LEVELS * rng.uniform(0.7, 1)), mirrored, puddles + np.float32(rng.uniform(0, 0.35) * strength)
    )
    return blend(image, wet, np.repeat(ground, width, axis=1))
