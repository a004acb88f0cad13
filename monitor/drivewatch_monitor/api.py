"""The scene monitor and the object checker in your own process."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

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
    encode,
    encode_for,
    same_shape,
    size_of,
    to_bgr,
)
from drivewatch.manifest import Device
from drivewatch.messages import Detection, Frame, ObjectVerdict, Verdict
from drivewatch.object_bundle import require_objects
from drivewatch.settings import Settings, load_settings
from drivewatch_monitor.objects.boxes import EDGES
from drivewatch_monitor.objects.checker import checker_for
from drivewatch_monitor.scene.monitor import SceneMonitor


class _Camera:
    """Checks one camera's images, and numbers them as frames."""

    def __init__(self, channels: Channels, fps: float) -> None:
        if channels not in list(CHANNEL_DEPTHS):
            raise ValueError(f"channels must be one of {', '.join(CHANNEL_DEPTHS)}, not {channels!r}")
        if not isinstance(fps, int | float | np.number) or not 0 < fps < math.inf:
            raise ValueError(f"fps must be a positive number, not {fps!r}")
        self._channels, self._fps, self.frames = channels, fps, 0

    def take(self, image: Image, time: float | None, speed_mps: float | None) -> tuple[Frame, Image]:
        """Returns the next frame without its JPEG, and its BGR image."""
        expected = f"expected a uint8 {self._channels} image, rows first"
        if not isinstance(image, np.ndarray):
            raise ValueError(f"{expected}; got a {type(image).__name__}, which numpy.asarray can convert")
        if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] != CHANNEL_DEPTHS[self._channels]:
            raise ValueError(f"{expected}; got {image.dtype} {image.shape}")
        if not image.size or max(image.shape) > LONGEST_SIDE:
            raise ValueError(f"{expected}, with sides of 1 to {LONGEST_SIDE} pixels; got {image.shape}")
        check_size(size_of(image))
        try:
            time = self.frames / self._fps if time is None else time
            frame = Frame(frame=self.frames, time=time, jpeg=b"", speed_mps=speed_mps)
        except ValidationError as error:
            raise ValueError(explain(error)) from None
        self.frames += 1
        return frame, to_bgr(image, self._channels)


class Monitor:
    """Judges one camera's frames, in order. Its verdicts are those of `drivewatch replay`."""

    def __init__(self, bundle: str | Path, *, channels: Channels, fps: float = 20.0, device: Device = "cpu") -> None:
        """Loads a bundle.

        `channels` has no default, since swapped colours would be an alarm that never ends.
        """
        self._camera, loaded = _Camera(channels, fps), load_bundle(Path(bundle))
        self._monitor, self._size = SceneMonitor(loaded, device), loaded.manifest.camera

    def judge(self, image: Image, *, time: float | None = None, speed_mps: float | None = None) -> Verdict:
        """Returns the verdict on the next image.

        `time` is in simulation seconds, and counts frames by default. Without a speed, `frozen` is never raised.
        """
        frame, image = self._camera.take(image, time, speed_mps)
        # The image goes through JPEG, as fitting saw its images.
        fits = same_shape(size_of(image), self._size)  # else the verdict's `problem` is to give its own size
        frame.jpeg = encode_for(image, self._monitor.read_size if fits else None)
        return self._monitor.assess(frame)

    def reset(self) -> None:
        """Begins a new drive."""
        self._monitor.run_id, self._camera.frames = None, 0


def _detection(row: Sequence[Any]) -> Detection:
    with suppress(TypeError, ValueError):
        label, *numbers = row
        box = Detection(label=label, **dict(zip(("confidence", *EDGES), map(float, numbers), strict=True)))
        if box.left <= box.right and box.top <= box.bottom:
            return box
    raise ValueError(
        "a box is (label, confidence from 0 to 1, left, top, right, bottom), "
        f"with a text label and finite edges in that order; got {row!r}"
    )


class BoxMonitor:
    """Checks the boxes that your own detector gives for one camera's frames, in order."""

    def __init__(self, bundle: str | Path | Settings, *, channels: Channels, fps: float = 20.0) -> None:
        """Takes a bundle's folder, or settings. The bundle's verifier gives the second opinion."""
        self._camera = _Camera(channels, fps)
        settings = bundle if isinstance(bundle, Settings) else load_settings(bundle=Path(bundle))
        require_objects(settings.bundle_path)
        self._checker = checker_for(settings)

    def judge(
        self,
        image: Image,
        boxes: Iterable[Sequence[Any]],
        *,
        time: float | None = None,
        speed_mps: float | None = None,
        scene: Verdict | None = None,
    ) -> ObjectVerdict | None:
        """Returns the verdict on an image's boxes, or None between two passes at `objects.rate_hz`.

        A box is (label, confidence, left, top, right, bottom). `scene` is the `Monitor`'s verdict on the same image.
        """
        if not isinstance(boxes, Iterable):
            raise ValueError(f"`boxes` is a list, which is empty for none; got {boxes!r}")
        detections = [_detection(row) for row in boxes]
        frame, image = self._camera.take(image, time, speed_mps)
        if scene:
            self._checker.hear(scene)
        if self._checker.is_between_passes(frame.time):
            return None
        frame.jpeg, frame.detections = encode(image), detections
        verdict = self._checker.assess(frame)
        assert isinstance(verdict, ObjectVerdict | None)
        return verdict

    def reset(self) -> None:
        """Begins a new drive."""
        self._checker.run_id, self._camera.frames = None, 0
