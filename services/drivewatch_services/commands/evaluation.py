"""The commands that measure a bundle."""

import logging
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from drivewatch.errors import UserError
from drivewatch_services.commands.options import (
    ALARM_STATUS,
    MOST_SEED,
    BundleFolder,
    Camera,
    Cluster,
    Config,
    Fps,
    Replace,
    Report,
    bundle_override,
    end_on_sigterm,
)

log = logging.getLogger(__name__)
app = typer.Typer()


@app.command()
def evaluate(
    cases: Annotated[list[str] | None, Argument(help="Labelled drives, scenario files or scenario names.")] = None,
    bundle: BundleFolder = None,
    nominal: Annotated[bool, Option("--nominal", help="Take unlabelled frames as nominal.")] = False,
    nominal_hours: Annotated[
        float, Option(min=0, max=200, help="Add this many hours of new nominal embedded drives.")
    ] = 0,
    safety: Annotated[
        int, Option(min=0, max=10_000, help="Drive this many worsening scenarios, supervisor off and on.")
    ] = 0,
    closed_loop: Annotated[
        bool, Option("--closed-loop", help="Let the controller drive the scenarios, supervisor off and on.")
    ] = False,
    objects: Annotated[
        bool, Option("--objects", help="Also score object alarms in the scenarios, against the true boxes.")
    ] = False,
    seed: Annotated[
        int, Option(min=0, max=MOST_SEED, help="The first road layout of the generated scenarios.")
    ] = 10_000,
    against: Annotated[Path | None, Option(help="Another bundle's folder, to compare side by side.")] = None,
    least_f1: Annotated[float | None, Option(min=0, max=1, help="Status 3 if F1 is under this.")] = None,
    most_false_alarms_per_hour: Annotated[float | None, Option(min=0, help="Status 3 if there are more.")] = None,
    json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
    report: Report = None,
    replace: Replace = False,
    cluster: Cluster = None,
    camera: Camera = "",
    fps: Fps = 20,
    config: Config = None,
) -> None:
    """Score a bundle's alarms, and whether they keep the car in its lane."""
    from drivewatch.settings import load_settings
    from drivewatch_evaluation.evaluate import evaluate
    from drivewatch_evaluation.tables import describe
    from drivewatch_evaluation.text import as_text
    from drivewatch_pipeline.outputs import refuse_input
    from drivewatch_services.terminal import track

    if report:
        refuse_input(report, [config])
    result = evaluate(
        cases or [],
        load_settings(config, **bundle_override(bundle, camera)),
        nominal=nominal,
        nominal_hours=nominal_hours,
        safety=safety,
        closed_loop=closed_loop,
        objects=objects,
        seed=seed,
        against=against,
        least_f1=least_f1,
        most_false_alarms_per_hour=most_false_alarms_per_hour,
        camera=camera,
        fps=fps,
        report=report,
        replace=replace,
        cluster=cluster,
        track=track,
    )
    if text := result.model_dump_json(indent=1) if json else as_text(describe(result)):
        print(text)
    if result.failures:
        raise UserError("\n".join(result.failures))
    for failed in result.failed_gates:
        log.warning("A gate failed: %s.", failed)
    if result.failed_gates:
        raise typer.Exit(ALARM_STATUS)


@app.command()
def paper(
    out: Annotated[Path, Option(help="The folder for the drives, the bundle and the figures.")],
    bundle: Annotated[Path | None, Option(help="Use this bundle instead of collecting and fitting one.")] = None,
    config: Config = None,
) -> None:
    """Reproduce the β-VAE paper's four experiments in the embedded world."""
    from drivewatch.settings import load_settings
    from drivewatch_evaluation.experiments import reproduce
    from drivewatch_pipeline.collect import collect
    from drivewatch_pipeline.extras import require_extra
    from drivewatch_pipeline.fit import fit_bundle
    from drivewatch_services.summaries import describe_fit
    from drivewatch_services.terminal import track

    if bundle is None:
        require_extra("train")
        end_on_sigterm()
        bundle, drives = out / "bundle", collect(load_settings(config), out / "drives", track)
        print(describe_fit(fit_bundle(drives, bundle, method="paper", track=track)))
    print(reproduce(load_settings(config, bundle=bundle), out, track))
