"""What light, rain and camera faults do to a rendered image. Fog needs depth, so a renderer paints that."""

import math
from collections import deque

import cv2
import numpy as np

from drivewatch.images import Image, Size, decode, encode
from drivewatch_sim.lag import Lag
from drivewatch_sim.scenario import Conditions

SENSOR_NOISE_LEVELS = 1.5
FROZEN_NOISE_LEVELS = 5.0
LOOP_FRAMES = 5
_LEVELS = np.arange(256.0)[:, None]
_SUN_HEIGHTS = (-0.25, 0.0, 0.25, 0.7)
_SUNLIGHT_BGR = ((0.16, 0.42, 0.76, 1.0), (0.11, 0.44, 0.88, 1.0), (0.09, 0.56, 0.98, 1.0))


def daylight(time_of_day: float) -> Image:
    """Returns the BGR gains of the light at a time of day. The sun rises at 6 and sets at 18."""
    sun = math.sin(math.pi * (time_of_day - 6) / 12)
    return np.array([np.interp(sun, _SUN_HEIGHTS, gains) for gains in _SUNLIGHT_BGR])


class Effects:
    """Applies light, rain and camera faults to one camera's rendered images."""

    def __init__(self, size: Size, fps: float, seed: int, grain: float = SENSOR_NOISE_LEVELS) -> None:
        self.width, self.height = size
        self.least_noise, self.frames = grain, 0
        self.recent: deque[bytes] = deque(maxlen=LOOP_FRAMES)
        self.lag = Lag[bytes](fps)
        self.rng = np.random.default_rng([seed, 6])
        self.grain = cv2.convertScaleAbs(
            self.rng.standard_normal((self.height + 64, self.width + 64, 3), np.float32).clip(-4, 4), alpha=30, beta=128
        )
        self.wind = self.rng.uniform(-0.3, 0.3)
        # Dirt spreads outwards from one spot, in the order of this field's ranks.
        down, across = np.mgrid[0:1:18j, 0:1:32j]
        spread = np.hypot(across - self.rng.uniform(0.35, 0.65), 0.7 * (down - 0.65))
        spread += 0.2 * cv2.resize(self.rng.random((4, 7)), (32, 18), interpolation=cv2.INTER_CUBIC)
        ranks = spread.ravel().argsort().argsort().reshape(spread.shape) / spread.size
        self.dirt = cv2.resize(ranks.astype(np.float32), size)

    def capture(self, image: Image, conditions: Conditions) -> bytes:
        """Returns the JPEG that the camera sends for a rendered image under these conditions."""
        self.frames += 1
        if conditions.frozen and self.recent:
            jpeg = self._frozen(conditions)
        else:
            self.recent.append(jpeg := encode(self._apply(image, conditions)))
        if conditions.flicker and self.frames % conditions.flicker == 0:
            return encode(np.full_like(image, 255 if conditions.flicker_colour == "white" else 0))
        return self.lag.delayed(jpeg, conditions.lag_s)

    def _frozen(self, conditions: Conditions) -> bytes:
        if conditions.frozen == "loop":
            self.recent.rotate(-1)
        elif conditions.frozen == "noisy":
            return encode(self._noisy(decode(self.recent[-1]), FROZEN_NOISE_LEVELS))
        elif conditions.frozen == "compressed":
            return encode(decode(self.recent[-1]), int(self.rng.integers(50, 90)))
        elif conditions.frozen == "overlay":
            scale, corner = self.width / 900, (self.width // 50, self.height // 12)
            image, text = decode(self.recent[-1]), f"{self.frames:06}"
            return encode(cv2.putText(image, text, corner, cv2.FONT_HERSHEY_SIMPLEX, scale, (255, 255, 255), 2))
        return self.recent[-1]

    def _apply(self, image: Image, conditions: Conditions) -> Image:
        if conditions.rain:
            image = self._rain(image, conditions.rain)
        gain = conditions.illumination * daylight(conditions.time_of_day) * (1 - 0.15 * conditions.rain)
        image = cv2.LUT(image, (_LEVELS * gain).clip(0, 255).astype(np.uint8)[None])
        if conditions.occlusion:
            cover = np.clip((np.float32(1.05 * conditions.occlusion) - self.dirt) * 30, 0, 1)
            mud = cv2.rectangle(np.empty_like(image), (0, 0), (self.width, self.height), (28, 38, 50), cv2.FILLED)
            image = cv2.blendLinear(mud, image, cover, 1 - cover)
        if conditions.blur:
            side = 1 + 2 * round(conditions.blur * self.width / 28)
            image = cv2.blur(cv2.blur(image, (side, side)), (side, side))
        if conditions.mirrored:
            image = cv2.flip(image, 1)
        if conditions.upside_down:
            image = cv2.rotate(image, cv2.ROTATE_180)
        return self._noisy(image, self.least_noise + 130 * conditions.noise)

    def _noisy(self, image: Image, levels: float) -> Image:
        top, left = self.rng.integers(64, size=2)
        amount = levels / 30
        grain = self.grain[top : top + self.height, left : left + self.width]
        return cv2.addWeighted(image, 1, grain, amount, -128 * amount)

    def _rain(self, image: Image, rain: float) -> Image:
        count = round(1500 * rain**1.5)
        starts = self.rng.uniform(-0.1, 1.05, (count, 2)) * (self.width, self.height)
        falls = self.rng.uniform(0.4, 1, (count, 1)) * (0.05 + 0.09 * rain) * self.height * np.array([self.wind, 1])
        streaks = list(np.stack([starts, starts + falls], axis=1).astype(np.int32))
        wet = cv2.polylines(image.copy(), streaks[count // 4 :], False, (232, 226, 220), max(1, self.width // 640))
        cv2.polylines(wet, streaks[: count // 4], False, (240, 236, 232), max(1, self.width // 320))
        opacity = 0.35 + 0.4 * rain
        return cv2.addWeighted(wet, opacity, image, 1 - opacity, 0)
