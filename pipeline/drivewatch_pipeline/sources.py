"""Opening the source of frames that the settings name, and loading a bundle that suits it."""

import logging
import secrets
from functools import partial
from itertools import islice
from pathlib import Path

from drivewatch.bundle import Bundle, load_bundle
from drivewatch.drives import Drive, Sample, open_drive
from drivewatch.drives.recorded import RecordedDrive
from drivewatch.errors import UserError
from drivewatch.images import check_shape, decode_as
from drivewatch.manifest import STEERING_MODEL
from drivewatch.node import Node
from drivewatch.settings import SIMULATORS, Settings
from drivewatch_pipeline.extras import require_extra
from drivewatch_sim.bridge import Bridge, BridgeGroup
from drivewatch_sim.replay import ReplayedDrive
from drivewatch_sim.scenario import Scenario, load_scenario
from drivewatch_sim.simulator import Simulator

log = logging.getLogger(__name__)
FRAMES_BEFORE_STEERING = 100
"""A live run's first frames come before any steering."""


def open_bridge(settings: Settings) -> Node:
    """Opens the bridge to the source that the settings name, after checking that the bundles can judge it."""
    kind = settings.source.kind
    if kind in ("external", "ros2") and not all(
        settings.mount_of(name).bundle or settings.bundle for name in settings.camera_names
    ):
        log.warning(
            "The shipped bundle knows only the embedded world. For your own camera, set `bundle` to a new folder."
        )
    if kind == "external":
        from drivewatch_pipeline.guard_endpoint import GuardEndpoint

        return GuardEndpoint(settings)

    def bridge_to(simulator: Simulator) -> Bridge:
        return Bridge(simulator, secrets.token_hex(4), settings.supervisor.timeout_s, settings.source.seconds)

    if kind == "replay":
        drive = open_drive(Path(settings.source.drive), settings.camera.fps, settings.source.camera)
        bundle_for(drive, settings)
        return bridge_to(ReplayedDrive(drive, settings.source.start_s))
    if kind == "ros2":
        require_extra("ros2")
        from drivewatch_sim.ros2.source import Ros2Source

        return bridge_to(Ros2Source(settings))
    bridges = {vehicle: bridge_to(simulator) for vehicle, simulator in _open_simulators(settings).items()}
    return BridgeGroup(bridges) if len(bridges) > 1 else next(iter(bridges.values()))


def _open_simulators(settings: Settings) -> dict[str, Simulator]:
    """Opens the embedded world or CARLA, once for each vehicle."""
    bundle, *others = (simulator_bundle(settings.for_one_camera(name)) for name in settings.camera_names)
    factors = {factor for each in (bundle, *others) for factor in each.manifest.scene.factors}
    scenario, vehicles = load_scenario(settings.source.scenario, factors), settings.source.vehicles
    for episode in scenario.episodes:
        if unknown := sorted({*episode.vehicles} - {*vehicles} | {*episode.cameras} - {*settings.camera_names}):
            raise UserError(f"the scenario strikes '{unknown[0]}', which is no vehicle or camera of the settings")
    if blind := [vehicle for vehicle in vehicles if settings.main_camera not in settings.cameras_of(vehicle)]:
        raise UserError(
            f"in a simulator every vehicle needs the camera {settings.main_camera}, and {blind[0]} lacks it"
        )
    if settings.source.kind == "carla":
        return _open_carla(settings, scenario, bundle)
    from drivewatch_sim.embedded.world import EmbeddedWorld  # highway-env takes a second to import

    return {
        vehicle: EmbeddedWorld(
            scenario.model_copy(update={"layout": scenario.layout + place, "seed": scenario.seed + place}),
            settings.camera,
            settings.yaws_of(vehicle),
            vehicle,
        )
        for place, vehicle in enumerate(vehicles)
    }


def _open_carla(settings: Settings, scenario: Scenario, bundle: Bundle) -> dict[str, Simulator]:
    require_extra("carla")
    from drivewatch_sim.carla.source import CarlaSource

    several, steers = len(settings.source.vehicles) > 1, bundle.controller or settings.controller.is_users
    if settings.carla.mode == "owner" and several:
        raise UserError("owner mode drives one vehicle; several are watched in attach mode")
    if settings.carla.mode == "owner" and not steers:
        raise UserError("owner mode needs a steering network; fit the bundle with --controller")
    if not steers:
        log.info("CARLA: the bundle has no steering network, so the bridge will only watch")
    sources: dict[str, Simulator] = {}
    for vehicle in settings.source.vehicles:
        own = settings.model_copy(deep=True)
        own.source.vehicles = [vehicle]
        if several:
            own.carla.roles = [vehicle]
        if several or not steers:
            own.carla.mode = "attach"
        sources[vehicle] = CarlaSource(own, scenario, vet=partial(source_mismatch, bundle))
    return sources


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
    bundle, kind = load_bundle(settings.bundle_of(settings.main_camera)), kind or settings.source.kind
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


def first_sample(drive: Drive) -> Sample:
    """Returns a drive's first sample, and raises if it has none."""
    first = next(drive.samples(), None)
    if first is None:
        raise UserError(f"{drive.path} holds no frames")
    return first


def bundle_for(drive: Drive, settings: Settings, first: Sample | None = None) -> Bundle:
    """Returns the bundle for a stream of a drive, after checking that it can judge that stream's first sample.

    Without `first`, that is the drive's own first sample.
    """
    first = first or first_sample(drive)
    camera = first.header.camera
    if not (settings.mount_of(camera).bundle or settings.bundle) and drive.source != "embedded":
        raise UserError(f"the shipped bundle knows only the embedded world; give --bundle to judge {drive.path}")
    bundle = load_bundle(settings.bundle_of(camera))
    if drive.source.split()[0] in SIMULATORS and drive.source not in sources_of(bundle):
        sources = " and ".join(sources_of(bundle))
        log.warning("%s is from %s, and the bundle was fitted on %s.", drive.path, drive.source, sources)
    try:
        decode_as(first.frame.jpeg, bundle.manifest.camera)
    except ValueError as error:
        raise UserError(f"{drive.path}: {error}") from error
    return bundle


def settings_for(drive: Drive, settings: Settings) -> Settings:
    """Returns the settings for replaying a drive: without the steering monitor, unless the drive has steering."""
    fitted = (settings.bundle_of(settings.main_camera) / STEERING_MODEL).is_file()
    if settings.steering.run == "if-fitted" and fitted:
        firsts = islice(drive.samples(), FRAMES_BEFORE_STEERING if isinstance(drive, RecordedDrive) else 1)
        if all(sample.header.requested_steering is None for sample in firsts):
            settings = settings.model_copy(deep=True)
            settings.steering.run = "never"
    return settings
