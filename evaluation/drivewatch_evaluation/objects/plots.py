"""An object evaluation's plots: risk against coverage, and galleries of the worst errors."""

import cv2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from drivewatch.messages import DONT_CARE
from drivewatch.object_bundle import TASKS, Task
from drivewatch_evaluation.objects.figures import column
from drivewatch_evaluation.objects.scoring import Scored
from drivewatch_monitor.objects.metrics import risk_coverage
from drivewatch_monitor.objects.scores import COMBINED, SCORES, SOFTMAX

TITLES: dict[Task, str] = {"fp": "False positives", "fn": "False negatives"}
ROWS, COLUMNS = 3, 4


def risk_plot(scored: list[Scored], names: list[str]) -> Figure:
    """Draws the risk-coverage curve of each named score, for both tasks."""
    figure = Figure(figsize=(11, 4.6), layout="constrained")
    for axes, task in zip(figure.subplots(1, 2), TASKS, strict=True):
        tables = [each.tasks[task] for each in scored]
        kept = column(tables, "sampled")
        for name in names if kept.any() else ():
            coverage, risk = risk_coverage(column(tables, name)[kept], column(tables, "wrong")[kept])
            style = {"color": "black", "linewidth": 2.2} if name == COMBINED else {"linewidth": 1.1}
            axes.plot(coverage, risk, label=SCORES[name].title, **style)
            axes.set_ylim(0, max(0.01, 1.5 * risk[-1]))
        axes.set(title=TITLES[task], xlabel="coverage", ylabel="risk", xlim=(0, 1))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure


def gallery(scored: list[Scored], task: Task) -> Figure:
    """Draws a task's worst errors, at most one from each image.

    These are the false boxes that the detector was surest of, or the largest objects that it proposed and then lost.
    """
    worst = []
    for each in scored:
        table = each.tasks[task]
        rows = np.flatnonzero(table["wrong"] & table["counted"] & table.get("undetected", True))
        badness = -table[SOFTMAX] if task == "fp" else table["box"][:, 3] - table["box"][:, 1]
        if len(rows):
            row = rows[badness[rows].argmax()]
            worst.append((badness[row], each, row))
    worst.sort(key=lambda item: -item[0])
    figure = Figure(figsize=(3 * COLUMNS, 2.4 * ROWS), layout="constrained")
    title = f"{TITLES[task]} in red, true boxes in yellow, DontCare in blue"
    figure.suptitle(title if worst else f"{title}: there are none")
    grid = figure.subplots(ROWS, COLUMNS).ravel()
    for axes in grid:
        axes.set_axis_off()
    for axes, (_, each, row) in zip(grid, worst, strict=False):
        table, pixels = each.tasks[task], each.image.load()
        left, top, right, bottom = table["box"][row]
        axes.imshow(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), extent=(0, pixels.shape[1], pixels.shape[0], 0))
        for box in each.image.boxes:
            colour = "deepskyblue" if box.label == DONT_CARE else "yellow"
            axes.add_patch(
                Rectangle((box.left, box.top), box.right - box.left, box.bottom - box.top, ec=colour, fill=False)
            )
        axes.add_patch(Rectangle((left, top), right - left, bottom - top, ec="red", fill=False, linewidth=1.6))
        reach, x, y = max(30, right - left, 1.5 * (bottom - top)), (left + right) / 2, (top + bottom) / 2
        axes.set(xlim=(x - reach, x + reach), ylim=(y + reach / 1.5, y - reach / 1.5))
        kind = f"{table['kind'][row]}, " if task == "fp" else ""
        axes.set_title(f"{each.image.name[-38:]}\n{kind}IoU {table['overlap'][row]:.2f}", fontsize=8, parse_math=False)
    return figure
