"""`drivewatch objects evaluate`: the thesis's tables and plots, for a bundle on labelled images."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from drivewatch.errors import UserError
from drivewatch.object_bundle import load_objects
from drivewatch.progress import ProgressBar, no_progress
from drivewatch_evaluation.objects import figures, plots, tables
from drivewatch_evaluation.objects.scoring import Scorer
from drivewatch_evaluation.objects.timing import time_scores
from drivewatch_evaluation.text import as_text
from drivewatch_monitor.objects.scores import COMBINED, SOFTMAX, check_fitted
from drivewatch_monitor.training.datasets.image import class_index, classes_in
from drivewatch_monitor.training.objects.tables import view_of
from drivewatch_pipeline.fit_objects import read_images
from drivewatch_pipeline.outputs import PathLike

log = logging.getLogger(__name__)
TIMED_IMAGES = 10
REPORT_COLUMNS = 180


def evaluate_objects(
    data: Iterable[PathLike],
    bundle: PathLike,
    out: PathLike,
    *,
    scores: Sequence[str] = (),
    track: ProgressBar = no_progress,
) -> figures.ObjectEvaluation:
    """Measures a bundle's detector and scores on labelled images, and writes tables and plots to the folder `out`."""
    objects, out = load_objects(Path(bundle)), Path(out)
    manifest, asked = objects.manifest, list(scores)
    for name in asked:
        check_fitted(name, manifest)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} exists and is not an empty folder; choose another --out")
    scorer = Scorer(objects, [name for name in manifest.scores if not asked or name in (*asked, SOFTMAX, COMBINED)])
    given = read_images(data)
    images = [image for image in given if image.digest() not in scorer.fitted_on]
    if not images:
        raise UserError("the bundle was fitted or tuned on all of these images; evaluate it on others")
    if len(images) < len(given):
        log.warning("left out %d images that the bundle was fitted or tuned on", len(given) - len(images))
    classes, labelled = manifest.detector.classes, classes_in(images)
    if labelled and all(class_index(classes, name) is None for name in labelled):
        raise UserError(
            f"the labels name {', '.join(labelled)}, and the detector finds {', '.join(classes)}; "
            "join such names when fitting, as in --classes vehicle=car+truck"
        )
    out.mkdir(parents=True, exist_ok=True)
    scored = [scorer(image) for image in track(images, "Scoring images", len(images))]
    views = [
        view_of(scorer.instrumented, image, 0)
        for image in images[:: max(1, len(images) // TIMED_IMAGES)][:TIMED_IMAGES]
    ]
    result = figures.total(scored, scorer, manifest, time_scores(scorer, objects, views, track))

    text = as_text(tables.describe(result), REPORT_COLUMNS)
    (out / "tables.txt").write_text(text + "\n", encoding="utf-8")
    (out / "figures.json").write_text(result.model_dump_json(indent=1), encoding="utf-8")
    plots.risk_plot(scored, scorer.names).savefig(out / "risk-coverage.png", dpi=90)
    plots.gallery(scored, "fp").savefig(out / "false-boxes.png", dpi=90)
    plots.gallery(scored, "fn").savefig(out / "missed-boxes.png", dpi=90)
    return result
