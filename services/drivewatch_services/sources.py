"""From settings to the source of frames that they name, and a bundle that suits it."""

from pathlib import Path

from drivewatch.bundle import Bundle, load_bundle
from drivewatch.drives import Drive, open_drive
from drivewatch.errors import UserError
from drivewatch.images import check_shape, decode_as
from drivewatch.object_bundle import DETECTOR_MODEL, SCORE_ARRAYS, ObjectBundle, has_objects, load_objects
from drivewatch.settings import Settings
from drivewatch_monitor.objects.checker import ObjectChecker
from drivewatch_sim.replay import ReplayedDrive
from drivewatch_sim.scenario import load_scenario
from drivewatch_sim.simulator import Simulator


def open_source(settings: Settings) -> Simulator:
    if settings.source.kind == "replay":
        drive = open_drive(Path(settings.source.drive), settings.camera.fps)
        bundle_for(drive, settings)
        return ReplayedDrive(drive)

    from drivewatch_sim.embedded.world import EmbeddedWorld  # highway-env takes a second to import

    check_camera(load_bundle(settings.bundle_path), settings)
    return EmbeddedWorld(load_scenario(settings.source.scenario), settings.camera)


def object_checker(settings: Settings) -> ObjectChecker:
    def find() -> ObjectBundle | None:
        folder = settings.bundle_path
        return load_objects(folder, (DETECTOR_MODEL, SCORE_ARRAYS)) if has_objects(folder) else None

    return ObjectChecker(find, settings.objects)


def check_camera(bundle: Bundle, settings: Settings) -> None:
    try:
        check_shape((settings.camera.width, settings.camera.height), bundle.manifest.camera)
    except ValueError as error:
        raise UserError(f"[camera]: {error}") from error


def bundle_for(drive: Drive, settings: Settings) -> Bundle:
    """The settings' bundle, once it is clear that it can judge this drive."""
    if not settings.bundle and drive.source != "embedded":
        raise UserError(f"the shipped bundle knows only the embedded world; give --bundle to judge {drive.path}")
    bundle = load_bundle(settings.bundle_path)
    first = next(drive.samples(), None)
    if first is None:
        raise UserError(f"{drive.path} holds no frames")
    try:
        decode_as(first.frame.jpeg, bundle.manifest.camera)
    except ValueError as error:
        raise UserError(f"{drive.path}: {error}") from error
    return bundle
