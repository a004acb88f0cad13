"""Noticing a camera that shows nothing new while the car moves."""

from collections import deque
from collections.abc import Collection

import cv2
import numpy as np

from drivewatch.images import Image
from drivewatch.manifest import REPEATED_IMAGE, STALE_IMAGE
from drivewatch_monitor.scene.motion import LEAST_CHANGE, THUMBNAIL, beyond_noise, change, differs_in_patches
from drivewatch_monitor.stats.sequential import TICK_S

LEAST_SPEED_MPS = 0.5
SAME_WITHIN_LEVELS = 2
LEAST_SECONDS = 0.18
LEAST_METRES = 1.0
LEAST_REPEATS = 3

RECENT_FRAMES, LANDMARKS = 62, 4
"""Landmarks are frames that are kept by distance, for a car that covers little of it in the recent ones.

The oldest must lie `HAZY_STALE_AFTER_M` back.
"""
KEPT_FRAMES = RECENT_FRAMES + LANDMARKS
STALE_AFTER_M = 2.0
STALE_FOR_S, STALE_FRAMES = 0.09, 2
HAZY_STALE_AFTER_M, HAZY_STALE_FOR_S = 6.0, 0.35
"""Where another shift hides the fine changes of a moving image, it takes this much more to call one stale."""
LIVE_FRAMES = 3
LEAST_LIVE_PIXELS, LEAST_LIVE_BLOCKS = 2, 5
"""A live image changes in this many of its 28 blocks. A clock or a counter covers fewer."""
MOST_GROWTH, GROWTH_LEVELS = 1.25, 0.3
"""Motion makes a frame differ more from an old one than from the last. Noise does not."""
LEAST_CONTRAST = 4.0
MOST_METRES = 1000.0
"""The most distance that is counted between two frames, whatever speed and time they claim."""


class RepeatedImage:
    """Fires when one and the same image comes again and again."""

    def __init__(self) -> None:
        self.image: Image | None = None
        self.seconds = self.metres = 0.0
        self.repeats = 0

    def update(self, image: Image, seconds: float, metres: float) -> bool:
        if self.image is None or cv2.norm(image, self.image, cv2.NORM_INF) > SAME_WITHIN_LEVELS:
            self.image, self.seconds, self.metres, self.repeats = image, 0.0, 0.0, 0
        elif metres:
            self.seconds += seconds
            self.metres += metres
            self.repeats += 1
        return self.seconds >= LEAST_SECONDS and self.metres >= LEAST_METRES and self.repeats >= LEAST_REPEATS


class StaleImage:
    """Fires when frames show what was seen metres ago, but for noise, compression or an overlay.

    A looping video also fires it.
    """

    def __init__(self) -> None:
        self.kept = np.zeros((KEPT_FRAMES, THUMBNAIL[1], THUMBNAIL[0]), np.float32)
        self.subsamples = np.zeros((KEPT_FRAMES, self.kept[0, ::3, ::3].size), np.float32)
        self.kept_at_m = np.full(KEPT_FRAMES, np.inf)
        self.count, self.stage, self.odometer_m = 0, -1, 0.0
        self.stale: deque[float] = deque()
        """How long each frame of the present stale run has lasted."""
        self.live_frames = 0
        self.fired = False
        self.metres = 0.0
        """How far the car has driven in the present stale run."""

    def _seen_before(self, thumbnail: Image, candidates: Image) -> bool:
        if not candidates.any():
            return False
        distances = np.abs(self.subsamples - _subsample(thumbnail)).sum(1)
        likest = self.kept[np.where(candidates, distances, np.inf).argmin()]
        changes = change(thumbnail, likest)
        if _shows_motion(changes):
            return False
        if self.fired:
            return True
        since_last = change(thumbnail, self.kept[(self.count - 1) % RECENT_FRAMES])
        since_then, since_last = (each.clip(max=LEAST_CHANGE).mean() for each in (changes, since_last))
        grows = since_then > MOST_GROWTH * since_last + GROWTH_LEVELS
        return not (grows or differs_in_patches(thumbnail, likest))

    def _keep(self, thumbnail: Image) -> None:
        slots, self.count = [self.count % RECENT_FRAMES], self.count + 1
        if (stage := int(self.odometer_m / STALE_AFTER_M)) != self.stage:
            slots.append(RECENT_FRAMES + stage % LANDMARKS)
            self.stage = stage
        for slot in slots:
            self.kept[slot], self.subsamples[slot], self.kept_at_m[slot] = (
                thumbnail,
                _subsample(thumbnail),
                self.odometer_m,
            )

    def update(self, thumbnail: Image, seconds: float, metres: float, hazy: bool) -> bool:
        if self.fired:
            self.live_frames = 0 if self._seen_before(thumbnail, np.isfinite(self.kept_at_m)) else self.live_frames + 1
            if self.live_frames >= LIVE_FRAMES:
                self.fired = False
                self.kept_at_m[:] = np.inf
        elif metres:
            self.odometer_m += metres
            after_m, for_s = (HAZY_STALE_AFTER_M, HAZY_STALE_FOR_S) if hazy else (STALE_AFTER_M, STALE_FOR_S)
            if self._seen_before(thumbnail, self.kept_at_m <= self.odometer_m - after_m):
                self.stale.append(seconds)
            else:
                self.stale.clear()
            self._keep(thumbnail)
            if len(self.stale) >= STALE_FRAMES and sum(self.stale) >= for_s:
                self.fired, self.live_frames = True, 0
                self.stale.clear()
        self.metres = self.metres + metres if self.fired or self.stale else 0.0
        return self.fired


def _subsample(thumbnail: Image) -> Image:
    """Returns a subsample of the pixels, by which the likeliest match is found quickly."""
    return thumbnail[::3, ::3].ravel()


def _shows_motion(changes: Image) -> bool:
    return bool((beyond_noise(changes).sum(1) >= LEAST_LIVE_PIXELS).sum() >= LEAST_LIVE_BLOCKS)


class ResumedFreeze:
    """Keeps a freeze that was found before the monitor restarted, while the first image since then recurs.

    The car has stopped by now, so the other two rules could not find the freeze again.
    """

    def __init__(self, channel: str) -> None:
        self.channel = channel
        self.first: tuple[Image, Image] | None = None
        self.frames_since_seen = 0

    def update(self, prepared: Image, thumbnail: Image) -> bool:
        first_prepared, first_thumbnail = self.first = self.first or (prepared, thumbnail)
        if self.channel == REPEATED_IMAGE:
            seen, patience = cv2.norm(prepared, first_prepared, cv2.NORM_INF) <= SAME_WITHIN_LEVELS, LIVE_FRAMES
        else:  # it may be a loop
            seen, patience = not _shows_motion(change(thumbnail, first_thumbnail)), RECENT_FRAMES
        self.frames_since_seen = 0 if seen else self.frames_since_seen + 1
        return self.frames_since_seen <= patience


class FrozenCamera:
    """Detects a frozen camera, by repeated images and by stale ones."""

    def __init__(self, fired_before: Collection[str] = ()) -> None:
        """Sets up the rules. `fired_before` has the channels of an alarm that stood when the monitor restarted."""
        self.repeated, self.stale = RepeatedImage(), StaleImage()
        channel = next((name for name in (REPEATED_IMAGE, STALE_IMAGE) if name in fired_before), None)
        self.resumed = ResumedFreeze(channel) if channel else None
        self.time: float | None = None

    @property
    def unchanged_m(self) -> float:
        """Returns how far the car has driven on a picture that shows nothing new."""
        return max(self.repeated.metres, self.stale.metres)

    def update(self, prepared: Image, thumbnail: Image, time: float, speed_mps: float | None, hazy: bool) -> list[str]:
        """Returns the rules that fire. They fire until the image changes again, so that no car drives off blind.

        `hazy` says that another shift hides the fine changes by which a moving image is known.
        """
        # A camera that hangs may repeat its timestamp too, so a clock that does not advance counts as one tick.
        if self.time is None:
            seconds = 0.0
        elif time > self.time:
            seconds = time - self.time
        else:
            seconds = TICK_S
        self.time = time
        moving = speed_mps is not None and abs(speed_mps) > LEAST_SPEED_MPS
        # A black or white image never changes, and is not frozen for that.
        blank = moving and cv2.meanStdDev(thumbnail)[1].item() < LEAST_CONTRAST
        metres = min(MOST_METRES, seconds * abs(speed_mps or 0.0)) if moving and not blank else 0.0
        fired = {
            REPEATED_IMAGE: self.repeated.update(prepared, seconds, metres),
            STALE_IMAGE: self.stale.update(thumbnail, seconds, metres, hazy),
        }
        if self.resumed and self.resumed.update(prepared, thumbnail):
            fired[self.resumed.channel] = True
        else:
            self.resumed = None
        return [channel for channel, fires in fired.items() if fires]
