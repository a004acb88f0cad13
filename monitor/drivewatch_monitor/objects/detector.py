"""Object detectors, as the checker sees them."""

from typing import Protocol

from drivewatch.images import Image, size_of
from drivewatch.manifest import Device
from drivewatch.models import IMAGE_INPUT, open_session
from drivewatch.object_bundle import DetectorSpec
from drivewatch_monitor.objects.detector_output import DetectorOutput, scaled


class ObjectDetector(Protocol):
    """Anything that finds objects in an image, and tells what it made of each proposal."""

    def detect(self, image: Image) -> DetectorOutput: ...


class OnnxDetector:
    """Runs a bundle's detector in ONNX Runtime."""

    def __init__(self, spec: DetectorSpec, model: bytes, device: Device = "cpu") -> None:
        self.spec, self.session = spec, open_session(model, device)
        self.outputs = [output.name for output in self.session.get_outputs()]

    def detect(self, image: Image) -> DetectorOutput:
        image, scale = scaled(image, self.spec)
        values = self.session.run(None, {IMAGE_INPUT: image[None]})
        return DetectorOutput(self.spec, size_of(image), scale, dict(zip(self.outputs, values, strict=True)))
