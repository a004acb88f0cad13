"""The `objects` commands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from drivewatch.errors import UserError
from drivewatch_pipeline.extras import require_extra
from drivewatch_services.commands.options import MOST_STEPS, BundleFolder, Config, Seed

app = typer.Typer(help="Fit and evaluate the checker of false and missed boxes.", no_args_is_help=True)

Data = Annotated[list[Path], Argument(help="Recordings, or data sets with labels such as KITTI, VOC, YOLO or COCO.")]
Scores = Annotated[str, Option(help="Scores beside softmax and combined, with commas between. [default: all]")]


@app.command()
def fit(
    data: Data,
    out: Annotated[Path, Option(help="The bundle's folder. A scene monitor that is there stays.")],
    classes: Annotated[str, Option(help="Such as vehicle=car+truck,person. [default: all in the labels]")] = "",
    model: Annotated[str, Option(help="To train: small or vgg16. Trained: torchvision's fasterrcnn_*.")] = "small",
    checkpoint: Annotated[
        Path | None, Option(help="Your weights for a torchvision --model, instead of COCO's.")
    ] = None,
    model_classes: Annotated[str, Option(help="The checkpoint's classes after the background, in order.")] = "",
    train_only: Annotated[list[Path] | None, Option(help="More images for training, never held out.")] = None,
    scores: Scores = "",
    wrongly_flagged: Annotated[float, Option(min=0.001, max=0.5, help="The share of right boxes to flag.")] = 0.05,
    steps: Annotated[int | None, Option(min=20, max=MOST_STEPS, help="Training steps. [default: 4000]")] = None,
    views: Annotated[
        int | None, Option(min=1, max=100_000, help="Views that the combined score learns from. [default: 1500]")
    ] = None,
    verifier_steps: Annotated[
        int | None,
        Option(min=0, max=MOST_STEPS, help="For the verifier: 0 for none, or 40 up. [default: 60% of --steps]"),
    ] = None,
    seed: Seed = 0,
    replace: Annotated[bool, Option("--replace", help="Replace a detector that is already in --out.")] = False,
) -> None:
    """Train a Faster R-CNN, or take yours, and fit the scores and the verifier that check it."""
    require_extra("train")
    from drivewatch_pipeline.fit_objects import fit_objects
    from drivewatch_services.commands.arguments import parse_list
    from drivewatch_services.summaries import describe_object_fit
    from drivewatch_services.terminal import track

    manifest = fit_objects(
        data,
        out,
        train_only=train_only or [],
        classes=classes,
        model=model,
        checkpoint=checkpoint,
        model_classes=parse_list(model_classes),
        scores=parse_list(scores),
        wrongly_flagged=wrongly_flagged,
        steps=steps,
        views=views,
        verifier_steps=verifier_steps,
        seed=seed,
        replace=replace,
        track=track,
    )
    print(f"{describe_object_fit(manifest)}\nWrote {out}.")


@app.command()
def evaluate(
    data: Data,
    out: Annotated[Path, Option(help="A new folder for the tables and plots.")],
    bundle: BundleFolder = None,
    boxes: Annotated[
        Path | None, Option(help="Your detector's boxes: a COCO results file, or a folder of YOLO files.")
    ] = None,
    classes: Annotated[str, Option(help="Those to score, with their names in the labels: vehicle=car+truck.")] = "",
    scores: Scores = "",
    config: Config = None,
) -> None:
    """Measure a bundle's detector and scores, or your own detector's boxes, on images that it has not seen."""
    require_extra("train")
    from drivewatch.settings import load_settings
    from drivewatch_evaluation.objects.evaluate import evaluate_boxes, evaluate_objects
    from drivewatch_services.commands.arguments import parse_list
    from drivewatch_services.terminal import track

    settings, names = load_settings(config, bundle=bundle), parse_list(scores)
    if not (boxes or settings.objects.model):
        evaluate_objects(data, settings.bundle_path, out, classes=classes, scores=names, track=track, settings=settings)
    elif names:
        raise UserError("--scores is for the bundle's own detector")
    else:
        evaluate_boxes(data, settings, out, boxes=boxes, classes=classes, track=track)
    print(f"{(out / 'tables.txt').read_text(encoding='utf-8')}Wrote {out}.")
