"""Getting at the inner outputs that a Faster R-CNN keeps to itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle
from torchvision.models.detection import FasterRCNN
from torchvision.ops import clip_boxes_to_image


@contextmanager
def capture_outputs(modules: dict[str, nn.Module]) -> Iterator[dict[str, Any]]:
    """Yields a dict that receives the first output of each module, by name."""
    outputs: dict[str, Any] = {}

    def add_hook(name: str, module: nn.Module) -> RemovableHandle:
        def keep(_: nn.Module, __: object, output: object) -> None:
            outputs.setdefault(name, output)

        return module.register_forward_hook(keep)

    handles = [add_hook(name, module) for name, module in modules.items()]
    try:
        yield outputs
    finally:
        for handle in handles:
            handle.remove()


def run_head(
    model: FasterRCNN, maps: dict[str, Tensor], regions: list[Tensor], sizes: list[tuple[int, int]]
) -> dict[str, Tensor]:
    """Runs the box head on regions of images of one size, and returns a row per region.

    A region's box is that of its likeliest class other than the background.
    """
    heads = model.roi_heads
    features = heads.box_head(heads.box_roi_pool(maps, regions, sizes))
    logits, offsets = heads.box_predictor(features)
    columns = 4 * (logits[:, 1:].argmax(1, keepdim=True) + 1) + torch.arange(4, device=logits.device)
    boxes = heads.box_coder.decode_single(offsets.gather(1, columns), torch.cat(regions))
    return {"features": features, "logits": logits, "boxes": clip_boxes_to_image(boxes, sizes[0])}
