"""From torch to the ONNX that `inference.Network` runs. Needs the `train` extra."""

import io
import logging
import warnings

import torch

from drivewatch.arrays import Array
from drivewatch.models import IMAGE_INPUT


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


def traced_onnx(
    model: torch.nn.Module, image: torch.Tensor, free_axes: dict[str, dict[int, str]], outputs: list[str] | None = None
) -> bytes:
    """Exports a model of one image by tracing. `free_axes` names the axes of any length, by input or output."""
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            model,
            (image,),
            file,  # type: ignore[arg-type]
            input_names=[IMAGE_INPUT],
            output_names=outputs,
            dynamic_axes=free_axes,
            opset_version=17,
            dynamo=False,
        )
    return file.getvalue()
