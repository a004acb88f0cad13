"""The report on one drive. It keeps no frames, beyond a few small images for each alarm."""

import shlex
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from drivewatch.drives.gaps import Clock
from drivewatch.episodes import Episode, describe_count
from drivewatch.manifest import FROZEN
from drivewatch.messages import Stream
from drivewatch.topics import SCENE_MONITOR
from drivewatch_evaluation.reports.evidence import Trace

DRAWN_GAPS = 200
Pictures = dict[str, bytes]
"""JPEG files by their captions."""


def describe_reasons(episode: Episode) -> str:
    """Lists an episode's reasons, each with the share of the episode in which it was given."""
    return ", ".join(f"{name} ({count / episode.assessments:.0%})" for name, count in episode.reasons.most_common())


def describe_episode(episode: Episode) -> str:
    """Returns one line about an episode. Its stream is named unless it is the default one."""
    span = f"{episode.start_s:8.2f} to {episode.end_s:8.2f} s, frames {episode.first_frame} to {episode.last_frame}"
    stream = "" if episode.stream == Stream() else f"{episode.stream.vehicle}/{episode.stream.camera} "
    return f"{span}: {stream}{episode.monitor} {episode.state}: {describe_reasons(episode)}"


@dataclass
class LabelledShift:
    """A stretch of a drive that is labelled as a shift."""

    name: str
    start_s: float
    end_s: float
    pictures: Pictures = field(default_factory=dict)


@dataclass
class Run:
    """One life of the bridge within a drive. Each has a clock of its own, so each is drawn by itself."""

    run_id: str
    start_s: float
    end_s: float
    traces: dict[str, Trace] = field(default_factory=lambda: defaultdict(Trace))
    """By monitor."""
    clock: Clock = field(default_factory=Clock)
    shifts: list[LabelledShift] = field(default_factory=list)

    @property
    def gaps(self) -> list[tuple[float, float]]:
        """The start and the end of its first stretches without frames."""
        first = self.clock.gaps[:DRAWN_GAPS]
        return [(self.start_s + after_s, self.start_s + after_s + gap_s) for after_s, gap_s in first]


class Calibration(NamedTuple):
    """What `drivewatch calibrate` has to be told to read a drive as it was read here."""

    bundle: str
    drive: str
    options: tuple[str, ...]


@dataclass
class DriveReport:
    """What the monitors found in one drive."""

    name: str
    stream: Stream | None = None
    """The stream that it is about, if the drive has several."""
    bundle: str = ""
    """The folder of the bundle that judged it."""
    calibration: Calibration | None = None
    episodes: list[Episode] = field(default_factory=list)
    images: dict[Episode, Pictures] = field(default_factory=dict)
    places: dict[Episode, str] = field(default_factory=dict)
    """For a scene alarm, the part of the picture that is unfamiliar, if it is just one part."""
    unchanged_m: dict[Episode, float] = field(default_factory=dict)
    """For a frozen camera, how far the car drove on the same picture."""
    verdicts: Counter[str] = field(default_factory=Counter)
    """The number of verdicts that each monitor gave."""
    without_speed: int = 0
    """Frames for which `frozen` could not be checked."""
    skipped: int = 0
    """Frames that a live monitor left out, or that the drive lacks."""
    alarmed_frames: int = 0
    runs: list[Run] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """What was chosen or assumed in reading it. Unlike a note, a remark does not keep it from being clear."""
    clips: int = 0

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

    def calibrate_command(self, episode: Episode) -> str:
        """Returns the command that marks an alarm as fine; empty if `calibrate` cannot accept it."""
        acceptable = episode.monitor == SCENE_MONITOR and episode.state == "alarm" and FROZEN not in episode.reasons
        # A stretch is named by its times, so no other run may have the same ones.
        ambiguous = sum(run.start_s <= episode.end_s and episode.start_s <= run.end_s for run in self.runs) > 1
        if not (self.calibration and acceptable) or ambiguous or episode.start_s < 0:
            return ""
        bundle, drive, options = self.calibration
        stretch = f"{drive}@{episode.start_s:.2f}-{episode.end_s:.2f}"
        out = f"{bundle.rpartition('/')[2]}-calibrated"
        return shlex.join(["drivewatch", "calibrate", bundle, f"--nominal={stretch}", *options, f"--out={out}"])

    def totals(self) -> str:
        """Sums the drive up in one line."""
        scene = self.alarms(SCENE_MONITOR)
        share = self.alarmed_frames / max(1, self.frames)
        parts = [f"Frames: {self.frames}. Scene alarms: {len(scene)}, over {share:.1%} of them."]
        for monitor in self.verdicts:
            if monitor != SCENE_MONITOR:
                parts.append(describe_count(monitor, len(self.alarms(monitor))))
        if self.without_speed:
            parts.append(f"A frozen camera was not checked for in {self.without_speed} frames, which have no speed.")
        return " ".join(parts)
