"""Synthetic changes of light and camera faults, at a strength from 0 (just noticeable) to 1 (severe).

Each draws its style at random from a wide family, so that a unit learns the factor and not one way of faking it.
"""

import cv2
import numpy as np
from numpy.random import Generator

from drivewatch.images import Image, size_of
from drivewatch_monitor.training.scene.paint import LEVELS, between, blend, clouds, flat, grain, sky, soften, spot, tone


def darken(image: Image, strength: float, rng: Generator) -> Image:
    """Darkens the image, as underexposure, dusk or night would."""
    gain = between(0.72, 0.1, strength)
    if strength > 0.9 and rng.random() < 0.5:  # all the way to black
        return tone(image, LEVELS * max(0.0, rng.uniform(-0.04, 0.08)))
    if rng.random() < 0.15:
        return _dusk(image, strength, rng)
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


def _dusk(image: Image, strength: float, rng: Generator) -> Image:
    """Sky and ground darken by different amounts, and each takes a colour of its own."""
    gains = rng.permutation([between(0.6, 0.08, strength), between(0.9, 0.3, strength * rng.random())])
    upper, lower = (tone(image, LEVELS * gain, np.exp(rng.normal(0, 0.2) * np.array([1, 0, -1]))) for gain in gains)
    return blend(lower, upper, sky(image, rng.uniform(0.4, 0.6)))


def brighten(image: Image, strength: float, rng: Generator) -> Image:
    """Brightens the image, as overexposure or glare would."""
    if strength > 0.9 and rng.random() < 0.4:  # all the way to white
        return tone(image, LEVELS + rng.uniform(180, 300))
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
    """Blurs the image, as defocus, low resolution or motion would."""
    width, height = size_of(image)
    sigma = between(0.85, 5, strength)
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
    """Adds impulse, shot or Gaussian noise."""
    width, height = size_of(image)
    coarseness = rng.uniform(1, 2) if rng.random() < 0.3 else 1
    field = cv2.resize(grain((int(width / coarseness), int(height / coarseness)), rng), (width, height))
    if rng.random() < 0.35:
        field = cv2.cvtColor(cv2.extractChannel(field, 0), cv2.COLOR_GRAY2BGR) * np.float32(0.8)
    style = rng.random()
    if style < 0.15:
        field = field * (np.abs(field) > 2.2 - 0.7 * strength) * np.float32(80)
    elif style < 0.3:
        field = field * np.sqrt(image * np.float32(1 / 110)) * np.float32(between(4.5, 50, strength))
    else:
        field = field * np.float32(between(4.5, 50, strength))
    return cv2.add(image, field, dtype=cv2.CV_8U)


def occlude(image: Image, strength: float, rng: Generator) -> Image:
    """Covers part of the lens with a box, an oval, an edge or splashes, of any colour, sharp or out of focus."""
    size = width, height = size_of(image)
    if strength > 0.9 and rng.random() < 0.5:  # the whole lens, in a colour that is neither darkness nor glare
        colour = rng.uniform(25, 150) * np.exp(rng.normal(0, 0.3, 3))
        return blend(flat(image, colour), flat(image, colour * rng.uniform(0.8, 1)), clouds(size, 5, rng))
    share = between(0.08, 0.8, strength)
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
