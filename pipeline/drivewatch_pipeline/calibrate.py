"""Giving a bundle another budget, or more nominal driving, without training anything."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from drivewatch.bundle import Bundle, check_destination, load_bundle, save_bundle
from drivewatch.drives import DEFAULT_FPS, open_drives
from drivewatch.errors import UserError
from drivewatch.manifest import Manifest
from drivewatch.progress import ProgressBar, no_progress
from drivewatch_monitor.scene.calibration import check_budget
from drivewatch_monitor.scene.recalibration import NominalAlarm, NominalStretch, recalibrate
from drivewatch_monitor.steering.calibration import read_steered, recalibrate_steering
from drivewatch_pipeline.outputs import PathLike, as_paths, refuse_input

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Calibrated:
    """The new bundle's manifest, and the alarms in the nominal footage that it no longer raises."""

    manifest: Manifest
    accepted: list[NominalAlarm]
    remaining: list[NominalAlarm]
    """Those that it still raises, for an occlusion that keeps its place."""


def calibrate_bundle(
    bundle: PathLike,
    out: PathLike,
    *,
    nominal: Iterable[PathLike] = (),
    stretches: Iterable[tuple[PathLike, float, float]] = (),
    false_alarms_per_hour: float | None = None,
    camera: str = "",
    fps: float = DEFAULT_FPS,
    replace: bool = False,
    track: ProgressBar = no_progress,
) -> Calibrated:
    """Writes a copy of a bundle with a new calibration. Each stretch is a drive, with a start and an end in seconds."""
    folder, out = Path(bundle), Path(out)
    check_budget(false_alarms_per_hour)
    loaded = load_bundle(folder)
    footage = [NominalStretch(drive) for drive in open_drives(as_paths(nominal), fps, camera)]
    for path, start, end in stretches:
        drive, *others = open_drives([Path(path)], fps, camera)
        if others:
            raise UserError(f"{path} holds several drives or vehicles, and a stretch is a part of one")
        footage.append(NominalStretch(drive, (start, end)))
    if not footage and false_alarms_per_hour is None:
        raise UserError("give --nominal, --false-alarms-per-hour or both")
    refuse_input(out, [folder, *(each.drive.path for each in footage)])
    check_destination(out, replace, objects_from=folder)
    calibrated, accepted, remaining = recalibrate(loaded, footage, false_alarms_per_hour, track)
    if calibrated.manifest.steering:
        calibrated = _calibrate_steering(calibrated, footage)
    save_bundle(calibrated, out, replace, objects_from=folder)
    for each in footage:
        for note in (*each.drive.remarks, *each.drive.notes):
            log.warning("%s: %s", each.drive.path, note)
    return Calibrated(calibrated.manifest, accepted, remaining)


def _calibrate_steering(bundle: Bundle, footage: list[NominalStretch]) -> Bundle:
    """Returns the bundle with its steering monitor calibrated on the footage too, unless that would cost it a check."""
    rates = bundle.manifest.scene.false_alarms
    assert rates and rates.budget_per_hour
    steered = (read_steered(each.drive, each.samples(), bundle.manifest.camera) for each in footage)
    without_footage = recalibrate_steering(bundle, [], rates.budget_per_hour)
    with_footage = recalibrate_steering(bundle, steered, rates.budget_per_hour)
    assert without_footage.manifest.steering and with_footage.manifest.steering
    before, after = without_footage.manifest.steering.channels, with_footage.manifest.steering.channels
    if lost := [name for name in before if name not in after]:
        log.warning(
            "The steering monitor did NOT take the footage as nominal: it could then no longer check for %s. The "
            "scene monitor did take it. To see which drive steers wrongly, replay each with the original --bundle: %s",
            ", ".join(lost),
            ", ".join(dict.fromkeys(str(each.drive.path) for each in footage)),
        )
        return without_footage
    for name, channel in before.items():
        old, new = round(channel.score, 2), round(after[name].score, 2)
        if new > old:
            log.warning(
                "The footage makes the steering monitor LESS SENSITIVE: it raises the alarm level for %s from %g to "
                "%g, and smaller faults go unnoticed. Check that its steering is right.",
                name,
                old,
                new,
            )
    return with_footage
