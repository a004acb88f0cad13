"""Fitting a bundle's verifier: its two networks, and its thresholds."""

import math
from dataclasses import replace

import numpy as np
import torch

from drivewatch.messages import Detection
from drivewatch.object_bundle import CLASSIFIER_MODEL, PROPOSER_MODEL, ObjectBundle, VerifierSpec
from drivewatch.progress import ProgressBar
from drivewatch.settings import load_settings
from drivewatch_monitor.objects.boxes import as_array, covered, iou, named_edges, sides
from drivewatch_monitor.objects.image_check import ImageCheck
from drivewatch_monitor.objects.verifier import CROP_SIDE, SAME_OBJECT_IOU, Proposer
from drivewatch_monitor.training.datasets.image import LabelledImage
from drivewatch_monitor.training.objects.classifier import train_classifier
from drivewatch_monitor.training.objects.fit import Plan
from drivewatch_monitor.training.objects.outcomes import IGNORED_SHARE, TOUCHING_IOU
from drivewatch_monitor.training.objects.proposer import train_proposer
from drivewatch_monitor.training.objects.sampling import ImageSampler
from drivewatch_monitor.training.objects.truth import TrueBoxes
from drivewatch_monitor.training.objects.verifier_networks import export

STEPS, LEAST_STEPS = 2400, 40
"""The proposer's. The classifier takes half as many."""
EVEN_ODDS, MOST_LABELS = 0.5, 300


def add_verifier(objects: ObjectBundle, plan: Plan, steps: int, track: ProgressBar) -> ObjectBundle:
    """Returns the bundle's `objects` part with a verifier, trained on the plan's training images."""
    torch.manual_seed(plan.seed)
    spec, rng = objects.manifest.detector, np.random.default_rng(plan.seed)
    sampler = ImageSampler(plan.training, spec)
    proposer = export(train_proposer(sampler, steps, rng, track), CROP_SIDE, any_size=True)
    network = train_classifier(sampler, Proposer(spec, proposer), steps // 2, rng, track)
    files = objects.files | {PROPOSER_MODEL: proposer, CLASSIFIER_MODEL: export(network, CROP_SIDE, any_size=False)}
    return with_thresholds(
        replace(objects, files=files), [image for block in plan.blocks for image in block], steps, track
    )


def with_thresholds(
    objects: ObjectBundle, held_out: list[LabelledImage], steps: int, track: ProgressBar
) -> ObjectBundle:
    """Sets the verifier's thresholds, so that each gives needless flags at the bundle's stated rate at most.

    Neither passes even odds: where the verifier makes few mistakes, the rate alone would flag what it is sure of.
    """

    def bundle(least_support: float, miss_confidence: float, recognised: float = 0.0) -> ObjectBundle:
        verifier = VerifierSpec(
            steps=steps, least_support=least_support, miss_confidence=miss_confidence, recognised=recognised
        )
        return replace(objects, manifest=objects.manifest.model_copy(update={"verifier": verifier}))

    settings, on_objects, on_nothing = load_settings().objects, [], []
    on_labels: list[float] = []
    check = ImageCheck(bundle(EVEN_ODDS, EVEN_ODDS), settings)
    for image in track(held_out, "Setting the verifier's thresholds", len(held_out)):
        pixels, truth = image.load(), TrueBoxes.of(image.boxes, objects.manifest.detector.classes)
        boxes, _, proposals = check.of_own(pixels)
        edges, places = as_array(boxes), as_array(proposals)
        tall = sides(edges)[:, 1] >= settings.least_height * len(pixels)
        right = tall & (iou(edges, truth.boxes).max(1, initial=0) >= TOUCHING_IOU)
        needless = iou(places, truth.boxes).max(1, initial=0) < SAME_OBJECT_IOU
        needless &= covered(places, truth.ignored) <= IGNORED_SHARE
        on_objects += [box.support or 0.0 for box, is_right in zip(boxes, right, strict=True) if is_right]
        labelled = truth.boxes[sides(truth.boxes)[:, 1] >= settings.least_height * len(pixels)]
        if len(labelled) and len(on_labels) < MOST_LABELS:
            given = [Detection(label=check.names[0], confidence=1, **named_edges(box)) for box in labelled]
            on_labels += check.opinion(pixels, given, [], []).supports
        on_nothing += [each.doubt for each, is_needless in zip(proposals, needless, strict=True) if is_needless]
    rate = objects.manifest.wrongly_flagged
    if len(on_objects) < 1 / rate:  # the detector finds too little to set a threshold by
        on_objects += on_labels
    allowed_boxes, allowed_misses = (
        math.floor(rate * min(len(on_objects), len(held_out))),
        math.floor(rate * len(held_out)),
    )
    least_support = min([EVEN_ODDS, *sorted(on_objects)[allowed_boxes:]])
    miss_confidence = max([EVEN_ODDS, *(each + 1e-6 for each in sorted(on_nothing, reverse=True)[allowed_misses:])])
    return bundle(
        least_support, min(1.0, miss_confidence), sum(each >= EVEN_ODDS for each in on_labels) / max(1, len(on_labels))
    )
