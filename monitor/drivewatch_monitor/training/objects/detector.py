"""Getting a detector: training one, or taking the user's."""

from pathlib import Path

import numpy as np
import torch
from torchvision.models.detection import FasterRCNN

from drivewatch.errors import UserError
from drivewatch.images import size_of
from drivewatch.object_bundle import UNSCORED, DetectorSpec
from drivewatch.progress import ProgressBar
from drivewatch_monitor.training.datasets.image import Classes, LabelledImage, class_index
from drivewatch_monitor.training.objects import networks
from drivewatch_monitor.training.objects.assessor import training_loss
from drivewatch_monitor.training.objects.augmentation import hide_ignored, reframe, relight
from drivewatch_monitor.training.objects.instrumented import as_input
from drivewatch_monitor.training.objects.optimise import device, optimise
from drivewatch_monitor.training.objects.sampling import ImageSampler

STEPS = 4000
BATCH = 4
WINDOW = {networks.SMALL: (288, 192), networks.VGG16: (512, 384)}
LEARNING_RATE = {networks.SMALL: 1e-3, networks.VGG16: 1e-4}
BACKBONE_RATE_SHARE = 0.1
SHORT_SIDE, LONG_SIDE = 384, 1024


def train_detector(
    architecture: str, images: list[LabelledImage], classes: Classes, steps: int, seed: int, track: ProgressBar
) -> tuple[DetectorSpec, FasterRCNN]:
    """Trains a detector from an ImageNet backbone.

    It trains on crops around the objects, since most of a road image is sky and asphalt, which teach little.
    """
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    model = networks.build(architecture, len(classes) + 1, pretrained=True).to(device()).train()
    detector = DetectorSpec(
        architecture=architecture,
        classes=classes,
        outputs=[UNSCORED, *range(len(classes))],
        short_side=min(SHORT_SIDE, *size_of(images[0].load())),
        long_side=LONG_SIDE,
        steps=steps,
        origin=f"timm/{networks.IMAGENET[architecture]}",
    )
    sampler = ImageSampler(images, detector)

    def next_loss() -> torch.Tensor:
        batch, targets = [], []
        for _, pixels, truth in sampler.draw(BATCH, rng):
            pixels, truth = reframe(pixels, truth, WINDOW[architecture], rng)
            pixels = relight(hide_ignored(pixels, truth), rng, weather_share=0.25)
            batch.append(as_input(torch.from_numpy(pixels).to(device())))
            target = {"boxes": truth.boxes, "labels": truth.classes + 1}
            targets.append({key: torch.from_numpy(value).to(device()) for key, value in target.items()})
        return training_loss(model, batch, targets)

    rates = (BACKBONE_RATE_SHARE * LEARNING_RATE[architecture], LEARNING_RATE[architecture])
    return detector, optimise(model, next_loss, rates, steps, track(range(steps), "Training the detector", steps))


def adopt_detector(
    architecture: str, checkpoint: Path | None, output_names: list[str], classes: Classes
) -> tuple[DetectorSpec, FasterRCNN]:
    """Loads a trained torchvision model, and matches its outputs to the classes by name."""
    if checkpoint is None:
        state, output_names = networks.coco_weights(architecture)
    else:
        state = networks.read_checkpoint(checkpoint)
    count, coco = networks.output_count(state) - 1, networks.coco_classes(architecture)
    output_names = output_names or (coco if count == len(coco) else list(classes) if count == len(classes) == 1 else [])
    if len(output_names) != count:
        raise UserError(f"the detector has {count} classes after the background; name them in order in --model-classes")
    found = [class_index(classes, name) for name in output_names]
    if missing := [name for index, name in enumerate(classes) if index not in found]:
        raise UserError(
            f"the detector has no class for the labels' {', '.join(missing)}; choose and join classes, "
            f"as in --classes vehicle=car+truck. It has {', '.join(dict.fromkeys(output_names))}"
        )
    model = networks.restore(architecture, state).to(device())
    detector = DetectorSpec(
        architecture=architecture,
        classes=classes,
        outputs=[UNSCORED, *(UNSCORED if index is None else index for index in found)],
        short_side=model.transform.min_size[-1],
        long_side=model.transform.max_size,
        origin=checkpoint.name if checkpoint else "torchvision's COCO weights",
    )
    return detector, model
