"""The commands that make bundles."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from drivewatch_services.commands.options import (
    MOST_STEPS,
    Camera,
    Cluster,
    Config,
    Fps,
    Seed,
    end_on_sigterm,
)

app = typer.Typer()


class Method(StrEnum):
    """The choices of `fit --method`."""

    default = "default"
    paper = "paper"


@app.command()
def collect(out: Annotated[Path, Option(help="The folder for the recordings.")], config: Config = None) -> None:
    """Record nominal autopilot drives, with steering, factor and box labels."""
    from drivewatch.settings import load_settings
    from drivewatch_pipeline.collect import collect
    from drivewatch_services.terminal import track

    end_on_sigterm()
    print(f"Recorded {len(collect(load_settings(config), out, track))} drives in {out}.")


@app.command()
def fit(
    drives: Annotated[list[Path], Argument(help="Nominal recordings, videos, bags or logs, or folders of them.")],
    out: Annotated[Path, Option(help="The bundle's folder.")],
    controller: Annotated[bool, Option("--controller", help="Also train DAVE-II on the drives' steering.")] = False,
    steering: Annotated[
        bool, Option("--steering", help="Also fit the steering monitor, as --controller does.")
    ] = False,
    method: Method = Method.default,
    false_alarms_per_hour: Annotated[float | None, Option(min=0.001, max=600, help="The budget. [default: 2]")] = None,
    example: Annotated[
        list[str] | None, Option(metavar="NAME=CLIP", help="A short clip of a shift, which teaches its name.")
    ] = None,
    mask: Annotated[
        list[str] | None,
        Option(metavar="LEFT,TOP,RIGHT,BOTTOM", help="A region to ignore, in shares of the image: 0,0.8,1,1."),
    ] = None,
    steps: Annotated[
        int | None, Option(min=20, max=MOST_STEPS, help="Training steps per network; fewer give a rougher fit.")
    ] = None,
    encoder_size: Annotated[int | None, Option(min=32, max=224, help="Paper: input side. [default: 64]")] = None,
    full_search: Annotated[bool, Option("--full-search", help="Paper: search its whole grid of n and β.")] = False,
    cluster: Cluster = None,
    seed: Seed = 0,
    camera: Camera = "",
    fps: Fps = 20,
    replace: Annotated[bool, Option("--replace", help="Replace a bundle that is already at --out.")] = False,
) -> None:
    """Learn what is nominal from drives, and write a bundle."""
    from drivewatch_pipeline.fit import fit_bundle
    from drivewatch_services.commands.arguments import parse_example, parse_mask
    from drivewatch_services.summaries import describe_fit
    from drivewatch_services.terminal import track

    manifest = fit_bundle(
        drives,
        out,
        controller=controller,
        steering=steering,
        method="paper" if method is Method.paper else "default",
        false_alarms_per_hour=false_alarms_per_hour,
        examples=[parse_example(text) for text in example or []],
        masks=[parse_mask(text) for text in mask or []],
        steps=steps,
        encoder_size=encoder_size,
        full_search=full_search,
        cluster=cluster,
        seed=seed,
        camera=camera,
        fps=fps,
        replace=replace,
        track=track,
    )
    print(f"{describe_fit(manifest)}\nWrote {out}.")


@app.command()
def calibrate(
    bundle: Annotated[Path, Argument(help="The folder of the bundle to start from.")],
    out: Annotated[Path, Option(help="The new bundle's folder.")],
    nominal: Annotated[
        list[str] | None,
        Option(metavar="DRIVE[@START-END]", help="A nominal drive, or a stretch of one in seconds: lap.mp4@12.5-18."),
    ] = None,
    false_alarms_per_hour: Annotated[float | None, Option(min=0.001, max=600, help="The new budget.")] = None,
    camera: Camera = "",
    fps: Fps = 20,
    replace: Annotated[bool, Option("--replace", help="Replace a bundle that is already at --out.")] = False,
) -> None:
    """Write a bundle with another budget, or one that accepts more driving as nominal."""
    from drivewatch_pipeline.calibrate import calibrate_bundle
    from drivewatch_services.commands.arguments import parse_stretch
    from drivewatch_services.summaries import describe_calibration
    from drivewatch_services.terminal import track

    footage = [parse_stretch(text) for text in dict.fromkeys(nominal or [])]
    calibrated = calibrate_bundle(
        bundle,
        out,
        nominal=[path for path, seconds in footage if seconds is None],
        stretches=[(path, *seconds) for path, seconds in footage if seconds],
        false_alarms_per_hour=false_alarms_per_hour,
        camera=camera,
        fps=fps,
        replace=replace,
        track=track,
    )
    print(f"{describe_calibration(calibrated, bool(footage))}\nWrote {out}.")
