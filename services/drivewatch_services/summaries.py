"""What the fitting commands print when they are done."""

import math
import textwrap

from drivewatch.manifest import DISAGREEMENT, STEERING_REASONS, Manifest, Scene, SteeringPart
from drivewatch.object_bundle import ObjectManifest
from drivewatch_pipeline.calibrate import Calibrated

LEAST_RECOGNISED = 0.7


def describe_fit(manifest: Manifest) -> str:
    """Sums up a bundle that `fit` has made."""
    frames, (width, height) = sum(drive.frames for drive in manifest.drives), manifest.camera
    lines = [f"Fitted on {frames} frames of {width}x{height}."]
    if ranges := [f"{name} {low:g} to {high:g}" for name, (low, high) in manifest.factor_ranges.items() if low < high]:
        lines.append(f"Labelled as nominal: {', '.join(ranges)}.")
    if manifest.controller:
        lines.append(f"DAVE-II's mean steering error on held-out frames: {manifest.controller.held_out_error:.4f}.")
    if manifest.steering:
        lines.append(_describe_steering(manifest.steering))
    if manifest.scene.examples:
        taught = [f"{name} from {frames} frames" for name, frames in manifest.scene.examples.items()]
        lines.append(f"Names learnt from examples: {', '.join(taught)}.")
    return "\n".join([*lines, _describe_budget(manifest.scene)])


def describe_calibration(calibrated: Calibrated, had_footage: bool) -> str:
    """Lists the alarms that `calibrate` has accepted, and the new budget."""
    lines = []
    for alarm in calibrated.accepted:
        likeness = f", which looks like {' and '.join(alarm.factors)}" if alarm.factors else ""
        span = f"from {alarm.start_s:.2f} to {alarm.end_s:.2f} s"
        lines.append(f"Accepted as nominal: the alarm in {alarm.drive.path} {span}{likeness}.")
    for alarm in calibrated.remaining:
        lines.append(
            f"NOT accepted: the alarm in {alarm.drive.path} from {alarm.start_s:.2f} to {alarm.end_s:.2f} s. "
            "Something large keeps its place in the picture; if it belongs there, fit with --mask."
        )
    if had_footage and not (calibrated.accepted or calibrated.remaining):
        lines.append("The nominal footage raised no scene alarm. `frozen` is a rule, which calibrating leaves alone.")
    if calibrated.manifest.steering:
        lines.append(_describe_steering(calibrated.manifest.steering))
    return "\n".join([*lines, _describe_budget(calibrated.manifest.scene)])


def _describe_steering(part: SteeringPart) -> str:
    text = (
        f"The steering monitor checks for {', '.join(part.channels) or 'nothing'}. Its second opinion's mean error on "
        f"held-out frames is {part.held_out_error:.4f}, where the steering's spread is {part.scales.spread:.4f}."
    )
    if unchecked := [reason for reason in STEERING_REASONS if reason not in part.channels]:
        text += f" It cannot check for {', '.join(unchecked)}."
    if DISAGREEMENT not in part.channels:
        text += (
            " So it will NOT notice wrong steering, and every scene alarm will stop the car. More footage of lane "
            "keeping, or more training steps, may help."
        )
    return textwrap.fill(text, 110)


def _describe_budget(scene: Scene) -> str:
    rates = scene.false_alarms
    assert rates
    minutes = f"{60 * rates.held_out_hours:.1f} held-out minutes"
    if rates.budget_per_hour is None:
        text = f"False alarms: the paper's constants set no budget. The {minutes} raised {rates.held_out_alarms}."
    else:
        text = (
            f"False alarms: {rates.budget_per_hour:g} an hour asked for. The thresholds are extrapolated from "
            f"{minutes}, which raise {rates.held_out_alarms}. That footage set them, so it is no test of the rate: "
            "`drivewatch evaluate --nominal` on other drives is."
        )
    return textwrap.fill(text, 110)


def describe_object_fit(manifest: ObjectManifest) -> str:
    """Sums up the detector and the scores that `objects fit` has made."""
    counts, rate = manifest.counts, manifest.wrongly_flagged
    lines = [
        f"A {manifest.detector.architecture} detector of {', '.join(manifest.detector.classes)}, with "
        f"{counts['training_images']} images to train on and {counts['held_out_images']} held out.",
        f"On those held out it gave {counts['held_out_tp']} right boxes and {counts['held_out_fp']} false ones, and "
        f"wrongly discarded {counts['held_out_fn']} proposals.",
        f"Scores: {', '.join(manifest.scores)}.",
        *(f"No {name}: {reason}." for name, reason in manifest.refused.items()),
        f"Thresholds are set to flag {rate:.3g} of right boxes, and a miss in {rate:.3g} of images that have none.",
    ]
    if min(counts["held_out_tp"], counts["held_out_images"]) < (needed := math.ceil(1 / rate) - 1):
        lines.append(
            f"That rate needs {needed} held-out right boxes, and as many images. With fewer, no box, or no miss, can "
            "be flagged by these scores: add images, or raise --wrongly-flagged."
        )
    if verifier := manifest.verifier:
        lines.append(
            f"The verifier recognises {verifier.recognised:.0%} of the held-out objects. "
            f"It takes a box to be on no object under a support of {verifier.least_support:.2f}, and "
            f"suspects a miss from {verifier.miss_confidence:.2f}."
        )
        if verifier.recognised < LEAST_RECOGNISED:
            lines.append("That is too few to rely on its alarms: add images, or raise --verifier-steps.")
    return "\n".join(textwrap.fill(line, 110) for line in lines)
