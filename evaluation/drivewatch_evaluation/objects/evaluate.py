"""`drivewatch objects evaluate`: the thesis's tables and plots, for a bundle on labelled images."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import BaseModel
from rich.table import Table

from drivewatch.arrays import arrays_from_bytes
from drivewatch.errors import UserError
from drivewatch.object_bundle import SCORE_ARRAYS, UNSCORED, ObjectBundle, load_objects
from drivewatch.progress import ProgressBar, no_progress
from drivewatch.settings import Settings, given_settings
from drivewatch_evaluation.objects import figures, plots, tables
from drivewatch_evaluation.objects.error_list import ErrorRow, errors_in, write_error_lists
from drivewatch_evaluation.objects.given_boxes import BoxEvaluation, box_source, evaluate_given
from drivewatch_evaluation.objects.scoring import Scorer
from drivewatch_evaluation.objects.timing import time_scores
from drivewatch_evaluation.text import as_text
from drivewatch_monitor.objects.scores import COMBINED, SOFTMAX, check_fitted
from drivewatch_monitor.training.datasets.image import Classes, LabelledImage, class_index, classes_in, parse_classes
from drivewatch_monitor.training.objects.tables import view_of
from drivewatch_pipeline.fit_objects import read_images
from drivewatch_pipeline.outputs import PathLike, as_paths, check_new_folder

log = logging.getLogger(__name__)
TIMED_IMAGES = 10
REPORT_COLUMNS = 180


def evaluate_objects(
    data: Iterable[PathLike],
    bundle: PathLike,
    out: PathLike,
    *,
    classes: str = "",
    scores: Sequence[str] = (),
    track: ProgressBar = no_progress,
    settings: Settings | None = None,
) -> figures.ObjectEvaluation:
    """Measures a bundle's detector and scores on labelled images, and writes tables and plots to the folder `out`."""
    objects, out = _load(Path(bundle), classes), Path(out)
    manifest, asked = objects.manifest, list(scores)
    for name in asked:
        check_fitted(name, manifest)
    images = _unseen_images(as_paths(data), objects, out)
    names = [name for name in manifest.scores if not asked or name in (*asked, SOFTMAX, COMBINED)]
    scorer = Scorer(objects, names, given_settings(settings).objects.model_copy(update={"score": COMBINED}))
    scored = [scorer(image) for image in track(images, "Scoring images", len(images))]
    views = [
        view_of(scorer.instrumented, image, 0)
        for image in images[:: max(1, len(images) // TIMED_IMAGES)][:TIMED_IMAGES]
    ]
    result = figures.total(scored, scorer, manifest, time_scores(scorer, objects, views, track))
    parts = [*tables.describe_flag_rates(result.flagged), *tables.describe(result)]
    _write(out, parts, result, [row for each in scored for row in errors_in(each, scorer)])
    plots.risk_plot(scored, scorer.names).savefig(out / "risk-coverage.png", dpi=90)
    plots.gallery(scored, "fp").savefig(out / "false-boxes.png", dpi=90)
    plots.gallery(scored, "fn").savefig(out / "missed-boxes.png", dpi=90)
    return result


def evaluate_boxes(
    data: Iterable[PathLike],
    settings: Settings,
    out: PathLike,
    *,
    boxes: PathLike | None = None,
    classes: str = "",
    track: ProgressBar = no_progress,
) -> BoxEvaluation:
    """Measures the second opinion on your own detector: on its saved `boxes`, or else on the settings' model."""
    settings, paths, out = given_settings(settings), as_paths(data), Path(out)
    if not (boxes or settings.objects.model):
        raise UserError("give saved boxes, or name your detector in objects.model")
    objects = _load(settings.bundle_path, classes)
    images = _unseen_images(paths, objects, out)
    source = box_source(settings, Path(boxes) if boxes else None, paths, images)
    result, errors = evaluate_given(images, source, objects, settings, track)
    _write(out, tables.describe_given(result), result, errors)
    return result


def _load(bundle: Path, classes: str) -> ObjectBundle:
    objects = load_objects(bundle)
    return _held_to(objects, parse_classes(classes)) if classes else objects


def _unseen_images(data: list[Path], objects: ObjectBundle, out: Path) -> list[LabelledImage]:
    """Returns the labelled images that the bundle was not fitted on, after checking that `out` may be written."""
    check_new_folder(out)
    given, fitted_on = read_images(data), set(arrays_from_bytes(objects.files[SCORE_ARRAYS])["fitted_on"].tolist())
    images = [image for image in given if image.digest() not in fitted_on]
    if not images:
        raise UserError("the bundle was fitted or tuned on all of these images; evaluate it on others")
    if len(images) < len(given):
        log.warning("left out %d images that the bundle was fitted or tuned on", len(given) - len(images))
    known, labelled = objects.manifest.detector.classes, classes_in(images)
    if labelled and all(class_index(known, name) is None for name in labelled):
        raise UserError(
            f"the labels name {', '.join(labelled)}, and the detector finds {', '.join(known)}; "
            "join such names, as in --classes vehicle=car+truck"
        )
    if others := [name for name in labelled if class_index(known, name) is None]:
        log.warning("labels of %s are not scored; --classes can join them to the detector's", ", ".join(others))
    out.mkdir(parents=True, exist_ok=True)
    return images


def _write(out: Path, parts: list[str | Table], result: BaseModel, errors: list[ErrorRow]) -> None:
    (out / "tables.txt").write_text(as_text(parts, REPORT_COLUMNS) + "\n", encoding="utf-8")
    (out / "figures.json").write_text(result.model_dump_json(indent=1), encoding="utf-8")
    write_error_lists(errors, out)


def _held_to(objects: ObjectBundle, chosen: Classes) -> ObjectBundle:
    """Returns the bundle with only the chosen classes scored, each of which also goes by the further names given."""
    detector = objects.manifest.detector
    further: dict[int, list[str]] = {}
    for name, names in chosen.items():
        if (index := class_index(detector.classes, name)) is None:
            raise UserError(f"the detector has no class '{name}'; it has {', '.join(detector.classes)}")
        further.setdefault(index, []).extend(names)
    classes = {
        name: [*further[index], *names] if index in further else []
        for index, (name, names) in enumerate(detector.classes.items())
    }
    outputs = [index if index in further else UNSCORED for index in detector.outputs]
    detector = detector.model_copy(update={"classes": classes, "outputs": outputs})
    return ObjectBundle(objects.manifest.model_copy(update={"detector": detector}), objects.files)
