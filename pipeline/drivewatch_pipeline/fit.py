"""Fitting a bundle on nominal drives: the scene monitor, and on request the steering monitor and DAVE-II."""

import logging
import re
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path

from drivewatch.bundle import NOMINAL_SHEET, Bundle, check_destination, save_bundle
from drivewatch.drives import DEFAULT_FPS, open_drives
from drivewatch.drives.paths import passed_over
from drivewatch.errors import UserError
from drivewatch.manifest import RESERVED_NAMES, FittedDrive, Manifest, Method, Region
from drivewatch.nominal_sheet import make_sheet
from drivewatch.progress import ProgressBar, no_progress
from drivewatch_monitor.scene.calibration import BUDGET_PER_HOUR, check_budget
from drivewatch_monitor.training.footage import Footage
from drivewatch_pipeline.extras import require_extra
from drivewatch_pipeline.fit_steering import SteeringFits
from drivewatch_pipeline.outputs import PathLike, as_paths, refuse_input
from drivewatch_pipeline.workers import workers_at

log = logging.getLogger(__name__)
MOST_MASKED = 0.6
LEAST_STEPS = 20


def fit_bundle(
    drives: Iterable[PathLike],
    out: PathLike,
    *,
    controller: bool = False,
    steering: bool = False,
    method: Method = "default",
    false_alarms_per_hour: float | None = None,
    examples: Iterable[tuple[str, PathLike]] = (),
    masks: Sequence[Region] = (),
    steps: int | None = None,
    encoder_size: int | None = None,
    full_search: bool = False,
    cluster: str | None = None,
    seed: int = 0,
    camera: str = "",
    fps: float = DEFAULT_FPS,
    replace: bool = False,
    track: ProgressBar = no_progress,
) -> Manifest:
    """Learns what is nominal from drives, writes a bundle to `out`, and returns its manifest.

    The arguments are the options of `drivewatch fit`. Each example is a name with a clip of that shift.
    """
    paths, out, named = as_paths(drives), Path(out), [(_example_name(name), Path(clip)) for name, clip in examples]
    if method not in ("default", "paper"):
        raise UserError(f"the method is 'default' or 'paper', and not {method!r}")
    if method == "paper" and false_alarms_per_hour is not None:
        raise UserError("the paper's method has fixed thresholds, so it takes no --false-alarms-per-hour")
    if method == "default" and (encoder_size or full_search or cluster):
        raise UserError("--encoder-size, --full-search and --cluster go with --method paper")
    if method == "paper" and (named or masks):
        raise UserError("--example and --mask go with the default method")
    if steps is not None and steps < LEAST_STEPS:
        raise UserError(f"training takes at least {LEAST_STEPS} steps")
    if seed < 0:
        raise UserError("the seed cannot be negative")
    check_budget(false_alarms_per_hour)
    _check_masks(masks)
    require_extra("train")
    nominal = open_drives(paths, fps, camera)
    clips = [(name, clip) for name, path in named for clip in open_drives([path], fps, camera)]
    for _, clip in clips:
        if clip.path.resolve() in (drive.path.resolve() for drive in nominal):
            raise UserError(f"{clip.path} is given both as a nominal drive and as an example of a shift")
    all_drives = [*nominal, *(clip for _, clip in clips)]
    refuse_input(out, [drive.path for drive in all_drives])
    check_destination(out, replace)
    for note in passed_over(paths):
        log.warning("%s", note)

    from drivewatch_monitor.training.scene import default, paper  # torch takes seconds to import
    from drivewatch_monitor.training.scene.examples import ExampleClip

    footage, budget = Footage(nominal, seed, track), false_alarms_per_hour or BUDGET_PER_HOUR
    with workers_at(None) as local:
        steering_fits = SteeringFits(footage, local, controller, steering, budget, steps)
        footage.track = steering_fits.track
        if method == "paper":
            with workers_at(cluster) if cluster else nullcontext(local) as workers:
                search = paper.FULL_SEARCH if full_search else paper.SMALL_SEARCH
                scene = paper.fit_paper(footage, workers.call, encoder_size or paper.SIZE, search, steps or paper.STEPS)
        else:
            example_clips = [ExampleClip(*each) for each in clips]
            scene = default.fit_default(footage, budget, steps or default.STEPS, example_clips, masks)
        training, steering_part, files = steering_fits.parts()
    files[NOMINAL_SHEET] = make_sheet(footage.thumbnails)
    manifest = Manifest(
        camera=footage.camera,
        seed=seed,
        drives=[
            FittedDrive(name=drive.path.resolve().name, frames=frames, source=drive.source)
            for drive, frames in zip(nominal, footage.lengths, strict=True)
        ],
        factor_ranges=footage.factor_ranges,
        scene=scene.scene,
        controller=training,
        steering=steering_part,
    )
    save_bundle(Bundle(manifest, files | scene.files), out, replace)
    for drive in all_drives:
        for note in (*drive.remarks, *drive.notes):
            log.warning("%s: %s", drive.path, note)
    return manifest


def _example_name(name: str) -> str:
    """Checks an example's name and returns it in lower case, like the labels that `evaluate` compares it with."""
    if not re.fullmatch(r"\w[\w-]{0,39}", name):
        raise UserError(f"an example's name has up to 40 letters, digits, '_' and '-', and '{name}' does not")
    if name.lower() in RESERVED_NAMES:
        raise UserError(f"'{name}' means something else, so it cannot be an example's name")
    return name.lower()


def _check_masks(masks: Sequence[Region]) -> None:
    for left, top, right, bottom in masks:
        if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
            raise UserError(
                f"a mask is LEFT,TOP,RIGHT,BOTTOM as shares of the image from 0 to 1, and not "
                f"{left:g},{top:g},{right:g},{bottom:g}; the bottom fifth is 0,0.8,1,1"
            )
    if (area := sum((right - left) * (bottom - top) for left, top, right, bottom in masks)) > MOST_MASKED:
        raise UserError(f"the masks add up to {area:.0%} of the image, and at most {MOST_MASKED:.0%} may be masked")
