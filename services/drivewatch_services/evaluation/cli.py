"""The commands that measure a bundle."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from drivewatch.errors import UserError
from drivewatch_services.offline.cli import Method, collect, fit
from drivewatch_services.options import MOST_SEED, BundleFolder, Cluster, Config, Fps, Replace, Report, require_extra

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
    seed: Annotated[
        int, Option(min=0, max=MOST_SEED, help="The first road layout of the generated scenarios.")
    ] = 10_000,
    json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
    report: Report = None,
    replace: Replace = False,
    cluster: Cluster = None,
    fps: Fps = 20,
    config: Config = None,
) -> None:
    """Score a bundle's alarms, and whether they keep the car in its lane."""
    from drivewatch.bundle import bundle_files
    from drivewatch.drives.paths import drive_paths, files_read_for
    from drivewatch.settings import load_settings
    from drivewatch_services.evaluation.evaluate import Plan, evaluate
    from drivewatch_services.evaluation.tables import describe
    from drivewatch_services.outputs import check_output
    from drivewatch_services.parallel import workers_at
    from drivewatch_services.terminal import as_text

    if not (cases or nominal_hours or safety):
        raise UserError("name some drives or scenarios, or give --nominal-hours or --safety")
    settings = load_settings(config, bundle=bundle and bundle.absolute())
    drives = [file for path in drive_paths(list(map(Path, cases or []))) for file in files_read_for(path)]
    check_output(report, replace, (".html",), [config, *drives, *bundle_files(settings.bundle_path)])
    plan = Plan(cases or [], nominal, nominal_hours, safety, seed, fps, illustrated=report is not None)
    with workers_at(cluster) as workers:
        result, accounts = evaluate(settings, plan, workers)
    text = as_text(describe(result))
    print(result.model_dump_json(indent=1) if json else text, end="\n" * bool(json or text))
    if report and text:
        from drivewatch_services.reports.page import write_page

        write_page(report, "drivewatch evaluate", accounts, result.failures, text)
    if result.failures:
        raise UserError("\n".join(result.failures))


@app.command()
def paper(
    out: Annotated[Path, Option(help="The folder for the drives, the bundle and the figures.")],
    bundle: Annotated[Path | None, Option(help="Use this bundle instead of collecting and fitting one.")] = None,
    config: Config = None,
) -> None:
    """Reproduce the β-VAE paper's four experiments in the embedded world."""
    from drivewatch.settings import load_settings
    from drivewatch_services.evaluation.experiments import reproduce

    if bundle is None:
        bundle, drives = out / "bundle", out / "drives"
        require_extra("train")
        collect(drives, config)
        fit([drives], bundle, method=Method.paper)
    reproduce(load_settings(config, bundle=bundle), out)
