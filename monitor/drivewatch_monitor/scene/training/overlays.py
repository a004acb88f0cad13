"""Synthetic shifts of the named factors, at a strength from 0 (just noticeable) to 1 (severe).

Each draws its style at random from a wide family, so that a unit learns the factor and not one way of faking it.
"""

import cv2
import numpy as np
from numpy.random import Generator

from drivewatch.images import Image, size_of
from drivewatch_monitor.scene.training.paint import LEVELS, between, blend, clouds, flat, grain, soften, spot, tone


def rain(image: Image, strength: float, rng: Generator) -> Image:
    width, height = size_of(image)
    if rng.random() < 0.25:
        image = _drops_on_glass(image, strength, rng)
    length = height * between(0.03, 0.3, rng.random())
    thickness = 2 if width > 200 and rng.random() < 0.2 else 1
    opacity = rng.uniform(0.3 + 0.2 * strength, 1)
    covered = between(0.012, 0.22, strength) / opacity**0.7
    count = int(np.clip(covered * width * height / (length * thickness), 8, 2500))
    starts = rng.uniform((-0.1 * width, -length), (1.1 * width, height), (count, 2))
    angles = rng.normal(rng.normal(0, 0.35), rng.uniform(0, 0.08), count)
    lengths = length * rng.uniform(1 - rng.uniform(0, 0.7), 1, count)
    ends = starts + lengths[:, None] * np.stack([np.sin(angles), np.cos(angles)], axis=1)
    mask = np.zeros((height, width), np.uint8)
    lines = np.stack([starts, ends], axis=1).astype(np.int32)
    cv2.polylines(mask, list(lines), False, 255, thickness, cv2.LINE_AA if rng.random() < 0.3 else cv2.LINE_8)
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
    """Koschmieder's law, I = J t + A (1 − t), over a guess at depth: even, or deepest at the horizon."""
    width, height = size_of(image)
    below_horizon = np.clip(np.linspace(0, 1, height, dtype=np.float32) - rng.uniform(0.3, 0.6), 0, 1)
    depth = 1 + rng.choice([0, rng.uniform(0, 1.6)]) * (np.exp(-below_horizon / rng.uniform(0.05, 0.3)) - 0.5)
    patches = 1 + rng.choice([0, rng.uniform(0, 1.2)]) * (clouds((width, height), int(rng.integers(3, 14)), rng) - 0.5)
    density = np.float32(between(0.26, 2.0, strength)) * depth[:, None].astype(np.float32) * patches
    air = flat(image, rng.uniform(140, 255) + rng.normal(0, 4, 3))
    image = blend(image, air, 1 - np.exp(-density))
    return soften(image, rng.uniform(0.4, 2)) if rng.random() < 0.3 else image


def darken(image: Image, strength: float, rng: Generator) -> Image:
    gain = between(0.72, 0.1, strength)
    mean = max(10.0, float(np.mean(cv2.mean(image)[:3])))
    style = rng.random()
    if style < 0.55:
        curve = LEVELS * gain
    elif style < 0.8:
        gamma = rng.uniform(1, 1.5 + 1.5 * strength)
        curve = np.minimum(LEVELS, gain * mean * (LEVELS / mean) ** gamma)
    else:
        curve = LEVELS - mean * (1 - gain)
    tint = np.exp(rng.normal(0, 0.15 * strength) * np.array([1, 0, -1]) + rng.normal(0, 0.02, 3))
    dark = tone(image, curve, tint if rng.random() < 0.5 else (1, 1, 1))
    if rng.random() < 0.3 * strength + 0.05:
        # Night is not evenly dark: there are headlights and lamps, and the sky goes first.
        size = size_of(image)
        dark = blend(dark, np.zeros_like(dark), spot(size, (0.5, 0), rng.uniform(0.3, 0.8)) * rng.random())
        dark = blend(dark, image, spot(size, (0.5, rng.uniform(0.7, 1)), rng.uniform(0.1, 0.3)) * rng.random())
        for x, y in rng.uniform((0, 0.1), (1, 0.6), (rng.integers(6), 2)) * size:
            cv2.circle(dark, (int(x), int(y)), int(rng.integers(1, 3)), rng.uniform(150, 255, 3).tolist(), cv2.FILLED)
    return dark


def brighten(image: Image, strength: float, rng: Generator) -> Image:
    style = rng.random()
    if style < 0.4:
        curve = LEVELS * between(1.3, 3.5, strength)
    elif style < 0.6:
        curve = LEVELS + between(32, 150, strength)
    elif style < 0.75:
        curve = 255 * (LEVELS / 255) ** between(0.65, 0.3, strength) * (1 + 0.25 * strength)
    else:
        curve = LEVELS * between(1.15, 2, strength) + between(16, 80, strength)
    image = tone(image, curve, np.exp(rng.normal(0, 0.025, 3)))
    if rng.random() < 0.15:
        glare = spot(size_of(image), (rng.random(), rng.uniform(0, 0.5)), rng.uniform(0.15, 0.5))
        image = blend(image, flat(image, (235, 250, 255)), glare * 1.3)
    return image


def blur(image: Image, strength: float, rng: Generator) -> Image:
    width, height = size_of(image)
    sigma = between(1.0, 5, strength) * max(0.8, width / 280)
    style = rng.random()
    if style < 0.45:
        return soften(image, sigma)
    if style < 0.65:
        return cv2.blur(image, (max(3, round(3.4 * sigma)),) * 2)
    if style < 0.75:
        small = cv2.resize(image, None, fx=0.4 / sigma, fy=0.4 / sigma, interpolation=cv2.INTER_AREA)
        return cv2.resize(small, (width, height))
    reach = min(10, round(2.5 * sigma))
    angle = rng.choice([0, rng.uniform(0, np.pi)])
    dx, dy = round(reach * np.cos(angle)), round(reach * np.sin(angle))
    kernel = np.zeros((2 * abs(dy) + 1, 2 * abs(dx) + 1), np.float32)
    cv2.line(kernel, (abs(dx) - dx, abs(dy) - dy), (abs(dx) + dx, abs(dy) + dy), 1)
    return cv2.filter2D(image, -1, kernel / kernel.sum())


def noise(image: Image, strength: float, rng: Generator) -> Image:
    width, height = size_of(image)
    coarseness = rng.uniform(1, 2) if rng.random() < 0.3 else 1
    field = cv2.resize(grain((int(width / coarseness), int(height / coarseness)), rng), (width, height))
    if rng.random() < 0.35:
        field = cv2.cvtColor(cv2.extractChannel(field, 0), cv2.COLOR_GRAY2BGR) * np.float32(0.8)
    style = rng.random()
    if style < 0.15:
        field = field * (np.abs(field) > 2.2 - 0.7 * strength) * np.float32(80)
    elif style < 0.3:
        field = field * np.sqrt(image * np.float32(1 / 110)) * np.float32(between(8, 60, strength))
    else:
        field = field * np.float32(between(8, 60, strength))
    return cv2.add(image, field, dtype=cv2.CV_8U)


def occlude(image: Image, strength: float, rng: Generator) -> Image:
    """Something on the lens: a box, an oval, an edge or splashes; of any colour, sharp or out of focus."""
    size = width, height = size_of(image)
    share = between(0.1, 0.65, strength)
    mask = np.zeros((height, width), np.float32)
    aspect = np.exp(rng.normal(0, 0.4))
    sides = np.minimum(1, np.sqrt(share) * np.array([aspect, 1 / aspect])) * size
    centre = sides * 0.4 + rng.random(2) * (size - sides * 0.8)
    style = rng.random()
    if style < 0.25:
        cv2.rectangle(mask, (centre - sides / 2).astype(int), (centre + sides / 2).astype(int), 1, cv2.FILLED)
    elif style < 0.55:
        cv2.ellipse(mask, (centre.tolist(), (sides * 1.13).tolist(), rng.normal(0, 25)), 1, cv2.FILLED)
    else:
        field = clouds(size, 2 if style < 0.7 else int(rng.integers(3, 10)), rng)
        mask = (field > np.quantile(field[::4, ::4], 1 - share)).astype(np.float32)
    if rng.random() < 0.65:
        mask = soften(mask, width * between(0.003, 0.035, rng.random()))
    colour = rng.uniform(0, 1) ** 2 * 230 * np.exp(rng.normal(0, rng.uniform(0, 0.5), 3))
    cover = flat(image, colour)
    if rng.random() < 0.4:
        cover = blend(cover, flat(image, colour + rng.normal(0, 25)), clouds(size, int(rng.integers(3, 30)), rng))
    return blend(image, cover, mask * rng.choice([1, rng.uniform(0.8, 1)]))
