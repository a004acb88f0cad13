"""The scene monitor in your own process."""

import math
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from drivewatch.bundle import load_bundle
from drivewatch.errors import explain
from drivewatch.images import (
    CHANNEL_DEPTHS,
    LONGEST_SIDE,
    Channels,
    Image,
    check_size,
    encode_for,
    same_shape,
    size_of,
    to_bgr,
)
from drivewatch.manifest import Device
from drivewatch.messages import Frame, Verdict
from drivewatch_monitor.scene.monitor import SceneMonitor


class Monitor:
    """Judges one camera's frames, in order. Its verdicts are those of `drivewatch replay`."""

    def __init__(self, bundle: str | Path, *, channels: Channels, fps: float = 20.0, device: Device = "cpu") -> None:
        """Loads a bundle.

        `channels` has no default, since swapped colours would be an alarm that never ends.
        """
        if channels not in list(CHANNEL_DEPTHS):
            raise ValueError(f"channels must be one of {', '.join(CHANNEL_DEPTHS)}, not {channels!r}")
        if not isinstance(fps, int | float | np.number) or not 0 < fps < math.inf:
            raise ValueError(f"fps must be a positive number, not {fps!r}")
        loaded = load_bundle(Path(bundle))
        self._monitor, self._camera = SceneMonitor(loaded, device), loaded.manifest.camera
        self._channels, self._fps = channels, fps
        self._frames = 0

    def judge(self, image: Image, *, time: float | None = None, speed_mps: float | None = None) -> Verdict:
        """Returns the verdict on the next image.

        `time` is in simulation seconds, and counts frames by default. Without a speed, `frozen` is never raised.
        """
        expected = f"expected a uint8 {self._channels} image, rows first"
        if not isinstance(image, np.ndarray):
            raise ValueError(f"{expected}; got a {type(image).__name__}, which numpy.asarray can convert")
        if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] != CHANNEL_DEPTHS[self._channels]:
            raise ValueError(f"{expected}; got {image.dtype} {image.shape}")
        if not image.size or max(image.shape) > LONGEST_SIDE:
            raise ValueError(f"{expected}, with sides of 1 to {LONGEST_SIDE} pixels; got {image.shape}")
        check_size(size_of(image))
        try:
            time = self._frames / self._fps if time is None else time
            frame = Frame(frame=self._frames, time=time, jpeg=b"", speed_mps=speed_mps)
        except ValidationError as error:
            raise ValueError(explain(error)) from None
        image = to_bgr(image, self._channels)
        # The image goes through JPEG, as fitting saw its images.
        fits = same_shape(size_of(image), self._camera)  # else the verdict's `problem` is to give its own size
        frame.jpeg = encode_for(image, self._monitor.read_size if fits else None)
        verdict = self._monitor.assess(frame)
        self._frames += 1
        return verdict

    def reset(self) -> None:
        """Begins a new drive."""
        self._monitor.run_id = None
        self._frames = 0
