"""The commands that set up beside CARLA."""

import os
from typing import Annotated

import typer
from typer import Option

from drivewatch_pipeline.extras import require_extra
from drivewatch_services.commands.options import BundleFolder, Config, end_on_sigterm
from drivewatch_services.live.affinity import BACKGROUND_NICENESS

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

    end_on_sigterm()
    settings = load_settings(config, bundle=bundle, source={"kind": "carla"})
    if objects:
        os.nice(BACKGROUND_NICENESS)  # it runs beside the live services
    (prepare_objects if objects else prepare_scene)(settings)


@app.command()
def doctor(config: Config = None, bundle: BundleFolder = None) -> None:
    """Check the CARLA server, versions, camera, control, weather and bundle."""
    from drivewatch.settings import load_settings
    from drivewatch_services.carla.doctor import examine

    end_on_sigterm()
    failed = False
    for finding in examine(load_settings(config, bundle=bundle)):
        print(f"{finding.result:8}{finding.subject:10}{finding.text}", flush=True)
        failed |= finding.result == "FAIL"
    raise typer.Exit(failed)
