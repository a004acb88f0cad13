"""`drivewatch prepare`: collect and fit a bundle for this CARLA, once. Each finished step is kept."""

import logging
import re
from pathlib import Path

from drivewatch.bundle import MANIFEST
from drivewatch.errors import UserError, WeakExample
from drivewatch.object_bundle import has_objects
from drivewatch.progress import ProgressBar
from drivewatch.settings import Settings
from drivewatch_pipeline.carla_plan import FoundServer, await_server, plan_drives, plan_examples
from drivewatch_pipeline.collect import record_drives
from drivewatch_pipeline.fit import fit_bundle
from drivewatch_services.summaries import describe_fit, describe_object_fit

log = logging.getLogger(__name__)
DRIVES, EXAMPLES = "drives", "examples"


def _bundle_link(settings: Settings) -> Path:
    """Returns the settings' bundle path, which must be a symbolic link or not yet exist."""
    link = Path(settings.bundle)
    if not settings.bundle or (link.exists() and not link.is_symlink()):
        raise UserError(
            "set `bundle` in the settings to a new path: prepare makes it a link to the bundle that it fits"
        )
    return link


def prepare_scene(settings: Settings, track: ProgressBar) -> None:
    """Collects drives and fits a bundle unless there is one, and links the settings' bundle path to it.

    Each map, camera and mode has a folder beside the link, so that going back to one costs nothing.
    """
    link = _bundle_link(settings)
    found = await_server(settings)
    key = f"{found.source} {settings.camera.width}x{settings.camera.height} {found.mode}"
    folder = link.parent / re.sub(r"[^\w.-]+", "-", key)
    bundle = folder / "bundle"
    if (bundle / MANIFEST).exists():
        log.info("There is a bundle for %s. To collect and fit anew, delete %s.", key, folder)
    else:
        settings = found.fix_mode(settings)
        log.info("Preparing a bundle for %s. This happens once, and resumes if it is interrupted.", key)
        _collect_and_fit(settings, found, bundle, track)
    new_link = link.with_name(f".{link.name}.new")
    new_link.unlink(missing_ok=True)
    new_link.symlink_to(bundle.relative_to(link.parent))
    new_link.replace(link)
    log.info("The bundle is ready, at %s.", link)


def _collect_and_fit(settings: Settings, found: FoundServer, bundle: Path, track: ProgressBar) -> None:
    nominal = plan_drives(settings, found, bundle.parent / DRIVES)
    examples = plan_examples(nominal, bundle.parent / EXAMPLES)
    log.info("First it collects drives. Then it fits, which takes about three minutes on two cores.")
    record_drives(settings, [drive for drive in (*nominal, *examples.values()) if not drive.path.exists()], track)
    while True:
        try:
            manifest = fit_bundle(
                [drive.path for drive in nominal],
                bundle,
                controller=found.mode == "owner",
                examples=[(name, drive.path) for name, drive in examples.items()],
                steps=settings.prepare.steps or None,
                track=track,
            )
        except WeakExample as error:
            log.warning("%s. Fitting begins again without it.", error)
            del examples[error.name]
        else:
            log.info("%s", describe_fit(manifest))
            return


def prepare_objects(settings: Settings, track: ProgressBar) -> None:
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
