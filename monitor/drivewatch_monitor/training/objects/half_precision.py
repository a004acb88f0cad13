"""Storing weights at half precision, which halves a bundle. They run at full precision, and storing changes none."""

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

LEAST_HALVED_WEIGHTS = 1000


def round_weights(model: nn.Module) -> None:
    """Rounds a model's weights to half precision, before anything is calibrated on its outputs."""
    for weight in model.parameters():
        weight.data.copy_(weight.data.half())


def halved(weights: Tensor) -> Tensor:
    """Returns the weights at half precision if that loses nothing, and otherwise as they are."""
    is_exact = weights.dtype == torch.float32 and torch.equal(weights.half().float(), weights)
    return weights.half() if is_exact else weights


def halved_onnx(data: bytes) -> bytes:
    """Returns an ONNX model that stores its large weights as `halved` does, and widens them when it is loaded."""
    model = onnx.load_from_string(data)
    for weights in model.graph.initializer:
        values, name = halved(torch.tensor(numpy_helper.to_array(weights))).numpy(), weights.name
        if values.dtype == np.float16 and values.size >= LEAST_HALVED_WEIGHTS:
            weights.CopyFrom(numpy_helper.from_array(values, f"{name}.half"))
            model.graph.node.insert(0, helper.make_node("Cast", [weights.name], [name], to=onnx.TensorProto.FLOAT))
    return bytes(model.SerializeToString())
