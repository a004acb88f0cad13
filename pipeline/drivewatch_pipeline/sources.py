"""Opening the source of frames that the settings name, and loading a bundle that suits it."""

import logging
from functools import partial
from pathlib import Path

from drivewatch.bundle import Bundle, load_bundle
from drivewatch.drives import Drive, open_drive
from drivewatch.errors import UserError
from drivewatch.images import check_shape, decode_as
from drivewatch.settings import Settings
from drivewatch_pipeline.extras import require_extra
from drivewatch_sim.replay import ReplayedDrive
from drivewatch_sim.scenario import load_scenario
from drivewatch_sim.simulator import Simulator

log = logging.getLogger(__name__)
SIMULATORS = ("embedded", "carla")


def open_source(settings: Settings) -> Simulator:
    """Opens the source that the settings name, after checking that the bundle can judge it."""
    if settings.source.kind == "replay":
        drive = open_drive(Path(settings.source.drive), settings.camera.fps)
        bundle_for(drive, settings)
        return ReplayedDrive(drive, settings.source.start_s)
    bundle = simulator_bundle(settings)
    scenario = load_scenario(settings.source.scenario, bundle.manifest.scene.factors)
    if settings.source.kind == "embedded":
        from drivewatch_sim.embedded.world import EmbeddedWorld  # highway-env takes a second to import

        return EmbeddedWorld(scenario, settings.camera)
    require_extra("carla")
    from drivewatch_sim.carla.source import CarlaSource

    if bundle.manifest.controller is None:
        if settings.carla.mode == "owner":
            raise UserError("owner mode needs a steering network; fit the bundle with --controller")
        log.info("CARLA: the bundle has no steering network, so the bridge will only watch")
        settings = settings.model_copy(update={"carla": settings.carla.model_copy(update={"mode": "attach"})})
    return CarlaSource(settings, scenario, vet=partial(source_mismatch, bundle))


def sources_of(bundle: Bundle) -> list[str]:
    """Returns the names of the sources that a bundle was fitted on."""
    return sorted({drive.source for drive in bundle.manifest.drives})


def source_mismatch(bundle: Bundle, source: str) -> str:
    """Returns a message if the bundle knows this simulator only on other maps or through other cameras.

    Otherwise it returns an empty string.
    """
    same_simulator = [name for name in sources_of(bundle) if name.split()[0] == source.split()[0]]
    if same_simulator and source not in same_simulator:
        return f"the bundle was fitted on {' and '.join(same_simulator)}, and this is {source}"
    return ""


def simulator_bundle(settings: Settings, kind: str | None = None) -> Bundle:
    """Returns the settings' bundle, after checking that it can judge this simulator."""
    bundle, kind = load_bundle(settings.bundle_path), kind or settings.source.kind
    fitted = {name.split()[0] for name in sources_of(bundle)}
    if kind not in fitted:
        if fitted <= set(SIMULATORS):
            remedy = "`drivewatch prepare`" if kind == "carla" else "`drivewatch collect` and `fit`"
            raise UserError(
                f"the bundle was fitted on the {fitted.pop()} source, not on {kind}; make one with {remedy}"
            )
        sources = " and ".join(sorted(fitted))
        log.warning("The bundle was fitted on %s; its alarms hold only if that came from %s.", sources, kind)
    try:
        check_shape((settings.camera.width, settings.camera.height), bundle.manifest.camera)
    except ValueError as error:
        raise UserError(f"[camera]: {error}") from error
    return bundle


def bundle_for(drive: Drive, settings: Settings) -> Bundle:
    """Returns the settings' bundle, after checking that it can judge this drive."""
    if not settings.bundle and drive.source != "embedded":
        raise UserError(f"the shipped bundle knows only the embedded world; give --bundle to judge {drive.path}")
    bundle = load_bundle(settings.bundle_path)
    if drive.source.split()[0] in SIMULATORS and drive.source not in sources_of(bundle):
        sources = " and ".join(sources_of(bundle))
        log.warning("%s is from %s, and the bundle was fitted on %s.", drive.path, drive.source, sources)
    first = next(drive.samples(), None)
    if first is None:
        raise UserError(f"{drive.path} holds no frames")
    try:
        decode_as(first.frame.jpeg, bundle.manifest.camera)
    except ValueError as error:
        raise UserError(f"{drive.path}: {error}") from error
    return bundle
