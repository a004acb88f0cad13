"""A second head for the small detector, which judges how well a box fits an object.

The detector's own head learns to call anything over an IoU of 0.5 an object, and sees only the inside of a box. This
one also sees the surroundings, at a finer stride, and so can tell a box that is too small, too large or on two cars.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection import FasterRCNN
from torchvision.ops import box_iou, clip_boxes_to_image, roi_align

from drivewatch_monitor.training.objects.hooks import capture_outputs, run_head
from drivewatch_monitor.training.objects.outcomes import RIGHT_IOU

WIDENING = 1.5
BODY_SCALE = 0.3
"""Brings the pretrained body's features to about the size of the merged map's."""
SOFT_IOU = 0.04
PROPOSALS, REFINED, SHAKEN = 24, 32, 24
"""How many boxes of each kind it learns from in one image."""


class Assessor(nn.Module):
    """Predicts two logits per box: that its IoU with an object reaches 0.7, and that IoU itself."""

    def __init__(self) -> None:
        super().__init__()
        self.stride4, self.stride8 = nn.Conv2d(24, 8, 1), nn.Conv2d(40, 32, 1)
        self.stride16, self.merged = nn.Conv2d(112, 32, 1), nn.Conv2d(64, 32, 1)
        first, second = nn.Linear(32 * 7**2 + 8 * 10**2, 192), nn.Linear(192, 96)
        self.dense = nn.Sequential(first, nn.ReLU(), nn.Dropout(0.15), second, nn.ReLU(), nn.Linear(96, 2))

    def forward(self, maps: dict[str, Tensor], boxes: list[Tensor]) -> Tensor:
        body = self.stride8(maps["stride8"]) + functional.interpolate(self.stride16(maps["stride16"]), scale_factor=2.0)
        semantic = (BODY_SCALE * body + self.merged(maps["merged"])).relu()
        edges = (BODY_SCALE * self.stride4(maps["stride4"])).relu()
        wide = [_widened(each) for each in boxes]
        pooled = (roi_align(semantic, wide, 7, 1 / 8, 1, True), roi_align(edges, wide, 10, 1 / 4, 1, True))
        logits: Tensor = self.dense(torch.cat([each.flatten(1) for each in pooled], 1))
        return logits


def assessor_inputs(model: FasterRCNN) -> dict[str, nn.Module]:
    """Returns the layers that the model's assessor reads; none if it has no assessor."""
    if not hasattr(model, "assessor"):
        return {}
    body = model.backbone.body
    return {"stride4": body[2], "stride8": body[3], "stride16": body[5], "merged": model.backbone}


def _widened(boxes: Tensor) -> Tensor:
    margin = (boxes[:, 2:] - boxes[:, :2]) * (WIDENING - 1) / 2
    return torch.cat([boxes[:, :2] - margin, boxes[:, 2:] + margin], 1)


def _jittered(boxes: Tensor) -> Tensor:
    """Returns true boxes with their edges moved at random.

    A detector is too good on its training images to give many near misses of its own.
    """
    boxes = boxes[torch.randint(len(boxes), (SHAKEN,))] if len(boxes) else boxes
    spread = (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2) * (0.03 + 0.17 * torch.rand_like(boxes[:, :1]))
    return boxes + spread * torch.randn_like(boxes)


def training_loss(model: FasterRCNN, images: list[Tensor], targets: list[dict[str, Tensor]]) -> Tensor:
    """Returns the sum of the detector's own losses, and the assessor's if it has one. All images have one size."""
    with capture_outputs((hooked_layers := assessor_inputs(model)) | {"proposed": model.rpn}) as captured:
        loss = torch.stack(list(model(images, targets).values())).sum()
    if not hooked_layers:
        return loss
    size, boxes, overlaps = (images[0].shape[1], images[0].shape[2]), [], []
    with torch.no_grad():
        best = [each[:REFINED] for each in captured["proposed"][0]]
        head_outputs = run_head(model, {"0": captured["merged"]}, best, [size] * len(best))
        refined = head_outputs["boxes"].split(list(map(len, best)))
        for proposed, found, target in zip(best, refined, targets, strict=True):
            boxes.append(
                clip_boxes_to_image(torch.cat([proposed[:PROPOSALS], found, _jittered(target["boxes"])]), size)
            )
            overlaps.append(functional.pad(box_iou(boxes[-1], target["boxes"]), (0, 1)).nan_to_num().amax(1))
    overlap = torch.cat(overlaps)
    wanted = torch.stack([((overlap - RIGHT_IOU) / SOFT_IOU).sigmoid(), overlap], 1)
    return loss + 2 * functional.binary_cross_entropy_with_logits(model.assessor(captured, boxes), wanted)
