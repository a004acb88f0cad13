"""`drivewatch prepare`: collect and fit a bundle for this CARLA, once. Each finished step is kept."""

import logging
import re
import time
from pathlib import Path

from drivewatch.bundle import MANIFEST
from drivewatch.errors import UserError
from drivewatch.object_bundle import has_objects
from drivewatch.settings import Settings
from drivewatch_pipeline.collect import plan_drives, record_drives
from drivewatch_pipeline.fit import fit_bundle
from drivewatch_services.summaries import describe_fit, describe_object_fit
from drivewatch_services.terminal import track
from drivewatch_sim.carla.server import EGO_ROLE, Server, find_ego
from drivewatch_sim.carla.source import source_name
from drivewatch_sim.simulator import NoFrame

log = logging.getLogger(__name__)
DRIVES = "drives"


def _bundle_link(settings: Settings) -> Path:
    """Returns the settings' bundle path, which must be a symbolic link or not yet exist."""
    link = Path(settings.bundle)
    if not settings.bundle or (link.exists() and not link.is_symlink()):
        raise UserError(
            "set `bundle` in the settings to a new path: prepare makes it a link to the bundle that it fits"
        )
    return link


def _await_server(settings: Settings) -> tuple[str, str, bool]:
    """Waits for the server. Returns the mode, the source's name, and whether a running drivewatch owns it."""
    logged = ""
    while True:
        try:
            server = Server.open(settings.carla)
            mode, _, leftovers = server.choose_mode(settings.carla)
            owned = not leftovers and find_ego(list(server.world.get_actors()), [EGO_ROLE]) is not None
            return "owner" if owned else mode, source_name(settings, server.map_name), owned
        except (NoFrame, RuntimeError) as error:
            if str(error) != logged:
                logged = str(error)
                log.info("CARLA: %s", logged)
            time.sleep(1)


def prepare_scene(settings: Settings) -> None:
    """Collects drives and fits a bundle unless there is one, and links the settings' bundle path to it.

    Each map, camera and mode has a folder beside the link, so that going back to one costs nothing.
    """
    link = _bundle_link(settings)
    mode, source, owned = _await_server(settings)
    key = f"{source} {settings.camera.width}x{settings.camera.height} {mode}"
    folder = link.parent / re.sub(r"[^\w.-]+", "-", key)
    bundle = folder / "bundle"
    if (bundle / MANIFEST).exists():
        log.info("There is a bundle for %s.", key)
    elif owned:
        raise UserError("a running drivewatch is driving on this server; stop it first")
    else:
        log.info("Preparing a bundle for %s. This happens once, and resumes if it is interrupted.", key)
        fixed = settings.model_copy(update={"carla": settings.carla.model_copy(update={"mode": mode})})
        jobs = plan_drives(settings, folder / DRIVES)
        record_drives(fixed, {path: scenario for path, scenario in jobs.items() if not path.exists()}, track)
        steps = settings.prepare.steps or None
        log.info("%s", describe_fit(fit_bundle(jobs, bundle, controller=mode == "owner", steps=steps, track=track)))
    new_link = link.with_name(f".{link.name}.new")
    new_link.unlink(missing_ok=True)
    new_link.symlink_to(bundle.relative_to(link.parent))
    new_link.replace(link)


def prepare_objects(settings: Settings) -> None:
    """Adds an object detector to the prepared bundle, fitted on the same drives.

    It needs no server, so it can run while the scene monitor is already at work.
    """
    bundle = _bundle_link(settings).resolve()
    if not (bundle / MANIFEST).exists():
        raise UserError("run `drivewatch prepare` first: the detector learns from its drives")
    if has_objects(bundle):
        log.info("There is an object detector in the bundle.")
        return
    from drivewatch_pipeline.fit_objects import fit_objects  # torch takes seconds to import

    steps, drives = settings.prepare.steps or None, [bundle.parent / DRIVES]
    manifest = fit_objects(
        drives, bundle, classes="vehicle", scores=["combined"], steps=steps, views=steps, track=track
    )
    log.info("%s", describe_object_fit(manifest))
