"""ONNX models: what input each takes, and how it is run."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import onnxruntime

from drivewatch.arrays import Array
from drivewatch.errors import UserError
from drivewatch.images import Image, Size, resize
from drivewatch.manifest import Device, Region

IMAGE_INPUT = "picture"
"""The name of the image input in every model of a bundle."""
_FROM_BGR = {"rgb": cv2.COLOR_BGR2RGB, "yuv": cv2.COLOR_BGR2YUV, "grey": cv2.COLOR_BGR2GRAY}
_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}


@dataclass(frozen=True)
class InputSpec:
    """How a camera image becomes a model's input."""

    size: Size
    rows: tuple[float, float] = (0.0, 1.0)
    """The top and the bottom of the crop, as shares of the image's height."""
    columns: tuple[float, float] = (0.0, 1.0)
    colour: Literal["bgr", "rgb", "yuv", "grey"] = "bgr"
    masks: tuple[Region, ...] = ()

    def prepare(self, image: Image) -> Image:
        """Crops, resizes, masks and converts a BGR image."""
        top, bottom = (round(share * len(image)) for share in self.rows)
        left, right = (round(share * image.shape[1]) for share in self.columns)
        image = resize(image[top:bottom, left:right], self.size)
        if self.masks:
            image = self._masked(image)
        return image if self.colour == "bgr" else cv2.cvtColor(image, _FROM_BGR[self.colour])

    def _masked(self, image: Image) -> Image:
        """Paints the masks in the mean colour of the rest of the image, so that they follow its brightness."""
        width, height = self.size
        shown = np.ones((height, width), np.uint8)
        for left, top, right, bottom in self.masks:
            # One pixel more on each side, for what shrinking has smeared over the edge.
            rows = slice(max(0, int(top * height) - 1), math.ceil(bottom * height) + 1)
            shown[rows, max(0, int(left * width) - 1) : math.ceil(right * width) + 1] = 0
        painted = cv2.rectangle(np.empty_like(image), (0, 0), self.size, cv2.mean(image, shown), cv2.FILLED)
        return cv2.copyTo(image, shown, painted)


@dataclass(frozen=True)
class ModelPart:
    """A part of a bundle: an ONNX model with the input that it takes."""

    model: bytes
    input: InputSpec


def open_session(model: bytes | Path, device: Device = "cpu") -> onnxruntime.InferenceSession:
    """Opens an ONNX model on a device. Every model that drivewatch runs is opened here."""
    options = onnxruntime.SessionOptions()
    # More threads spin between frames, and burn most of a core to save half a millisecond.
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    provider = _PROVIDERS[device]
    if provider in onnxruntime.get_available_providers():
        session = onnxruntime.InferenceSession(model, options, providers=[provider])
        if provider in session.get_providers():  # else it has fallen back on the CPU
            return session
    raise UserError(f'device = "{device}" needs a GPU, and the package onnxruntime-gpu in place of onnxruntime')


def open_users_model(path: Path, key: str, device: Device) -> onnxruntime.InferenceSession:
    """Opens the ONNX file that a setting names. Raises UserError if it cannot be loaded."""
    if not path.is_file():
        raise UserError(f"{key}: {path} does not exist")
    try:
        return open_session(path, device)
    except UserError:
        raise
    except Exception as error:  # ONNX Runtime's errors have no common base
        raise UserError(f"{path} cannot be loaded as an ONNX model: {error}") from error


class Network:
    """Runs an ONNX model from one prepared image to one vector."""

    def __init__(self, model: bytes, device: Device = "cpu") -> None:
        self.session = open_session(model, device)

    def __call__(self, image: Image) -> Array:
        (batch, *_) = self.session.run(None, {IMAGE_INPUT: image[None]})
        output: Array = batch[0]
        return output
