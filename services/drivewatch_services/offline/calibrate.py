"""`drivewatch calibrate`, and what it and `fit` say about the budget."""

import textwrap
from pathlib import Path

from drivewatch.bundle import check_destination, load_bundle, save_bundle
from drivewatch.drives import open_drive, open_drives
from drivewatch.manifest import Scene
from drivewatch_monitor.scene.recalibration import NominalStretch, recalibrate
from drivewatch_services.offline.arguments import parse_stretch
from drivewatch_services.outputs import refuse_input
from drivewatch_services.terminal import track, warn


def calibrate(folder: Path, out: Path, nominal: list[str], budget: float | None, fps: float, replace: bool) -> str:
    """Writes the new bundle, and returns what to tell the user."""
    bundle, stretches = load_bundle(folder), []
    for path, seconds in map(parse_stretch, dict.fromkeys(nominal)):
        drives = [open_drive(path, fps)] if seconds else open_drives([path], fps)
        stretches += [NominalStretch(drive, seconds) for drive in drives]
    refuse_input(out, [folder, *(each.drive.path for each in stretches)])
    check_destination(out, replace, objects_from=folder)
    calibrated, alarms = recalibrate(bundle, stretches, budget, track)
    save_bundle(calibrated, out, replace, objects_from=folder)
    warn(f"{each.drive.path}: {note}" for each in stretches for note in each.drive.notes)
    lines = []
    for alarm in alarms:
        looks = f", which looks like {' and '.join(alarm.factors)}" if alarm.factors else ""
        span = f"from {alarm.start_s:.2f} to {alarm.end_s:.2f} s"
        lines.append(f"Accepted as nominal: the alarm in {alarm.drive.path} {span}{looks}.")
    if stretches and not alarms:
        lines.append("The nominal footage raised no alarm. `frozen` is a rule, which calibrating does not change.")
    return "\n".join([*lines, budget_report(calibrated.manifest.scene), f"Wrote {out}."])


def budget_report(scene: Scene) -> str:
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
