"""One self-contained HTML page about some drives."""

import base64
import io
from pathlib import Path

from jinja2 import Environment
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from drivewatch_evaluation.reports.drive_report import Curve, DriveReport, describe_reasons

TEMPLATE = Path(__file__).with_name("page.html")
PLOTTED_DRIVES = 30
STATE_COLOURS = {"alarm": "#d1342f", "unavailable": "#d99000"}


def draw_curve(axes: Axes, times: list[float], curve: Curve) -> None:
    """Plots a channel's log martingale, CUSUM and threshold, as in the paper's Figure 2."""
    axes.plot(times, curve.log_martingale, color="tab:blue", linewidth=1, label="log martingale")
    axes.plot(times, curve.cusum, color="tab:green", linewidth=1, label="CUSUM")
    axes.axhline(curve.threshold, color="tab:red", linestyle=":", label="CUSUM threshold")


def _plots(report: DriveReport) -> bytes:
    """Returns a PNG of a drive's timeline of episodes, above the curve of each channel."""
    rows = [*report.verdicts, "labels"] if report.shifts else [*report.verdicts]
    heights = [0.28 * len(rows), *[0.75] * len(report.curves)]
    figure = Figure(figsize=(11, sum(heights) + 0.9), layout="constrained")
    timeline, *grid = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    bars = [(each.monitor, each.start_s, each.end_s, STATE_COLOURS[each.state]) for each in report.episodes]
    for row, start, end, colour in (*bars, *(("labels", start, end, "#777") for start, end, _ in report.shifts)):
        timeline.barh(rows.index(row), end - start, 0.7, start, color=colour, edgecolor=colour)
    timeline.set(yticks=range(len(rows)), yticklabels=rows, ylim=(len(rows) - 0.5, -0.5))
    for axes, (name, curve) in zip(grid, report.curves.items(), strict=True):
        draw_curve(axes, report.times.tolist(), curve)
        axes.set_ylabel(name, rotation=0, ha="right", va="center")
    if grid:
        grid[-1].set_xlabel("time (s)")
        figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False)
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=100)
    return file.getvalue()


def write_page(path: Path, title: str, reports: list[DriveReport], failures: list[str], figures: str = "") -> None:
    """Writes the HTML page. Of many drives, only those with the most episodes are plotted."""
    plotted = sorted(range(len(reports)), key=lambda index: -len(reports[index].episodes))[:PLOTTED_DRIVES]
    with rc_context({"text.parse_math": False, "font.size": 9}):
        plots = {index: _plots(reports[index]) for index in plotted}
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    environment.filters["reasons"] = describe_reasons
    template = environment.from_string(TEMPLATE.read_text(encoding="utf-8"))
    page = template.render(title=title, reports=reports, failures=failures, figures=figures, plots=plots)
    path.write_text(page, encoding="utf-8", errors="replace")
