"""`drivewatch prepare`: collect and fit a bundle for this CARLA, once. Each finished step is kept."""

import re
import time
from functools import partial
from pathlib import Path

from drivewatch.bundle import MANIFEST
from drivewatch.drives import open_drives
from drivewatch.errors import UserError
from drivewatch.object_bundle import has_objects
from drivewatch.settings import Settings
from drivewatch_services.offline.collect import plan_drives, record_drives
from drivewatch_services.terminal import say
from drivewatch_sim.carla.server import EGO_ROLE, Server, find_ego
from drivewatch_sim.carla.source import source_name
from drivewatch_sim.simulator import NoFrame

DRIVES = "drives"


def _link(settings: Settings) -> Path:
    link = Path(settings.bundle)
    if not settings.bundle or (link.exists() and not link.is_symlink()):
        raise UserError(
            "set `bundle` in the settings to a new path: prepare makes it a link to the bundle that it fits"
        )
    return link


def _survey(settings: Settings) -> tuple[str, str, bool]:
    """Once the server answers: the mode, the source's name, and whether a running drivewatch owns it."""
    said = ""
    while True:
        try:
            server = Server.open(settings.carla)
            mode, _, leftovers = server.choose_mode(settings.carla)
            owned = not leftovers and find_ego(list(server.world.get_actors()), [EGO_ROLE]) is not None
            return "owner" if owned else mode, source_name(settings, server.map_name), owned
        except (NoFrame, RuntimeError) as error:
            if said != (said := str(error)):
                say(f"CARLA: {said}")
            time.sleep(1)


def prepare_scene(settings: Settings) -> None:
    """Each map, camera and mode has a folder beside the link, so that going back to one costs nothing."""
    link, (mode, source, owned) = _link(settings), _survey(settings)
    key = f"{source} {settings.camera.width}x{settings.camera.height} {mode}"
    home = link.parent / re.sub(r"[^\w.-]+", "-", key)
    bundle = home / "bundle"
    if (bundle / MANIFEST).exists():
        say(f"There is a bundle for {key}.")
    elif owned:
        raise UserError("a running drivewatch is driving on this server; stop it first")
    else:
        say(f"Preparing a bundle for {key}. This happens once, and resumes if it is interrupted.")
        fixed = settings.model_copy(update={"carla": settings.carla.model_copy(update={"mode": mode})})
        jobs = plan_drives(settings, home / DRIVES)
        record_drives(fixed, {path: scenario for path, scenario in jobs.items() if not path.exists()})
        _fit_scene(settings, list(jobs), bundle, steers=mode == "owner")
    fresh = link.with_name(f".{link.name}.new")
    fresh.unlink(missing_ok=True)
    fresh.symlink_to(bundle.relative_to(link.parent))
    fresh.replace(link)


def _fit_scene(settings: Settings, paths: list[Path], bundle: Path, steers: bool) -> None:
    from drivewatch_controller import dave2
    from drivewatch_monitor.scene.training import default
    from drivewatch_services.offline.fit import fit, report

    steps = settings.prepare.steps
    fit_scene = partial(default.fit_default, steps=steps or default.STEPS)
    say(report(fit(open_drives(paths), bundle, fit_scene, (steps or dave2.STEPS) if steers else None, 0, False)))


def prepare_objects(settings: Settings) -> None:
    """From the same drives. It needs no server, so it can run while the scene monitor is already at work."""
    bundle = _link(settings).resolve()
    if not (bundle / MANIFEST).exists():
        raise UserError("run `drivewatch prepare` first: the detector learns from its drives")
    if has_objects(bundle):
        say("There is an object detector in the bundle.")
        return
    from drivewatch_services.objects.fit import Request, fit, report

    steps = settings.prepare.steps or None
    request = Request([bundle.parent / DRIVES], bundle, [], "vehicle", scores="combined", steps=steps, views=steps)
    say(report(fit(request)))
