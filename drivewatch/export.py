"""From torch to the ONNX that `inference.Network` runs. Needs the `train` extra."""

import logging
import warnings

import torch

from drivewatch.images import Image


def to_onnx(model: torch.nn.Module, example: Image) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        inputs = (torch.from_numpy(example[None]),)
        program = torch.onnx.export(model.eval(), inputs, input_names=["picture"], dynamo=True, verbose=False)
    assert program is not None
    proto = program.model_proto
    # The exporter notes source paths on every node, and a bundle is meant to be shared.
    for item in (proto.graph, *proto.graph.node, *proto.graph.value_info):
        del item.metadata_props[:]
    return bytes(proto.SerializeToString())
