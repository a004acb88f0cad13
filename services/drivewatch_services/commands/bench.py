"""The `bench` command."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from drivewatch.errors import UserError
from drivewatch_services.commands.options import BundleFolder, Config, Record, end_on_sigterm

app = typer.Typer()


@app.command()
def bench(
    seconds: Annotated[float, Option(min=1, max=86_400, help="How long to drive; 1800 makes a soak test.")] = 60,
    faults: Annotated[bool, Option("--faults", help="Instead, kill and freeze each service in turn.")] = False,
    against: Annotated[Path | None, Option(help="Instead, time a verdict beside this other bundle's.")] = None,
    cameras: Annotated[
        int | None, Option(min=1, max=16, help="Instead, guard an agent that has this many cameras.")
    ] = None,
    drives: Annotated[
        int | None, Option(min=1, max=10_000, help="Instead, replay this many drives, beside a single one.")
    ] = None,
    json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
    record: Record = None,
    bundle: BundleFolder = None,
    config: Config = None,
) -> None:
    """Measure latency, CPU and memory in the embedded world, through real processes and sockets."""
    from pydantic_core import to_json

    from drivewatch.settings import load_settings
    from drivewatch_evaluation.text import as_text
    from drivewatch_services.bench.batch import describe_batches, measure_batches
    from drivewatch_services.bench.compare import compare_bundles, describe_comparisons
    from drivewatch_services.bench.faults import measure_faults
    from drivewatch_services.bench.guarded import describe_guarded, measure_guarded
    from drivewatch_services.bench.speed import describe_faults, describe_speed, measure_speed

    if faults and record:
        raise UserError("--faults goes without --record: it kills the recorder too")
    if against and (faults or record):
        raise UserError("--against goes with neither --faults nor --record")
    if cameras and (against or faults or record):
        raise UserError("--cameras goes with neither --against, --faults nor --record")
    if drives and (cameras or against or faults or record):
        raise UserError("--drives goes with neither --cameras, --against, --faults nor --record")
    end_on_sigterm()
    source = {"kind": "embedded", "drive": "", "seconds": 0, "scenario": "demo"}
    settings = load_settings(config, bundle=bundle, source=source, recording={"path": record or ""})
    if drives:
        batches = measure_batches(settings, drives)
        print(to_json(batches, indent=1).decode() if json else as_text([describe_batches(batches)]))
        return
    if cameras:
        speed = measure_guarded(settings, cameras, seconds)
        print(speed.model_dump_json(indent=1) if json else as_text(describe_guarded(speed)))
        return
    if against:
        comparisons = compare_bundles(settings, against)
        print(to_json(comparisons, indent=1).decode() if json else as_text(describe_comparisons(comparisons)))
        return
    result = measure_faults(settings) if faults else measure_speed(settings, seconds)
    parts = describe_faults(result) if isinstance(result, list) else describe_speed(result)
    print(to_json(result, indent=1).decode() if json else as_text(parts))
