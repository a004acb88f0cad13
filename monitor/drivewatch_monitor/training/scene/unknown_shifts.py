"""Synthetic shifts that are none of the named factors: other colours, surfaces and places, a faulty camera.

They teach the OOD detector's unit to rise, and the factors' units to stay at zero where their name would be wrong.
"""

import cv2
import numpy as np
from numpy.random import Generator

from drivewatch.images import Image, decode, encode, size_of
from drivewatch_monitor.training.scene.paint import LEVELS, between, blend, clouds, grain, soften, tone

_LUMA = np.array([0.114, 0.587, 0.299])
_TO_OPPONENT = np.array([_LUMA, [1, 0, 0] - _LUMA, [0, 0, 1] - _LUMA])


def unknown_shift(image: Image, strength: float, rng: Generator) -> Image:
    """Applies one shift, drawn at random, that is none of the named factors."""
    styles = (_recolour, _rearrange, _synthetic_landscape, _rotate, _retone, _corrupt)
    changed = styles[rng.choice(len(styles), p=(0.19, 0.13, 0.28, 0.04, 0.25, 0.11))](image, strength, rng)
    # Brightness stays near the original's, or `illumination` would be the right name.
    gain = (cv2.mean(image)[:3] @ _LUMA + 1) / (cv2.mean(changed)[:3] @ _LUMA + 1)
    return tone(changed, LEVELS * gain / np.clip(gain, 0.84, 1.15))


def _recolour(image: Image, strength: float, rng: Generator) -> Image:
    """Turns, mirrors, scales or offsets the colour plane, and leaves luminance alone."""
    angle = rng.choice([-1, 1]) * between(0.9, np.pi, strength)
    plane = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    offset = np.zeros(3)
    style = rng.random()
    if style < 0.35:
        # A mirror leaves colours along its axis alone, so lay the axis across the image's main colour direction.
        chroma = image[::8, ::8].reshape(-1, 3) @ _TO_OPPONENT[1:].T
        main = np.linalg.eigh(chroma.T @ chroma)[1][:, 1] + rng.normal(0, 0.3, 2)
        plane = np.eye(2) - 2 * np.outer(main, main) / (main @ main)
    elif style < 0.45:
        plane = np.eye(2) * rng.choice([0, between(2, 4, strength)])
    elif style < 0.6:
        plane, offset[1:] = np.eye(2), rng.choice([-1, 1]) * between(14, 50, strength) * plane[0]
    mixing = np.eye(3)
    mixing[1:, 1:] = plane * rng.uniform(0.8, 1.3)
    back = np.linalg.inv(_TO_OPPONENT)
    return cv2.transform(image, np.column_stack([back @ mixing @ _TO_OPPONENT, back @ offset]))


def _rearrange(image: Image, strength: float, rng: Generator) -> Image:
    """Rebuilds regions from other parts of the image, turned, scaled and repainted, as unfamiliar scenery."""
    size = width, height = size_of(image)
    changed = image
    for _ in range(2 + round(2 * strength)):
        centre = rng.uniform((0.2, 0.2), (0.8, 0.8)) * size
        turn = cv2.getRotationMatrix2D(centre.tolist(), rng.choice([rng.normal(0, 20), rng.uniform(0, 360)]), 1)
        turn[:, 2] = turn[:, 2] + rng.normal(0, 0.3, 2) * size
        material = cv2.warpAffine(image, turn, size, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)
        if rng.random() < 0.3:
            material = soften(material, rng.uniform(0.5, 1.2))
        contrast, level = between(0.45, 1.6, rng.random()), rng.uniform(40, 180)
        material = tone(material, (LEVELS - 120) * contrast + level, np.exp(rng.normal(0, 0.22, 3)))
        slope = np.linspace(-1, 1, height, dtype=np.float32)[:, None] * np.float32(rng.normal(0, 0.5))
        field = clouds(size, int(rng.integers(2, 7)), rng) + slope + 0.2 * clouds(size, width // 8, rng)
        changed = blend(changed, material, field > np.quantile(field[::4, ::4], rng.uniform(0.45, 0.7)))
    return changed


def _synthetic_landscape(image: Image, strength: float, rng: Generator) -> Image:
    """Draws a landscape unrelated to the camera's: sky, ground, a road, and shapes of every size upon them."""
    size = width, height = size_of(image)

    def colour(low: float = 25, high: float = 200, vividness: float = 0.22) -> list[float]:
        return list(np.clip(rng.uniform(low, high) * np.exp(rng.normal(0, vividness, 3)), 0, 255).tolist())

    horizon = rng.uniform(0.25, 0.62) * height
    sky = np.array([colour(90, 240, 0.1) * np.exp(rng.uniform(0, 0.45) * np.array([1, 0, -1])), colour(150, 245, 0.06)])
    scene = cv2.resize(np.clip(sky, 0, 255).astype(np.uint8)[:, None], size)
    land: Image = np.zeros((height, width, 3), np.uint8)
    ridge = horizon - height * rng.uniform(0, 0.7) * rng.random(9) ** 2
    outline = np.column_stack([np.linspace(0, width, 9), ridge]).tolist()
    cv2.fillPoly(land, [np.array([*outline, (width, height), (0, height)], np.int32)], colour())
    ahead = (rng.normal(0.5, 0.12) * width, horizon)
    for spread in np.sort(rng.uniform(0.3, 2, 3))[::-1]:
        edges = [ahead, (width * (0.5 - spread), height), (width * (0.5 + spread), height)]
        cv2.fillConvexPoly(land, np.array(edges, np.int32), colour(40, 190, 0.08))
    for foot in rng.uniform(-0.3, 1.3, rng.integers(4)):
        cv2.line(land, (int(ahead[0]), int(horizon)), (int(foot * width), height), colour(170, 250), 1 + width // 300)
    palette = [colour() for _ in range(5)]
    for radius in np.sort(height * 0.012 * rng.uniform(0.04, 1, rng.integers(10, 70)) ** -1)[::-1]:
        x, y = rng.random() * width, rng.normal(horizon - radius / 2, 0.1 * height)
        corners = (x, y) + radius * rng.normal(0, 1, (rng.integers(3, 7), 2))
        cv2.fillPoly(land, [corners.astype(np.int32)], palette[rng.integers(5)])
    on_land = cv2.cvtColor(land, cv2.COLOR_BGR2GRAY) > 0
    relief = sum((clouds(size, cells, rng) - 0.5) * rng.uniform(0, 0.55) for cells in (5, width // 12, width // 4))
    relief = relief + grain(size, rng)[..., 0] * rng.uniform(0, 0.12)
    land = cv2.multiply(land, cv2.cvtColor(1 + relief * np.float32(rng.random()), cv2.COLOR_GRAY2BGR), dtype=cv2.CV_8U)
    scene = soften(blend(scene, land, on_land), rng.uniform(0.3, 0.9))
    if rng.random() < 0.5:  # the same car, so the same bonnet
        bonnet = round(height * rng.uniform(0.03, 0.15))
        scene[-bonnet:] = image[-bonnet:]
    return scene


def _rotate(image: Image, strength: float, rng: Generator) -> Image:
    size = width, height = size_of(image)
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), rng.choice([-1, 1]) * between(20, 180, strength), 1)
    return cv2.warpAffine(image, turn, size, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)


def _retone(image: Image, strength: float, rng: Generator) -> Image:
    """Changes the shade of some surfaces and not others, as when things are wet, frosted, dusty or repainted."""
    style = rng.random()
    if style < 0.2:
        wave = np.sin(LEVELS / 255 * np.pi * rng.uniform(2, 6) + rng.uniform(0, 2 * np.pi))
        return tone(image, LEVELS + between(45, 130, strength) * wave)
    if style < 0.3:
        step = between(40, 100, strength)
        return tone(image, (LEVELS // step + rng.random()) * step)
    # One band of shades, which covers this share of the image, is moved, scaled or painted over.
    shade = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if rng.random() < 0.75 else image[..., rng.integers(3)]
    share = between(0.14, 0.5, strength)
    start = np.clip(rng.uniform(-0.35, 1.1 - share), 0, 1 - share)
    low, middle, high = np.quantile(shade[::3, ::3], start + share * np.array([0, 0.5, 1]))
    goal = middle + rng.uniform(55, 160) * (1 if middle < rng.uniform(90, 200) else -1)
    slope = rng.choice([0, 1, rng.uniform(-1.5, 3)])
    other = tone(image, np.clip(goal, 5, 250) + slope * (LEVELS - middle), np.exp(rng.normal(0, 0.06, 3)))
    if start == 0:  # the darkest band reaches all the way to black
        low -= 255
    band = ((shade >= low) & (shade <= high)).astype(np.float32)
    return blend(image, other, soften(band, 0.5) if rng.random() < 0.5 else band)


def _corrupt(image: Image, strength: float, rng: Generator) -> Image:
    """Adds a transmission fault: coarse blocks, stripes, torn rows or colours out of register."""
    size = width, height = size_of(image)
    style, changed = rng.random(), image.copy()
    if style < 0.2:
        coarse = cv2.resize(image, None, fx=(share := between(0.25, 0.08, strength)), fy=share)
        return cv2.resize(coarse, size, interpolation=cv2.INTER_NEAREST)
    if style < 0.4:
        return decode(encode(image, round(between(7, 2, strength))))
    if style < 0.6:
        lines = changed if rng.random() < 0.6 else changed.swapaxes(0, 1)
        period = rng.integers(3, 20)
        striped = np.arange(len(lines)) % period < max(1, period * rng.uniform(0.1, 0.5))
        lines[striped] = lines[striped] * between(0.65, 0.05, strength)
    elif style < 0.8:
        for top in rng.integers(height, size=4 + round(12 * strength)):
            rows = slice(top, top + rng.integers(2, max(3, height // 8)))
            changed[rows] = np.roll(image[rows], rng.integers(width // 10, width // 2), axis=1)
    else:
        plane = rng.integers(3)
        offset = rng.choice([-1, 1]) * round(width * between(0.025, 0.1, strength))
        changed[..., plane] = np.roll(image[..., plane], offset, axis=rng.integers(2))
    return changed
