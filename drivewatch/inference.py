"""Running a bundle's networks."""

from typing import Any

import onnxruntime
from numpy.typing import NDArray

from drivewatch.images import Image


def open_session(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # More threads spin between frames, and burn most of a core to save half a millisecond.
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class Network:
    """An ONNX model from one picture to one vector."""

    def __init__(self, model: bytes) -> None:
        self.session = open_session(model)

    def __call__(self, picture: Image) -> NDArray[Any]:
        output: NDArray[Any] = self.session.run(None, {"picture": picture[None]})[0][0]
        return output
