"""`drivewatch fit`: from drives to a bundle."""

from collections.abc import Callable
from pathlib import Path

from drivewatch.bundle import CONTROLLER_MODEL, NOMINAL_SHEET, Bundle, check_destination, save_bundle
from drivewatch.drives import Drive
from drivewatch.drives.footage import Footage
from drivewatch.manifest import FittedDrive, Manifest
from drivewatch.nominal_sheet import make_sheet
from drivewatch_controller.dave2 import fit_controller
from drivewatch_monitor.scene.calibration import FittedScene
from drivewatch_services.offline.calibrate import budget_report
from drivewatch_services.terminal import track


def fit(
    drives: list[Drive],
    out: Path,
    fit_scene: Callable[[Footage], FittedScene],
    controller_steps: int | None,
    seed: int,
    replace: bool,
) -> Manifest:
    check_destination(out, replace)
    footage = Footage(drives, seed, track)
    controller, files = None, {}
    if controller_steps:  # first, so that missing labels are found out before the longer wait
        controller, files[CONTROLLER_MODEL] = fit_controller(footage, controller_steps)
    scene = fit_scene(footage)
    files[NOMINAL_SHEET] = make_sheet(footage.thumbnails)
    manifest = Manifest(
        camera=footage.camera,
        seed=seed,
        drives=[
            FittedDrive(name=drive.path.resolve().name, frames=frames, source=drive.source)
            for drive, frames in zip(drives, footage.lengths, strict=True)
        ],
        factor_ranges=footage.factor_ranges,
        scene=scene.scene,
        controller=controller,
    )
    save_bundle(Bundle(manifest, files | scene.files), out, replace)
    return manifest


def report(manifest: Manifest) -> str:
    frames, (width, height) = sum(drive.frames for drive in manifest.drives), manifest.camera
    lines = [f"Fitted on {frames} frames of {width}x{height}."]
    if ranges := [f"{name} {low:g} to {high:g}" for name, (low, high) in manifest.factor_ranges.items() if low < high]:
        lines.append(f"Labelled as nominal: {', '.join(ranges)}.")
    if manifest.controller:
        lines.append(f"DAVE-II's mean steering error on held-out frames: {manifest.controller.held_out_error:.4f}.")
    if manifest.scene.examples:
        taught = [f"{name} from {frames} frames" for name, frames in manifest.scene.examples.items()]
        lines.append(f"Names learnt from examples: {', '.join(taught)}.")
    return "\n".join([*lines, budget_report(manifest.scene)])
