"""Giving a fitted bundle another budget, or more nominal driving, without training anything."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

from drivewatch.arrays import Array
from drivewatch.bundle import SCENE_CALIBRATION, Bundle
from drivewatch.drives import Drive, Sample
from drivewatch.drives.nominal import read_image, refuse_shift
from drivewatch.errors import UserError
from drivewatch.manifest import OOD_DETECTOR, FittedDrive, Scene
from drivewatch.progress import ProgressBar
from drivewatch_monitor.scene.accepted import accept
from drivewatch_monitor.scene.alarm import AlarmLogic
from drivewatch_monitor.scene.calibration import alarmed_frames, calibrate_to_budget, runs_of
from drivewatch_monitor.scene.encoder import PretrainedEncoder
from drivewatch_monitor.scene.held_out import HeldOut
from drivewatch_monitor.scene.monitor import MOST_EXCUSED, SceneMonitor
from drivewatch_monitor.scene.occlusion import OCCLUSION
from drivewatch_monitor.stats.calibration import Series

MARGIN_S = 1.0
"""Frames this near to an alarm belong to it: evidence gathers before it begins."""
LEAD_IN_S = 2.5
ROUNDING_S = 0.005
"""Replay prints times to the hundredth."""
ALLOWED_SHARE = 0.5
"""An accepted frame's surprise is brought down to this share of the level at which a lasting one alarms."""


@dataclass(frozen=True)
class NominalStretch:
    """A drive, or a part of one, that the user says is nominal."""

    drive: Drive
    seconds: tuple[float, float] | None = None
    """Its start and end. Without them it is the whole drive, which may have no frame that is labelled as a shift."""

    def samples(self) -> Iterator[Sample]:
        start_s, end_s = self.seconds or (-math.inf, math.inf)
        return (each for each in self.drive.samples() if start_s - ROUNDING_S <= each.header.time <= end_s + ROUNDING_S)


@dataclass(frozen=True, eq=False)
class NominalAlarm:
    """An alarm in a nominal stretch."""

    drive: Drive
    start_s: float
    end_s: float
    factors: list[str]
    """The factors that were past their alarm level for most of it."""
    frames: Array = field(repr=False)
    """The frames in and near it that are over the limits, by their place in the stretch."""
    may_be_occlusion: bool
    """Its occlusion score is further over the limit than the scene monitor excuses where something keeps its place."""

    def still_raised_by(self, bundle: Bundle) -> bool:
        """Judges its frames again, and says whether the bundle names an occlusion in them."""
        monitor = SceneMonitor(bundle)
        stretch = NominalStretch(self.drive, (self.start_s - LEAD_IN_S, self.end_s))
        verdicts = (monitor.assess(sample.frame_for(monitor.read_size)) for sample in stretch.samples())
        return any(OCCLUSION in verdict.reasons and verdict.time >= self.start_s for verdict in verdicts)


@dataclass(frozen=True)
class _Scored:
    """A nominal stretch with the encoder's output for each frame."""

    drive: Drive
    series: Series
    times: Array
    embeddings: Array
    raw_scores: Array
    """Without the allowances of alarms that were accepted earlier."""
    inside: Array
    """Whether each frame is in the stretch. Those before it only give the tests their evidence."""


def recalibrate(
    bundle: Bundle, nominal: Sequence[NominalStretch], budget_per_hour: float | None, track: ProgressBar
) -> tuple[Bundle, list[NominalAlarm], list[NominalAlarm]]:
    """Returns the new bundle, the alarms in the nominal stretches that it no longer raises, and those that it does.

    Their quiet parts join the held-out footage. Their alarms are remembered instead, so they raise no threshold.
    What remains is an occlusion that keeps its place, of which the scene monitor excuses little. Nothing of
    such an alarm is remembered.
    """
    scene = bundle.manifest.scene
    if not scene.pretrained:
        kind = "of the paper's method has fixed thresholds" if scene.method == "paper" else "of format 1 lacks the data"
        raise UserError(f"a bundle {kind}, so it cannot be calibrated; run `drivewatch fit` on its drives")
    assert scene.false_alarms and scene.false_alarms.budget_per_hour
    budget = budget_per_hour or scene.false_alarms.budget_per_hour
    names = [scene.channels[unit.channel].part_of for unit in scene.units]
    before = HeldOut.from_bytes(bundle.files[SCENE_CALIBRATION])
    scored = [_score(bundle, before, stretch, track) for stretch in nominal]

    logic = AlarmLogic(calibrate_to_budget(scene, before, budget, names), before.tables())
    alarmed = [alarmed_frames(logic, each.series) & each.inside for each in scored]
    quiet = [part for each, on in zip(scored, alarmed, strict=True) for part in _quiet_parts(each, on)]
    held_out = HeldOut.from_bytes(HeldOut(before.stretches + quiet).to_bytes())
    scene = calibrate_to_budget(scene, held_out, budget, names)

    logic, alarms = AlarmLogic(scene, held_out.tables()), list[NominalAlarm]()
    for each, on in zip(scored, alarmed, strict=True):
        alarms += _alarms_in(each, on | (alarmed_frames(logic, each.series) & each.inside), scene, logic, names)
    added = [
        FittedDrive(name=each.drive.path.resolve().name, frames=int(each.inside.sum()), source=each.drive.source)
        for each in scored
    ]
    manifest = bundle.manifest.model_copy(update={"scene": scene, "drives": bundle.manifest.drives + added})

    def accepting(chosen: list[NominalAlarm]) -> Bundle:
        accepted = before.accepted
        for each in scored:
            frames = [alarm.frames for alarm in chosen if alarm.drive is each.drive]
            if frames:
                rows = np.unique(np.concatenate(frames))
                excesses = each.raw_scores[rows] - _limits(scene, logic, ALLOWED_SHARE)
                accepted = accept(accepted, each.embeddings[rows].astype(np.float32), excesses)
        return Bundle(manifest, bundle.files | {SCENE_CALIBRATION: HeldOut(held_out.stretches, accepted).to_bytes()})

    trial = accepting(alarms)
    remaining = [alarm for alarm in alarms if alarm.may_be_occlusion and alarm.still_raised_by(trial)]
    gone = [alarm for alarm in alarms if alarm not in remaining]
    return accepting(gone) if remaining else trial, gone, remaining


def _alarms_in(scored: _Scored, on: Array, scene: Scene, logic: AlarmLogic, names: list[str]) -> Iterator[NominalAlarm]:
    """Yields the alarms of a stretch that have frames over the limits. `on` marks its alarmed frames."""
    excesses = scored.raw_scores - _limits(scene, logic, ALLOWED_SHARE)
    odd, alarm_levels = scored.inside & (excesses > 0).any(1), _limits(scene, logic, 1.0)
    for run in (run for run in runs_of(on) if odd[run].any()):
        raised = np.median(scored.series.scores[run], axis=0) > alarm_levels
        factors = sorted({name for name, is_raised in zip(names, raised, strict=True) if is_raised} - {OOD_DETECTOR})
        own = np.zeros_like(on)
        own[run] = True
        frames = np.flatnonzero(_widened(own, scored.series) & odd & (own | ~on))
        occluded = bool((excesses[run][:, logic.units_of[OCCLUSION]] > MOST_EXCUSED).any())
        yield NominalAlarm(scored.drive, scored.times[run.start], scored.times[run.stop - 1], factors, frames, occluded)


def _score(bundle: Bundle, held_out: HeldOut, stretch: NominalStretch, track: ProgressBar) -> _Scored:
    encoder, drive, (start_s, end_s) = PretrainedEncoder(bundle), stretch.drive, stretch.seconds or (0, math.inf)
    rows, last_s = [], 0.0
    for sample in track(drive.samples(), f"Reading {drive.path.name}", max(1, drive.count())):
        last_s = sample.header.time
        if stretch.seconds is None:
            refuse_shift(drive, sample)
        elif not start_s - LEAD_IN_S <= last_s <= end_s + ROUNDING_S:
            continue
        image = read_image(drive, sample, encoder.camera, encoder.size)
        encoding = encoder(encoder.input.prepare(image))
        assert encoding.embedding is not None
        allowance = held_out.accepted.allowance(encoding.embedding) if held_out.accepted else 0
        rows.append((encoding.scores - allowance, last_s, encoding.embedding.astype(np.float16), encoding.scores))
    if not any(time >= start_s - ROUNDING_S for _, time, _, _ in rows):
        raise UserError(f"{drive.path} has no frame from {start_s:g} to {end_s:g} s; it ends at {last_s:g} s")
    scores, times, embeddings, raw_scores = map(np.array, zip(*rows, strict=True))
    return _Scored(drive, Series.of(scores, times), times, embeddings, raw_scores, times >= start_s - ROUNDING_S)


def _limits(scene: Scene, logic: AlarmLogic, share: float) -> Array:
    """Returns each unit's score at this share of its sustained level."""
    levels = (scene.channels[unit.channel].sustained_level or 0.0 for unit in scene.units)
    return np.array([scale.score_at(share * level) for scale, level in zip(logic.scales, levels, strict=True)])


def _widened(alarmed: Array, series: Series) -> Array:
    """Returns the alarm mask, widened by `MARGIN_S` on each side."""
    return np.asarray(ndimage.maximum_filter1d(alarmed, 1 + 2 * math.ceil(MARGIN_S / series.interval_s)))


def _quiet_parts(scored: _Scored, alarmed: Array) -> list[Series]:
    series = scored.series
    parts = [
        Series(series.scores[run], series.interval_s) for run in runs_of(scored.inside & ~_widened(alarmed, series))
    ]
    return [part for part in parts if len(part.scores) >= max(3, MARGIN_S / series.interval_s)]
