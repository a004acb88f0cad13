"""Builds `trunk.onnx`, the frozen first layers of the default encoder. `make trunk` runs this module."""

import timm
import torch
from torch import Tensor, nn

from drivewatch_monitor.scene.encoder import GRID, INPUT_SIZE, TRUNK
from drivewatch_monitor.training.export import to_onnx

BACKBONE = "mobilenetv3_small_100.lamb_in1k"
STAGES = (("conv_stem", "bn1"), ("blocks.0",), ("blocks.1",), ("blocks.2.0", "blocks.2.1"))
"""The layers up to each feature map that is used. Deeper ones cost time, and tell towns apart no better."""
VARIANCE_FLOOR = 1e-3


def _log_deviation(mean: Tensor, mean_square: Tensor) -> Tensor:
    return ((mean_square - mean * mean).clamp_min(0) + VARIANCE_FLOOR).log() / 2


def _cell_means(maps: Tensor) -> Tensor:
    """Returns each channel's mean in each cell, by a convolution, which ONNX Runtime runs faster than a pool."""
    channels, side = maps.shape[1], maps.shape[2] // GRID[1]
    box = torch.full((channels, 1, side, side), 1 / side**2)
    return nn.functional.conv2d(maps, box, stride=side, groups=channels)[0].flatten(1)


def _regions() -> Tensor:
    """Returns weights that average the cells over: whole image, upper half, lower half, lower left, lower right."""
    columns, rows = GRID
    regions = torch.zeros(5, rows, columns)
    regions[0] = regions[1, : rows // 2] = regions[2, rows // 2 :] = 1
    regions[3, rows // 2 :, : columns // 2] = regions[4, rows // 2 :, -(columns // 2) :] = 1
    return (regions / regions.sum((1, 2), keepdim=True)).flatten(1)


class Trunk(nn.Module):
    """Summarises the first feature maps of a pretrained MobileNetV3 by their channel statistics."""

    def __init__(self) -> None:
        super().__init__()
        backbone = timm.create_model(BACKBONE, pretrained=True)
        self.stages = nn.ModuleList(nn.Sequential(*map(backbone.get_submodule, names)) for names in STAGES)
        config = timm.data.resolve_model_data_config(backbone)  # type: ignore[attr-defined, no-untyped-call]
        mean, deviation = (255 * torch.tensor(config[name]).view(3, 1, 1) for name in ("mean", "std"))
        # The first layer takes over the scaling, and the change from RGB to our BGR.
        first = backbone.get_parameter("conv_stem.weight")
        first.data = (first.data / deviation).flip(1)
        self.mean = nn.Parameter(mean.flip(0), requires_grad=False)
        self.regions = nn.Parameter(_regions(), requires_grad=False)

    def forward(self, batch: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Returns the fields of `encoder.Features`."""
        layer, maps = batch.permute(0, 3, 1, 2).float() - self.mean, []
        for stage in self.stages:
            maps.append(layer := stage(layer))
        means = torch.cat([_cell_means(each) for each in maps]).T
        squares = torch.cat([_cell_means(each * each) for each in maps]).T
        region_means = self.regions @ means
        region_deviations = _log_deviation(region_means, self.regions @ squares)
        scene = torch.stack([region_means[1], region_means[2], region_deviations[0]], dim=1).flatten()
        road = torch.cat([region_means[3:], region_deviations[3:]], dim=1)
        cell_deviations = _log_deviation(means, squares)
        extremes = torch.cat([means.amax(0), cell_deviations.amin(0)])
        shallow = sum(each.shape[1] for each in maps[:3])
        cells = torch.cat([means[:, :shallow], cell_deviations[:, :shallow]], dim=1)
        return scene[None], extremes[None], road[None], cells[None]


if __name__ == "__main__":
    TRUNK.write_bytes(
        to_onnx(Trunk(), picture=torch.zeros((INPUT_SIZE[1], INPUT_SIZE[0], 3), dtype=torch.uint8).numpy())
    )
