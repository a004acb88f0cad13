"""The verifier's two networks, on MobileNetV3's ImageNet weights. Each takes a batch of BGR bytes."""

import torch
from torch import Tensor, nn

from drivewatch.images import IMAGENET_MEAN, IMAGENET_STD
from drivewatch.models import IMAGE_INPUT
from drivewatch_monitor.objects.verifier import STRIDE
from drivewatch_monitor.training.export import traced_onnx
from drivewatch_monitor.training.objects.half_precision import halved_onnx
from drivewatch_monitor.training.objects.networks import mobilenet_stages

WIDTH = 48
USUAL_SIDE_PX = 24
RARE_LOGIT = -4.0


def _standardised(images: Tensor) -> Tensor:
    # Planes come first, since ONNX Runtime is ten times as slow with three interleaved channels.
    mean, std = (torch.tensor(each, device=images.device)[:, None, None] for each in (IMAGENET_MEAN, IMAGENET_STD))
    planes = images.permute(0, 3, 1, 2)[:, [2, 1, 0]].float()
    return (planes - 255 * mean) * (1 / (255 * std))


class ProposerNetwork(nn.Module):
    """A one-stage detector without anchors. It has no quota of proposals for a large car to use up."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.body = mobilenet_stages(pretrained=True)[:6]
        self.body[:3].requires_grad_(False)
        self.fine, self.coarse = nn.Conv2d(40, WIDTH, 1), nn.Conv2d(112, WIDTH, 1)
        near, far = nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.Conv2d(WIDTH, WIDTH, 3, padding=2, dilation=2)
        last = nn.Conv2d(WIDTH, 4 + classes, 1)
        assert last.bias is not None
        last.bias.data = torch.tensor([0.0] * 4 + [RARE_LOGIT] * classes)
        self.head = nn.Sequential(nn.ReLU(), near, nn.ReLU(), far, nn.ReLU(), last)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the logits and the box of each cell, row by row."""
        fine = self.body[:4](_standardised(images))
        coarse = nn.functional.interpolate(self.coarse(self.body[4:](fine)), scale_factor=2.0)
        cells = self.head(self.fine(fine) + coarse).permute(0, 2, 3, 1)
        ones = torch.ones_like(cells[..., 0])
        places = torch.stack([ones.cumsum(2), ones.cumsum(1)], -1) * STRIDE - STRIDE / 2
        sides = USUAL_SIDE_PX * cells[..., 2:4].clamp(-3, 4).exp()
        centres = places + cells[..., :2] * sides / 4
        return cells[..., 4:].flatten(1, 2), torch.cat([centres - sides / 2, centres + sides / 2], -1).flatten(1, 2)


class ClassifierNetwork(nn.Module):
    """Gives two logits for a crop: that it is on an object, and its IoU, which only helps training.

    Just the last stages are trained. What ImageNet taught the rest tells a car from a rock that no label has shown.
    """

    def __init__(self) -> None:
        super().__init__()
        self.body = mobilenet_stages(pretrained=True)
        self.body[:6].requires_grad_(False)
        last = nn.Linear(2 * 960, 2)
        nn.init.zeros_(last.weight)
        self.head = nn.Sequential(nn.Dropout(0.3), last)

    def forward(self, crops: Tensor) -> Tensor:
        features = self.body(_standardised(crops))
        pooled = torch.cat([features.mean((2, 3)), features[:, :, 1:-1, 1:-1].mean((2, 3))], 1)
        logits: Tensor = self.head((pooled.clamp(min=0) + 0.05).sqrt())
        return logits


def export(network: nn.Module, side: int, any_size: bool) -> bytes:
    """Exports a network for one image at a time."""
    example = torch.zeros(1, side, side, 3, dtype=torch.uint8)
    free_axes = {IMAGE_INPUT: {1: "height", 2: "width"}} if any_size else {}
    return halved_onnx(traced_onnx(network.cpu().eval(), example, free_axes))
