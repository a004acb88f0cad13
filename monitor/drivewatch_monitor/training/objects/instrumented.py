"""A torchvision Faster R-CNN opened up, so that it tells what it made of every proposal."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.rpn import concat_box_prediction_layers
from torchvision.ops import roi_align

from drivewatch.images import Image, size_of
from drivewatch.models import IMAGE_INPUT
from drivewatch.object_bundle import DetectorSpec
from drivewatch_monitor.objects.detector_output import DetectorOutput, scaled
from drivewatch_monitor.training.export import traced_onnx
from drivewatch_monitor.training.objects.assessor import assessor_inputs
from drivewatch_monitor.training.objects.hooks import capture_outputs, run_head

DROPOUT_SAMPLES = 10
MOST_EARLY_LAYERS = 6
PLAIN = ("proposals", "objectness", "logits", "boxes")


def as_input(image: Tensor) -> Tensor:
    """Converts BGR bytes to RGB in [0, 1], channels first."""
    return image.permute(2, 0, 1)[[2, 1, 0]].float() / 255


class InstrumentedDetector(nn.Module):
    """Runs a Faster R-CNN and returns its inner outputs.

    Its outputs, each with a row per proposal:

    - `proposals`, `objectness`: the region proposal network's boxes and their probabilities
    - `logits`, `boxes`: the head's classes, and its refined box for the likeliest that is not background
    - `fc`, `features`: the head's first dense layer, and its last before the logits
    - `rpn`, `earlyN`: the mean over the region of the proposal network's convolution, and of backbone layer N
    - `dropout`: the logits under ten dropout masks
    - `logits_again`, `boxes_again`: the head's answer when it is shown its own refined box
    - `assessment`: the assessor's two logits, for a detection's refined box or for a discarded proposal
    """

    def __init__(self, detector: DetectorSpec, model: FasterRCNN, extras: Collection[str] | None = None) -> None:
        """Wraps a model. `extras` names the outputs wanted beyond `PLAIN`; None is all that the model has."""
        super().__init__()
        self.detector, self.model = detector, model
        head, stages = model.roi_heads.box_head, list(model.backbone.body.children())
        depths = np.unique(np.linspace(0, len(stages) - 1, MOST_EARLY_LAYERS).round().astype(int)).tolist()
        self.hooked_layers = {f"early{depth}": stages[depth] for depth in depths} | {"rpn": model.rpn.head.conv}
        self.hooked_layers["fc"] = next(layer for layer in head.modules() if isinstance(layer, nn.Linear))
        layers = list(head.children())
        drops = [index for index, layer in enumerate(layers) if isinstance(layer, nn.Dropout)]
        self.tail = layers[drops[0] :] if drops else []
        possible = [*self.hooked_layers, "features", "logits_again", "boxes_again", *(["dropout"] if drops else [])]
        if assessed := assessor_inputs(model):
            self.hooked_layers |= assessed
            possible.append("assessment")
        self.outputs = [*PLAIN, *(name for name in possible if extras is None or name in extras)]
        if drops:
            self.hooked_layers["undropped"] = layers[drops[0] - 1]
            # The same ten masks for every image, so that a verdict can be replayed and ONNX agrees with torch.
            width, generator = model.roi_heads.box_predictor.cls_score.in_features, np.random.RandomState(0)
            masks = [(generator.rand(DROPOUT_SAMPLES, width) >= layers[i].p) / (1 - layers[i].p) for i in drops]
            self.masks = nn.Parameter(torch.tensor(np.array(masks)).float().to(self.device), requires_grad=False)
        self.eval()

    @property
    def device(self) -> torch.device:
        return torch.device(self.model.roi_heads.box_predictor.cls_score.weight.device)

    def maps(self, padded: Tensor) -> dict[str, Tensor]:
        """Returns the backbone's feature maps by name."""
        maps = self.model.backbone(padded)
        return {"0": maps} if isinstance(maps, Tensor) else dict(maps)

    def classify(self, pixels: Tensor, proposals: Tensor) -> dict[str, Tensor]:
        """Returns the head's outputs for given proposals. Gradients flow back to the pixels."""
        images, _ = self.model.transform([pixels])
        return run_head(self.model, self.maps(images.tensors), [proposals], images.image_sizes)

    def forward(self, batch: Tensor) -> tuple[Tensor, ...]:
        rpn = self.model.rpn
        images, _ = self.model.transform([as_input(batch[0].to(self.device))])
        with capture_outputs(self.hooked_layers) as captured:
            maps = self.maps(images.tensors)
            objectness, offsets = rpn.head(list(maps.values()))
            anchors = rpn.anchor_generator(images, list(maps.values()))
            per_level = [level.shape[1] * level.shape[2] * level.shape[3] for level in objectness]
            objectness, offsets = concat_box_prediction_layers(objectness, offsets)
            candidates = rpn.box_coder.decode_single(offsets, anchors[0])[None]
            (proposals,), (probabilities,) = rpn.filter_proposals(candidates, objectness, images.image_sizes, per_level)
            # One spare region, cut off again below: ONNX Runtime cannot take an image without any through the head.
            proposals = torch.cat([proposals, proposals.new_tensor([[0, 0, 1, 1]])])
            parts = run_head(self.model, maps, [proposals], images.image_sizes)
        parts |= {"proposals": proposals, "fc": captured["fc"]}
        regions = torch.where(parts["logits"].argmax(1, keepdim=True) > 0, parts["boxes"], proposals)
        for name in self.outputs:
            if name == "rpn" or name.startswith("early"):
                scale = 2.0 ** round(np.log2(int(captured[name].shape[-1]) / int(images.tensors.shape[-1])))
                parts[name] = roi_align(captured[name], [regions], 1, scale, sampling_ratio=4).flatten(1)
        if "assessment" in self.outputs:
            parts["assessment"] = self.model.assessor(captured, [regions])
        if "boxes_again" in self.outputs:
            again = run_head(self.model, maps, [parts["boxes"]], images.image_sizes)
            parts |= {"logits_again": again["logits"], "boxes_again": again["boxes"]}
        if "dropout" in self.outputs:
            # Only the layers from the first dropout on are repeated, and as one batch.
            values, masks = captured["undropped"][:, None], iter(range(len(self.masks)))
            for layer in self.tail:
                values = values * self.masks[next(masks)] if isinstance(layer, nn.Dropout) else layer(values)
            parts["dropout"] = self.model.roi_heads.box_predictor.cls_score(values)
        return tuple(probabilities if name == "objectness" else parts[name][:-1] for name in self.outputs)

    @torch.no_grad()
    def detect(self, image: Image) -> DetectorOutput:
        image, scale = scaled(image, self.detector)
        values = (value.cpu().numpy() for value in self(torch.from_numpy(image)[None]))
        return DetectorOutput(self.detector, size_of(image), scale, dict(zip(self.outputs, values, strict=True)))

    def to_onnx(self, example: Image) -> bytes:
        """Exports the model to ONNX by tracing. The newer exporter cannot follow the proposal network's filtering."""
        image = torch.from_numpy(scaled(example, self.detector)[0])[None]
        axes = {IMAGE_INPUT: {1: "height", 2: "width"}} | {name: {0: "proposals"} for name in self.outputs}
        return traced_onnx(self, image, axes, self.outputs)
