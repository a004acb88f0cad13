"""From torch to the ONNX that `inference.Network` runs. Needs the `train` extra."""

import logging
import warnings

import torch

from drivewatch.arrays import Array


def to_onnx(model: torch.nn.Module, **examples: Array) -> bytes:
    """Exports a model for batches of one. `examples` names its inputs in order, each without the batch axis."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        inputs = tuple(torch.from_numpy(example[None]) for example in examples.values())
        program = torch.onnx.export(model.eval(), inputs, input_names=list(examples), dynamo=True, verbose=False)
    assert program is not None
    proto = program.model_proto
    # The exporter notes source paths on every node, and a bundle is meant to be shared.
    for item in (proto.graph, *proto.graph.node, *proto.graph.value_info):
        del item.metadata_props[:]
    return bytes(proto.SerializeToString())
