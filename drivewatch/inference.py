"""Running a bundle's networks."""

from typing import Any

import onnxruntime
from numpy.typing import NDArray

from drivewatch.images import Image


class Network:
    """An ONNX model from one picture to one vector."""

    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        # More threads spin between frames, and burn most of a core to save half a millisecond.
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def __call__(self, picture: Image) -> NDArray[Any]:
        output: NDArray[Any] = self.session.run(None, {"picture": picture[None]})[0][0]
        return output
