"""The report on one drive, built as its verdicts go by. It keeps no frames, beyond a few small images per alarm."""

from __future__ import annotations

from array import array
from collections import Counter
from dataclasses import dataclass, field

from drivewatch.bundle import NOMINAL_SHEET, Bundle
from drivewatch.drives import Sample
from drivewatch.episodes import Episode, EpisodeTracker, describe_count
from drivewatch.images import decode, encode, resize, size_of
from drivewatch.manifest import FROZEN, OOD_DETECTOR
from drivewatch.messages import MonitorVerdict, Stream, Verdict
from drivewatch.nominal_sheet import NominalSheet
from drivewatch.topics import SCENE_MONITOR
from drivewatch_evaluation.reports.overlays import outline_suspects, shade_unfamiliar

ILLUSTRATED_EPISODES = 100
IMAGE_WIDTH = 320
PLOT_POINTS = 2000
INTO_ALARM_S = 1.0
GRID_CAPTION = "where it is unfamiliar"


def describe_reasons(episode: Episode) -> str:
    """Lists an episode's reasons, each with the share of the episode in which it was given."""
    return ", ".join(f"{name} ({count / episode.assessments:.0%})" for name, count in episode.reasons.most_common())


def describe_episode(episode: Episode) -> str:
    """Returns one line about an episode. Its stream is named unless it is the default one."""
    span = f"{episode.start_s:8.2f} to {episode.end_s:8.2f} s, frames {episode.first_frame} to {episode.last_frame}"
    stream = "" if episode.stream == Stream() else f"{episode.stream.vehicle}/{episode.stream.camera} "
    return f"{span}: {stream}{episode.monitor} {episode.state}: {describe_reasons(episode)}"


@dataclass
class Curve:
    """The evidence of one channel over a drive, thinned for plotting."""

    threshold: float
    log_martingale: array[float] = field(default_factory=lambda: array("f"))
    cusum: array[float] = field(default_factory=lambda: array("f"))


@dataclass
class DriveReport:
    """What the monitors found in one drive."""

    name: str
    stream: Stream | None = None
    """The stream that it is about, if the drive has several."""
    episodes: list[Episode] = field(default_factory=list)
    images: dict[Episode, dict[str, bytes]] = field(default_factory=dict)
    """For each illustrated episode, its JPEGs by caption."""
    verdicts: Counter[str] = field(default_factory=Counter)
    """The number of verdicts that each monitor gave."""
    without_speed: int = 0
    """Frames for which `frozen` could not be checked."""
    skipped: int = 0
    """Frames that a live monitor left out, or that the drive lacks."""
    times: array[float] = field(default_factory=lambda: array("d"))
    curves: dict[str, Curve] = field(default_factory=dict)
    shifts: list[tuple[float, float, str]] = field(default_factory=list)
    """The start, end and name of each labelled shift."""
    notes: list[str] = field(default_factory=list)

    @property
    def title(self) -> str:
        """The drive's name, with the stream's if the drive has several."""
        return f"{self.name} ({self.stream.vehicle}/{self.stream.camera})" if self.stream else self.name

    @property
    def frames(self) -> int:
        """The number of frames that the scene monitor judged."""
        return self.verdicts[SCENE_MONITOR]

    def alarms(self, monitor: str | None = None) -> list[Episode]:
        """Returns the alarms of one monitor, or of all."""
        return [each for each in self.episodes if each.state == "alarm" and monitor in (None, each.monitor)]

    def why_not_clear(self) -> str:
        """Returns the first reason why the drive is not all clear; empty if all of it was judged, and was clear."""
        if self.episodes:
            first = self.episodes[0]
            return f"{first.monitor} {first.state} at {first.start_s:.2f} s"
        if self.notes:
            return self.notes[0]
        return f"{self.skipped} frames were not judged" if self.skipped else ""

    def totals(self) -> str:
        """Sums the drive up in one line."""
        scene = self.alarms(SCENE_MONITOR)
        share = sum(each.assessments for each in scene) / max(1, self.frames)
        parts = [f"Frames: {self.frames}. Scene alarms: {len(scene)}, over {share:.1%} of them."]
        for monitor in self.verdicts:
            if monitor != SCENE_MONITOR:
                parts.append(describe_count(monitor, len(self.alarms(monitor))))
        if self.without_speed:
            parts.append(f"A frozen camera was not checked for in {self.without_speed} frames, which have no speed.")
        return " ".join(parts)


class ReportBuilder:
    """Builds a drive's report from its verdicts. With `illustrated` it also keeps images and curves."""

    def __init__(self, name: str, bundle: Bundle, illustrated: bool) -> None:
        self.report, self.illustrated = DriveReport(name), illustrated
        sheet = bundle.files.get(NOMINAL_SHEET) if illustrated else None
        self.nominal = NominalSheet(sheet, bundle.manifest.camera) if sheet else None
        self.episodes = EpisodeTracker()
        self.started: dict[tuple[str, Stream, str], bool] = {}
        """For each monitor, stream and run, whether its latest verdict was past `starting`."""
        self.stride, self.plotted, self.shift = 1, 0, ""

    def unfinished_starts(self) -> list[str]:
        """Returns a note for each monitor that a run ended too soon for."""
        monitors = dict.fromkeys(monitor for (monitor, _, _), started in self.started.items() if not started)
        return [f"a run ended while the {monitor.removesuffix('s')} monitor was still starting" for monitor in monitors]

    def note(self, sample: Sample, verdict: MonitorVerdict) -> None:
        """Takes the next verdict, with the frame that it is about."""
        report = self.report
        report.verdicts[verdict.monitor] += 1
        self.started[verdict.monitor, verdict.stream, verdict.run_id] = verdict.state != "starting"
        if isinstance(verdict, Verdict):
            report.skipped += verdict.skipped
            if FROZEN in verdict.unchecked:
                report.without_speed += 1
            if self.illustrated:
                self._plot(verdict, "+".join(sample.shift or []))
        if episode := self.episodes.update(verdict):
            if episode.assessments == 1:
                report.episodes.append(episode)
            if self.illustrated and verdict.alarm and len(report.episodes) <= ILLUSTRATED_EPISODES:
                self._illustrate(episode, sample, verdict)

    def _illustrate(self, episode: Episode, sample: Sample, verdict: MonitorVerdict) -> None:
        """Keeps images of an alarm, from when it began and from a second later."""
        images = self.report.images.setdefault(episode, {})
        caption = "a second later" if verdict.time - episode.start_s >= INTO_ALARM_S else "when it began"
        if caption in images:
            return
        image = decode(sample.frame.jpeg)
        if self.nominal and not images and isinstance(verdict, Verdict):
            images["nearest nominal frame"] = encode(self.nominal.nearest(image), 85)
        width, height = size_of(image)
        image = resize(outline_suspects(image, verdict), (IMAGE_WIDTH, IMAGE_WIDTH * height // width or 1))
        images[caption] = encode(image, 85)
        if isinstance(verdict, Verdict) and verdict.grid:
            images.pop(GRID_CAPTION, None)
            images[GRID_CAPTION] = encode(shade_unfamiliar(image, verdict.grid), 85)

    def _plot(self, verdict: Verdict, shift: str) -> None:
        """Adds a verdict to the curves. A point holds the highest of `stride` frames, so no alarm is thinned away."""
        report = self.report
        if shift:
            start = verdict.time
            if shift == self.shift:
                start, _, _ = report.shifts.pop()
            report.shifts.append((start, verdict.time, shift))
        self.shift = shift
        if verdict.detector is None:
            return
        new_point = self.plotted % self.stride == 0
        self.plotted += 1
        if new_point:
            report.times.append(verdict.time)
        for name, evidence in {OOD_DETECTOR: verdict.detector, **verdict.factors}.items():
            curve = report.curves.setdefault(name, Curve(evidence.threshold))
            for values, value in ((curve.log_martingale, evidence.log_martingale), (curve.cusum, evidence.cusum)):
                values.append(value if new_point else max(values.pop(), value))
        if self.plotted == PLOT_POINTS * self.stride:
            self.stride, report.times = 2 * self.stride, report.times[::2]
            for curve in report.curves.values():
                for values in (curve.log_martingale, curve.cusum):
                    values[:] = array("f", map(max, values[::2], values[1::2]))
