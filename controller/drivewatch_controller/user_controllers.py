"""The user's own steering network as the controller: an ONNX file with a stated input, or a Python function."""

import importlib
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from drivewatch.errors import UserError
from drivewatch.images import Image, Size
from drivewatch.manifest import Device
from drivewatch.models import InputSpec, open_users_model
from drivewatch.settings import ControllerSettings

INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
BYTE_INPUT = "tensor(uint8)"


class UserController:
    """Steers by a function of the prepared image. It is tried once when it is made, so that mistakes show at once."""

    def __init__(self, name: str, function: Callable[[Image], Any], settings: ControllerSettings, camera: Size) -> None:
        self.name, self.function, self.output_scale = name, function, settings.output_scale
        left, top, right, bottom = settings.crop
        cropped = (
            round(right * camera[0]) - round(left * camera[0]),
            round(bottom * camera[1]) - round(top * camera[1]),
        )
        if min(cropped) < 1:
            raise UserError("controller.crop leaves no pixel of the image")
        size = (settings.size[0], settings.size[1]) if settings.size else cropped
        assert settings.channels
        self.input = InputSpec(size, rows=(top, bottom), columns=(left, right), colour=settings.channels)
        try:
            self.steer(np.full((camera[1], camera[0], 3), 128, np.uint8))
        except ValueError as error:
            raise UserError(str(error)) from error

    def steer(self, image: Image) -> float:
        """Returns the steering. Raises ValueError if the user's code fails, or gives anything but one number."""
        try:
            with redirect_stdout(sys.stderr):  # standard output may be JSON
                output = self.function(self.input.prepare(image))
            values = np.asarray(output.item() if hasattr(output, "backward") else output, np.float64)
        except Exception as error:  # it is the user's code, and may raise anything
            raise ValueError(f"{self.name} failed: {type(error).__name__}: {error}") from error
        if output is None or values.size != 1:
            raise ValueError(f"{self.name} must give one number, and gave {'None' if output is None else values.shape}")
        return float(values.item()) * self.output_scale


def open_user_controller(settings: ControllerSettings, camera: Size, device: Device) -> UserController:
    """Opens the model or the function that `[controller]` names."""
    if settings.model:
        return UserController(settings.model, _OnnxFunction(settings, device), settings, camera)
    return UserController(settings.function, _import_function(settings.function), settings, camera)


class _OnnxFunction:
    """Scales and lays out an image as the settings state, and runs the user's model on it."""

    def __init__(self, settings: ControllerSettings, device: Device) -> None:
        path, self.settings = Path(settings.model), settings
        self.session = open_users_model(path, "controller.model", device)
        inputs = self.session.get_inputs()
        if len(inputs) != 1:
            names = ", ".join(each.name for each in inputs)
            raise UserError(f"{path} takes the inputs {names}, and must take one image; use controller.function for it")
        (self.input,) = inputs
        self.channels_first = self._find_layout(path)
        self._check_type(path)

    def _find_layout(self, path: Path) -> bool:
        """Says whether the model takes channels first. Raises if the stated input fits neither layout, or both."""
        (width, height), depth = self.settings.size, 1 if self.settings.channels == "grey" else 3
        layouts = {"nchw": (1, depth, height, width), "nhwc": (1, height, width, depth)}
        shape = self.input.shape
        fitting = [
            name
            for name, ours in layouts.items()
            if self.settings.layout in ("auto", name)
            and len(shape) == len(ours)
            and all(not isinstance(theirs, int) or theirs == side for theirs, side in zip(shape, ours, strict=True))
        ]
        if not fitting:
            raise UserError(
                f"{path} takes an input of shape {shape}, and [controller] states {width}x{height} (width by height) "
                f"with {depth} channels, in the layout {self.settings.layout}"
            )
        if len(fitting) > 1:
            raise UserError(f'{path} does not fix its input\'s shape; state controller.layout as "nchw" or "nhwc"')
        return fitting == ["nchw"]

    def _check_type(self, path: Path) -> None:
        settings, kind = self.settings, self.input.type
        if kind == BYTE_INPUT:
            if settings.scale not in (0, 1) or any(settings.mean) or set(settings.std) != {1}:
                raise UserError(f"{path} takes bytes from 0 to 255, so [controller] must not scale them")
        elif kind not in INPUT_TYPES:
            raise UserError(f"{path} takes a {kind}, and must take bytes or floats")
        elif not settings.scale:
            raise UserError(
                f"{path} takes floats, so state controller.scale: what each pixel of 0 to 255 is multiplied by"
            )

    def __call__(self, image: Image) -> Any:
        settings, values = self.settings, np.atleast_3d(image)
        if self.input.type != BYTE_INPUT:
            mean, std = np.array(settings.mean, np.float32), np.array(settings.std, np.float32)
            values = ((values * np.float32(settings.scale) - mean) / std).astype(INPUT_TYPES[self.input.type])
        batch = np.ascontiguousarray(values.transpose(2, 0, 1) if self.channels_first else values)[None]
        (first_output, *_) = self.session.run(None, {self.input.name: batch})
        return first_output


def _import_function(reference: str) -> Callable[[Image], Any]:
    """Imports `MODULE:NAME` or `FILE.py:NAME`. A file can import its neighbours."""
    module, _, name = reference.rpartition(":")
    if module.endswith(".py"):
        if not (path := Path(module)).is_file():
            raise UserError(f"controller.function: {path} does not exist")
        sys.path.insert(0, str(path.resolve().parent))
        module = path.stem
    try:
        with redirect_stdout(sys.stderr):
            function: Callable[[Image], Any] = getattr(importlib.import_module(module), name)
    except Exception as error:  # importing runs the user's code
        raise UserError(f"controller.function: cannot import {reference}: {type(error).__name__}: {error}") from error
    return function
