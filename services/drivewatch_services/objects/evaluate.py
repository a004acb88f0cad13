"""`drivewatch objects evaluate`: the thesis's tables and plots, for a bundle on labelled images."""

from pathlib import Path

from drivewatch.errors import UserError
from drivewatch.labelled.image import class_index, classes_in
from drivewatch.object_bundle import load_objects
from drivewatch_monitor.objects.scores import COMBINED, SOFTMAX, check_fitted
from drivewatch_monitor.objects.training.sightings import view_of
from drivewatch_services.objects import figures, pictures, tables
from drivewatch_services.objects.fit import listed, read_images
from drivewatch_services.objects.scoring import Scorer
from drivewatch_services.objects.timing import time_scores
from drivewatch_services.terminal import as_text, track, warn

TIMED_IMAGES = 10
REPORT_COLUMNS = 180


def evaluate(data: list[Path], bundle: Path, out: Path, scores: str) -> str:
    """Writes the report's files, and returns its text."""
    objects = load_objects(bundle)
    manifest, asked = objects.manifest, listed(scores)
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
        warn([f"left out {len(given) - len(images)} images that the bundle was fitted or tuned on"])
    classes, labelled = manifest.detector.classes, classes_in(images)
    if labelled and all(class_index(classes, name) is None for name in labelled):
        raise UserError(
            f"the labels name {', '.join(labelled)}, and the detector finds {', '.join(classes)}; "
            "join such names when fitting, as in --classes vehicle=car+truck"
        )
    out.mkdir(parents=True, exist_ok=True)
    scored = [scorer(image) for image in track(images, "Scoring images", len(images))]
    views = [view_of(scorer.probe, image, 0) for image in images[:: max(1, len(images) // TIMED_IMAGES)][:TIMED_IMAGES]]
    result = figures.total(scored, scorer, manifest, time_scores(scorer, objects, views))

    text = as_text(tables.describe(result), REPORT_COLUMNS)
    (out / "tables.txt").write_text(text + "\n", encoding="utf-8")
    (out / "figures.json").write_text(result.model_dump_json(indent=1), encoding="utf-8")
    pictures.risk_plot(scored, scorer.names).savefig(out / "risk-coverage.png", dpi=90)
    pictures.gallery(scored, "fp").savefig(out / "false-boxes.png", dpi=90)
    pictures.gallery(scored, "fn").savefig(out / "missed-boxes.png", dpi=90)
    return text
