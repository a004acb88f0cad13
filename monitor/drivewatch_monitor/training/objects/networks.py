"""The Faster R-CNNs that can be trained or checked. All are torchvision's, on different backbones."""

import argparse
import pickle
from collections import OrderedDict
from pathlib import Path

import timm
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval
from torchvision import models
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.ops import FrozenBatchNorm2d, MultiScaleRoIAlign

from drivewatch.errors import UserError
from drivewatch.images import IMAGENET_MEAN, IMAGENET_STD
from drivewatch_monitor.training.objects.assessor import Assessor

SMALL, VGG16 = "small", "vgg16"
IMAGENET = {SMALL: "mobilenetv3_large_100.ra_in1k", VGG16: "vgg16.tv_in1k"}
TORCHVISION = tuple(name for name in models.list_models(models.detection) if name.startswith("fasterrcnn"))
_CLASS_BIAS = "roi_heads.box_predictor.cls_score.bias"


class Unscaled(GeneralizedRCNNTransform):  # type: ignore[misc]
    """Normalises and pads. Images are scaled before they reach a network, the same way in torch and in ONNX."""

    def resize(self, image: Tensor, target: dict[str, Tensor] | None = None) -> tuple[Tensor, dict[str, Tensor] | None]:
        return image, target


class SmallBackbone(nn.Module):
    """MobileNetV3 down to stride 16, with strides 8 and 16 merged into one map."""

    out_channels = 64

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        self.body = mobilenet_stages(pretrained)[:6]
        self.body[:3].requires_grad_(False)
        self.fine, self.coarse = nn.Conv2d(40, self.out_channels, 1), nn.Conv2d(112, self.out_channels, 1)
        self.merge = nn.Sequential(nn.Conv2d(self.out_channels, self.out_channels, 3, padding=1), nn.ReLU())

    def forward(self, images: Tensor) -> Tensor:
        fine = self.body[:4](images)
        coarse = nn.functional.interpolate(self.coarse(self.body[4:](fine)), scale_factor=2.0)
        merged: Tensor = self.merge(self.fine(fine) + coarse)
        return merged


def _imagenet_model(architecture: str, pretrained: bool) -> nn.Module:
    try:
        return timm.create_model(IMAGENET[architecture], pretrained=pretrained)
    except (OSError, RuntimeError) as error:
        raise UserError(f"cannot fetch timm/{IMAGENET[architecture]} from the Hugging Face hub: {error}") from error


def mobilenet_stages(pretrained: bool) -> nn.Sequential:
    """Returns MobileNetV3's stem and its seven stages."""
    net = _imagenet_model(SMALL, pretrained).eval()
    _fold_batch_norms(net)
    stem = nn.Sequential(net.get_submodule("conv_stem"), net.get_submodule("bn1"))
    return nn.Sequential(stem, *net.get_submodule("blocks").children())


def _fold_batch_norms(net: nn.Module) -> None:
    """Folds each batch norm into the convolution before it.

    Batches are too small for batch norm to learn from, and a frozen one is cheaper as part of its convolution.
    """
    for block in list(net.modules()):
        children = list(block.named_children())
        for (conv_name, conv), (norm_name, norm) in zip(children, children[1:], strict=False):  # noqa: RUF007
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(block, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(block, norm_name, norm.get_submodule("act"))


def _head(inputs: int, width: int, dropout: float) -> nn.Sequential:
    first, second = nn.Linear(inputs, width), nn.Linear(width, width)
    return nn.Sequential(nn.Flatten(), first, nn.ReLU(), nn.Dropout(dropout), second, nn.ReLU(), nn.Dropout(dropout))


def _small(outputs: int, pretrained: bool) -> FasterRCNN:
    model = FasterRCNN(
        SmallBackbone(pretrained),
        rpn_anchor_generator=AnchorGenerator(((12, 24, 48, 96, 192),), ((0.5, 1.0, 2.0),)),
        box_roi_pool=MultiScaleRoIAlign(["0"], 5, 2),
        box_head=_head(SmallBackbone.out_channels * 25, 256, 0.15),
        box_predictor=FastRCNNPredictor(256, outputs),
        rpn_pre_nms_top_n_train=400,
        rpn_post_nms_top_n_train=96,
        rpn_pre_nms_top_n_test=400,
        rpn_post_nms_top_n_test=64,
        rpn_fg_iou_thresh=0.6,
        rpn_batch_size_per_image=128,
        box_batch_size_per_image=64,
        box_positive_fraction=0.4,
    )
    model.assessor = Assessor()
    return model


def _vgg16(outputs: int, pretrained: bool) -> FasterRCNN:
    """Builds the thesis's detector: VGG16 without its last pooling, and its two dense layers with dropout as head."""
    net = _imagenet_model(VGG16, pretrained)
    backbone = nn.Sequential(OrderedDict(body=nn.Sequential(*list(net.get_submodule("features").children())[:30])))
    backbone.out_channels = 512  # type: ignore[assignment]
    backbone[0][:10].requires_grad_(False)  # type: ignore[index]
    head = _head(512 * 49, 4096, 0.5)
    for ours, name in ((head[1], "pre_logits.fc1"), (head[4], "pre_logits.fc2")):
        theirs = net.get_submodule(name).state_dict()
        ours.load_state_dict({"weight": theirs["weight"].flatten(1), "bias": theirs["bias"]})
    return FasterRCNN(
        backbone,
        rpn_anchor_generator=AnchorGenerator(((32, 64, 128, 256),), ((0.5, 1.0, 2.0),)),
        box_roi_pool=MultiScaleRoIAlign(["0"], 7, 2),
        box_head=head,
        box_predictor=FastRCNNPredictor(4096, outputs),
        rpn_pre_nms_top_n_test=6000,
        rpn_post_nms_top_n_test=300,
        box_batch_size_per_image=128,
    )


def build(architecture: str, outputs: int, pretrained: bool = False) -> FasterRCNN:
    """Builds a Faster R-CNN of this architecture.

    `outputs` counts the background. `pretrained` downloads the backbone's ImageNet weights.
    """
    if architecture in TORCHVISION:
        model = models.get_model(architecture, weights=None, weights_backbone=None, num_classes=outputs)
        model.transform = Unscaled(model.transform.min_size, model.transform.max_size, IMAGENET_MEAN, IMAGENET_STD)
        return model.eval()
    if architecture not in IMAGENET:
        raise UserError(f"there is no detector '{architecture}'; choose from {', '.join([*IMAGENET, *TORCHVISION])}")
    model = (_small if architecture == SMALL else _vgg16)(outputs, pretrained)
    model.transform = Unscaled(1, 1, IMAGENET_MEAN, IMAGENET_STD, size_divisible=16)
    return model.to(memory_format=torch.channels_last).eval()


def coco_weights(architecture: str) -> tuple[dict[str, Tensor], list[str]]:
    """Returns torchvision's own weights, which it downloads once, and the names of their classes."""
    weights = models.get_model_weights(architecture).DEFAULT
    try:
        state = dict(weights.get_state_dict(weights_only=True))
    except OSError as error:
        raise UserError(f"cannot download {weights.url}: {error}. Fetch it yourself and give --checkpoint") from error
    if architecture == "fasterrcnn_resnet50_fpn":  # its batch norms were frozen with ε = 0
        eps = FrozenBatchNorm2d(1).eps
        state = {key: value - eps if key.endswith("running_var") else value for key, value in state.items()}
    return state, coco_classes(architecture)


def coco_classes(architecture: str) -> list[str]:
    return list(models.get_model_weights(architecture).DEFAULT.meta["categories"][1:])


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    """Returns the state dict in a checkpoint, which may be wrapped as training scripts save it.

    Only tensors are read: code in the file is never run.
    """
    try:
        with torch.serialization.safe_globals([argparse.Namespace]):
            state = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise UserError(
            f"{path} is no checkpoint of weights alone, and loading it could run code; "
            "save it with torch.save(model.state_dict(), ...)"
        ) from error
    except (RuntimeError, EOFError, ValueError, KeyError, IndexError) as error:
        raise UserError(f"{path} is damaged or not a torch checkpoint") from error
    wrapped = [state, *state.values()] if isinstance(state, dict) else []
    for candidate in (each for each in wrapped if isinstance(each, dict)):
        for prefix in (key.removesuffix(_CLASS_BIAS) for key in map(str, candidate) if key.endswith(_CLASS_BIAS)):
            return {key.removeprefix(prefix): value for key, value in candidate.items() if key.startswith(prefix)}
    raise UserError(f"{path} does not hold a torchvision Faster R-CNN: it has no {_CLASS_BIAS}")


def output_count(state: dict[str, Tensor]) -> int:
    """Returns how many classes a state dict has, counting the background."""
    return len(state[_CLASS_BIAS])


def restore(architecture: str, state: dict[str, Tensor]) -> FasterRCNN:
    """Returns a frozen model of this architecture with these weights."""
    model = build(architecture, output_count(state))
    if architecture == SMALL and not any(key.startswith("assessor.") for key in state):
        del model.assessor  # a stored bundle may have none
    try:
        model.load_state_dict(state)
    except RuntimeError as error:
        first = str(error).splitlines()[1].strip()[:200]
        raise UserError(f"the weights are not those of a {architecture}: {first}") from error
    return model.requires_grad_(False)
