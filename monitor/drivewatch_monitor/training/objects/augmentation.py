"""Augmenting a labelled image: mirroring, scaling, stretching, cropping, and other light and weather."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from drivewatch.images import Image, Size, size_of
from drivewatch_monitor.objects.boxes import covered, sides
from drivewatch_monitor.objects.verifier import GREY
from drivewatch_monitor.training.objects.truth import TrueBoxes
from drivewatch_monitor.training.scene import overlays
from drivewatch_monitor.training.scene.paint import LEVELS, tone
from drivewatch_monitor.training.scene.weather import fog, rain

LEAST_VISIBLE_SHARE, LEAST_SIDE_PX = 0.4, 3
WEATHERS = (fog, overlays.darken, overlays.brighten, rain, overlays.blur, overlays.noise)


def reframe(
    image: Image, truth: TrueBoxes, size: Size, rng: Generator, stretch: float = 0.1
) -> tuple[Image, TrueBoxes]:
    """Returns a random crop of this size with its true boxes, most often around an object.

    Objects that the crop cuts too far become ignored regions.
    """
    scale = np.exp(rng.uniform(-0.35, 0.4) + rng.normal(0, stretch) * np.array([1, -1])) * (rng.choice([-1, 1]), 1)
    whole = np.sort([(0, 0), scale * size_of(image)], axis=0)
    if len(truth.boxes) and rng.random() < 0.8:
        centre = truth.boxes[rng.integers(len(truth.boxes))].reshape(2, 2).mean(0) * scale
        corner = centre - rng.uniform(0.15, 0.85, 2) * size
    else:
        corner = whole[0] + rng.random(2) * (whole[1] - whole[0] - size)
    corner = np.clip(corner, *np.sort([whole[0], whole[1] - size], axis=0))
    # Box edges lie between pixels, and OpenCV counts from their centres.
    matrix = np.column_stack([np.diag(scale), (scale - 1) / 2 - corner])
    window = cv2.warpAffine(image, matrix, size, borderValue=GREY)
    moved = truth.moved(scale, -corner)
    inside = moved.boxes.clip(0, (*size, *size)).astype(np.float32)
    kept = (covered(moved.boxes, np.array([[0, 0, *size]])) > LEAST_VISIBLE_SHARE) & (
        sides(inside).min(1) >= LEAST_SIDE_PX
    )
    ignored = np.vstack([moved.ignored, inside[~kept]])
    return window, replace(moved, boxes=inside[kept], classes=moved.classes[kept], ignored=ignored)


def relight(image: Image, rng: Generator, weather_share: float) -> Image:
    """Returns the image with random colour and tone, and with probability `weather_share` a synthetic shift."""
    if rng.random() < 0.5:  # a car of any colour is a car
        hue, saturation, value = cv2.split(cv2.cvtColor(image, cv2.COLOR_BGR2HSV_FULL))
        saturation = cv2.convertScaleAbs(saturation, alpha=rng.uniform(0.3, 1.6))
        image = cv2.cvtColor(
            cv2.merge([hue + np.uint8(round(rng.normal(0, 25)) % 256), saturation, value]), cv2.COLOR_HSV2BGR_FULL
        )
    curve = 255 * (LEVELS / 255) ** np.exp(rng.normal(0, 0.2)) * np.exp(rng.normal(0, 0.15))
    image = tone(image, curve, np.exp(rng.normal(0, 0.04, 3)))
    if rng.random() < weather_share:
        weather = WEATHERS[rng.choice(len(WEATHERS), p=(0.3, 0.2, 0.2, 0.1, 0.1, 0.1))]
        image = weather(image, rng.uniform(0, 0.05 if weather is overlays.blur else 0.45), rng)
    return image


def hide_ignored(image: Image, truth: TrueBoxes) -> Image:
    """Greys out the regions that may hold unlabelled objects, so that training does not take them for background."""
    hidden = image.copy()
    for left, top, right, bottom in truth.ignored.clip(0).round().astype(int):
        hidden[top:bottom, left:right] = GREY
    for left, top, right, bottom in truth.boxes.round().astype(int):
        hidden[top:bottom, left:right] = image[top:bottom, left:right]
    return hidden
