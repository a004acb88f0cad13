"""`drivewatch paper`: the four experiments of Ramakrishna et al. (2020), in the embedded world."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from drivewatch.manifest import OOD_DETECTOR
from drivewatch.progress import ProgressBar, no_progress
from drivewatch.settings import Settings
from drivewatch.topics import SCENE_MONITOR
from drivewatch_evaluation.cases import scenario_case
from drivewatch_evaluation.reports.drive_report import DriveReport
from drivewatch_evaluation.reports.evidence import Curve
from drivewatch_evaluation.scoring import total
from drivewatch_evaluation.text import as_text, formatted, table
from drivewatch_pipeline.sources import simulator_bundle
from drivewatch_sim.scenario import load_scenario

EXPERIMENTS = {
    "paper-nominal": "1: nominal",
    "paper-rain": "2: rain at 3 s",
    "paper-rain-illumination": "3: rain and illumination at 3 s",
    "paper-unseen-road": "4: an unseen road",
}
PUBLISHED = ("97.2%", "86.3%", "91.1%")
PLOTTED = (OOD_DETECTOR, "rain", "illumination")


def reproduce(settings: Settings, out: Path, track: ProgressBar = no_progress) -> str:
    """Runs the experiments, writes their plot and scores to `out`, and returns the tables."""
    bundle = simulator_bundle(settings, "embedded")
    names = track(EXPERIMENTS.items(), "Experiments", len(EXPERIMENTS))
    results = [scenario_case(settings, title, load_scenario(name), illustrated=True) for name, title in names]
    scores = total([result.case for result in results])
    method = bundle.manifest.scene.method
    figure_path, scores_path = out / f"experiments-{method}.png", out / f"experiments-{method}.json"
    out.mkdir(parents=True, exist_ok=True)
    plot([result.report for result in results]).savefig(figure_path, dpi=90)
    scores_path.write_text(scores.model_dump_json(indent=1))

    rows: list[list[object]] = []
    for case in scores.cases:
        named = ", ".join(reason for shift in case.shifts for reason in shift.named)
        alarmed = case.true_positives + case.false_positives
        rows.append([case.name, case.true_positives + case.false_negatives, alarmed, named])
    experiments = table(["experiment", "shifted frames", "alarmed frames", "reasons"], rows)
    ours = [formatted(value, ".1%") for value in (scores.precision, scores.recall, scores.f1)]
    rows = [["the paper, in CARLA", *PUBLISHED], [f"this bundle ({method} method)", *ours]]
    comparison = table(["", "precision", "recall", "F1"], rows)
    return as_text([experiments, comparison, f"Wrote {figure_path} and {scores_path}."])


def _draw_curve(axes: Axes, times: list[float], curve: Curve) -> None:
    axes.plot(times, curve.log_martingale, color="tab:blue", linewidth=1, label="log martingale")
    axes.plot(times, curve.cusum, color="tab:green", linewidth=1, label="CUSUM")
    axes.axhline(curve.threshold, color="tab:red", linestyle=":", label="CUSUM threshold")


def plot(reports: list[DriveReport]) -> Figure:
    """Draws the paper's Figure 2: a column per experiment, and a row for the OOD detector and for each reasoner."""
    traces = [report.runs[0].traces[SCENE_MONITOR] for report in reports]
    channels = [name for name in PLOTTED if name in traces[0].curves]
    figure = Figure(figsize=(3.2 * len(reports), 2.1 * len(channels) + 0.5), layout="constrained")
    grid = figure.subplots(len(channels), len(reports), sharex=True, sharey="row", squeeze=False)
    for row, channel in zip(grid, channels, strict=True):
        row[0].set_ylabel(channel)
        for axes, trace in zip(row, traces, strict=True):
            _draw_curve(axes, trace.times.tolist(), trace.curves[channel])
    for top, bottom, report in zip(grid[0], grid[-1], reports, strict=True):
        top.set_title(report.name)
        bottom.set_xlabel("time (s)")
    figure.legend(*grid[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
