"""The commands that set up beside CARLA."""

import logging
import os
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from drivewatch.errors import UserError
from drivewatch_pipeline.extras import require_extra
from drivewatch_services.commands.options import BundleFolder, Config, end_on_sigterm
from drivewatch_services.live.affinity import BACKGROUND_NICENESS

log = logging.getLogger(__name__)
app = typer.Typer()


@app.command()
def prepare(
    config: Config = None,
    bundle: BundleFolder = None,
    objects: Annotated[bool, Option("--objects", help="Add the object detector, from the same drives.")] = False,
) -> None:
    """Collect and fit a bundle for this CARLA, unless that has been done."""
    require_extra("train")
    require_extra("carla")
    from drivewatch.settings import load_settings
    from drivewatch_services.carla.prepare import prepare_objects, prepare_scene
    from drivewatch_services.live.preparation import announced
    from drivewatch_services.terminal import track

    end_on_sigterm()
    settings = load_settings(config, bundle=bundle, source={"kind": "carla"})
    if objects:
        os.nice(BACKGROUND_NICENESS)  # it runs beside the live services
        prepare_objects(settings, track)
    else:
        try:
            with announced(settings, track) as progress:
                prepare_scene(settings, progress)
        except (KeyboardInterrupt, SystemExit):
            log.warning("Interrupted. The finished drives are kept, and the next `prepare` goes on from them.")
            raise


@app.command()
def doctor(
    config: Config = None,
    bundle: BundleFolder = None,
    full: Annotated[
        bool, Option("--full", help="Drive, check all that the bridge assumes, and write a report.")
    ] = False,
    report: Annotated[Path | None, Option(help="The .zip file of --full; by default a new one in this folder.")] = None,
) -> None:
    """Check the CARLA server, versions, camera, control, weather and bundle."""
    require_extra("carla")
    from drivewatch.settings import load_settings
    from drivewatch_services.carla.bug_report import bug_report
    from drivewatch_services.carla.doctor import examine

    if report and not full:
        raise UserError("--report goes with --full")
    end_on_sigterm()
    settings, failed = load_settings(config, bundle=bundle), False
    report = report or Path(time.strftime("drivewatch-doctor-%Y%m%d-%H%M%S.zip"))
    lines: list[str] = []
    images: dict[str, bytes] = {}
    with bug_report(report, settings, lines, images) if full else nullcontext():
        for finding in examine(settings, images if full else None):
            lines.append(str(finding))
            print(finding, flush=True)
            failed |= finding.result == "FAIL"
    if full:
        print(f"The report is {report}. It holds these findings, versions, settings and {len(images)} camera images.")
    raise typer.Exit(failed)
