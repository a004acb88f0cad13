"""The user's own detector as an ONNX file, in one of the usual YOLO and DETR layouts."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from drivewatch.arrays import Array
from drivewatch.errors import UserError
from drivewatch.images import IMAGENET_MEAN, IMAGENET_STD, Image, Size, resize, size_of
from drivewatch.manifest import Device
from drivewatch.messages import MOST_DETECTIONS, Detection
from drivewatch.models import open_users_model
from drivewatch.settings import ObjectSettings
from drivewatch_monitor.objects.boxes import from_centres, named_edges, suppress
from drivewatch_monitor.objects.detector_output import softmax
from drivewatch_monitor.objects.verifier import GREY

LEAST_CONFIDENCE, NMS_IOU = 0.01, 0.5
PIXEL_MASK, PIXEL_MASK_SHAPE = "pixel_mask", (1, 64, 64)
FLOAT_INPUTS = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


class Decoded(NamedTuple):
    """A model's boxes in the pixels of its input, each with a confidence for every class."""

    boxes: Array
    confidences: Array


def _yolov5(outputs: Sequence[Array], size: Size, classes: int) -> Decoded:
    rows = outputs[0][0]
    return Decoded(from_centres(rows[:, :4]), rows[:, 4:5] * rows[:, 5:])


def _yolov8(outputs: Sequence[Array], size: Size, classes: int) -> Decoded:
    rows = outputs[0][0].T
    return Decoded(from_centres(rows[:, :4]), rows[:, 4:])


def _end_to_end(outputs: Sequence[Array], size: Size, classes: int) -> Decoded:
    *edges, confidence, number = outputs[0][0].T
    if len(edges) != 4 or not np.isin(number[confidence > 0], np.arange(classes)).all():
        raise ValueError(f"a row is not four edges, a confidence and a class number under {classes}")
    return Decoded(np.column_stack(edges), confidence[:, None] * (number[:, None] == np.arange(classes)))


def _detr(outputs: Sequence[Array], size: Size, classes: int) -> Decoded:
    (logits,), (boxes,), *_ = outputs
    return Decoded(from_centres(boxes) * np.tile(size, 2), softmax(logits)[:, :-1])


def _rt_detr(outputs: Sequence[Array], size: Size, classes: int) -> Decoded:
    (logits,), (boxes,), *_ = outputs
    return Decoded(from_centres(boxes) * np.tile(size, 2), 1 / (1 + np.exp(-logits.clip(-50, 50))))


class Layout(NamedTuple):
    """How a family of detectors takes its image, and gives its boxes."""

    decode: Callable[[Sequence[Array], Size, int], Decoded]
    padded: bool
    """The image keeps its shape between grey bars, and is not stretched."""
    standardised: bool = False
    needs_nms: bool = False


LAYOUTS = {
    "yolov5": Layout(_yolov5, padded=True, needs_nms=True),
    "yolov8": Layout(_yolov8, padded=True, needs_nms=True),
    "end-to-end": Layout(_end_to_end, padded=True),
    "detr": Layout(_detr, padded=False, standardised=True),
    "rt-detr": Layout(_rt_detr, padded=False),
}


class UserDetector:
    """Runs the model that `[objects]` names. It is tried once when it is made, so that mistakes show at once."""

    def __init__(self, settings: ObjectSettings, device: Device = "cpu") -> None:
        self.settings, self.layout = settings, LAYOUTS[settings.layout]
        self.session = open_users_model(Path(settings.model), "objects.model", device)
        inputs = {each.name: each for each in self.session.get_inputs()}
        self.mask = {PIXEL_MASK: np.ones(PIXEL_MASK_SHAPE, np.int64)} if inputs.pop(PIXEL_MASK, None) else {}
        self.input, *others = inputs.values()
        if others or len(self.input.shape) != 4 or self.input.type not in FLOAT_INPUTS:
            raise UserError(f"{settings.model} must take one batch of images as floats, with channels first")
        *_, height, width = self.input.shape
        if not settings.size and not (isinstance(width, int) and isinstance(height, int)):
            raise UserError(f"{settings.model} does not fix its input's size; state objects.size")
        self.size: Size = (settings.size[0], settings.size[1]) if settings.size else (width, height)
        try:
            self(np.full((*self.size[::-1], 3), 128, np.uint8))
        except ValueError as error:
            raise UserError(str(error)) from error

    def __call__(self, image: Image) -> list[Detection]:
        """Returns the boxes in a BGR image's own pixels, down to a low confidence, the surest first."""
        batch, scale, corner = self._prepare(image)
        names = self.settings.names
        try:
            outputs = self.session.run(None, {self.input.name: batch, **self.mask})
            boxes, confidences = self.layout.decode(
                [each.astype(np.float32) for each in outputs[:2]], self.size, len(names)
            )
            if boxes.shape != (len(confidences), 4) or confidences.shape[1:] != (len(names),):
                raise ValueError(f"it gives {confidences.shape[-1]} classes, and objects.names has {len(names)}")
            if not (np.isfinite(boxes).all() and (abs(confidences - 0.5) <= 0.5001).all()):
                raise ValueError("its boxes are not finite, or its confidences not from 0 to 1")
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise ValueError(f"{self.settings.model} does not work as '{self.settings.layout}': {error}") from error
        classes, confidence = confidences.argmax(1), confidences.max(1).clip(0, 1)
        rows = np.flatnonzero(confidence >= LEAST_CONFIDENCE)
        if self.layout.needs_nms:
            rows = rows[suppress(boxes[rows], confidence[rows], classes[rows], NMS_IOU)]
        edges = ((boxes - np.tile(corner, 2)) / np.tile(scale, 2)).clip(0, np.tile(size_of(image), 2))
        return [
            Detection(label=names[classes[row]], confidence=confidence[row], **named_edges(edges[row]))
            for row in rows[np.argsort(-confidence[rows], kind="stable")][:MOST_DETECTIONS]
        ]

    def _prepare(self, image: Image) -> tuple[Array, Array, Array]:
        """Returns the model's input, with the scale and the corner of the image in it."""
        own = np.array(size_of(image))
        inner = (
            (own * (self.size / own).min()).round().clip(1).astype(int) if self.layout.padded else np.array(self.size)
        )
        corner = (self.size - inner) // 2
        left, top, right, bottom = np.concatenate([corner, self.size - inner - corner]).tolist()
        fitted = resize(image, (int(inner[0]), int(inner[1])))
        fitted = cv2.copyMakeBorder(fitted, top, bottom, left, right, cv2.BORDER_CONSTANT, value=GREY)
        values = cv2.cvtColor(fitted, cv2.COLOR_BGR2RGB) / np.float32(255)
        if self.layout.standardised:
            values = (values - np.array(IMAGENET_MEAN, np.float32)) / np.array(IMAGENET_STD, np.float32)
        return np.ascontiguousarray(values.transpose(2, 0, 1)[None], FLOAT_INPUTS[self.input.type]), inner / own, corner
