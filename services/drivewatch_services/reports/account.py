"""The account of one drive, gathered as its verdicts go by. It keeps no frames, beyond a few small ones per alarm."""

from __future__ import annotations

from array import array
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from drivewatch.bundle import NOMINAL_SHEET, Bundle
from drivewatch.images import decode, encode, resize, size_of
from drivewatch.manifest import DETECTOR, FROZEN
from drivewatch.messages import Frame, ObjectVerdict, State, Verdict
from drivewatch.nominal_sheet import NominalSheet
from drivewatch_services.reports.causes import causes, outlined, shaded

Checker = Literal["scene", "objects"]
ILLUSTRATED_ALARMS = 100
PICTURE_WIDTH = 320
PLOT_POINTS = 2000
INTO_ALARM_S = 1.0
WHERE = "where it is unfamiliar"


@dataclass
class Incident:
    """An alarm, or a stretch that could not be judged."""

    checker: Checker
    state: State
    first_frame: int
    start_s: float
    last_frame: int = 0
    end_s: float = 0.0
    verdicts: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    pictures: dict[str, bytes] = field(default_factory=dict)

    @property
    def reasons(self) -> str:
        return ", ".join(f"{name} ({count / self.verdicts:.0%})" for name, count in self.counts.most_common())

    def __str__(self) -> str:
        span = f"{self.start_s:8.2f} to {self.end_s:8.2f} s, frames {self.first_frame} to {self.last_frame}"
        return f"{span}: {self.checker} {self.state}: {self.reasons}"


@dataclass
class Curve:
    threshold: float
    log_martingale: array[float] = field(default_factory=lambda: array("f"))
    cusum: array[float] = field(default_factory=lambda: array("f"))


@dataclass
class Account:
    name: str
    incidents: list[Incident] = field(default_factory=list)
    frames: int = 0
    without_speed: int = 0
    """Frames for which `frozen` could not be checked."""
    looks: int = 0
    skipped: int = 0
    """Frames that a live monitor left out, or that the drive lacks."""
    times: array[float] = field(default_factory=lambda: array("d"))
    curves: dict[str, Curve] = field(default_factory=dict)
    shifts: list[tuple[float, float, str]] = field(default_factory=list)
    """The labelled ones: start, end and name."""
    notes: list[str] = field(default_factory=list)

    def alarms(self, checker: Checker | None = None) -> list[Incident]:
        return [each for each in self.incidents if each.state == "alarm" and checker in (None, each.checker)]

    def doubt(self) -> str:
        """The first reason why the drive is not all clear; empty if all of it was judged, and was clear."""
        if self.incidents:
            first = self.incidents[0]
            return f"{first.checker} {first.state} at {first.start_s:.2f} s"
        if self.notes:
            return self.notes[0]
        return f"{self.skipped} frames were not judged" if self.skipped else ""

    def totals(self) -> str:
        share = sum(each.verdicts for each in self.alarms("scene")) / max(1, self.frames)
        objects = f" Object alarms: {len(self.alarms('objects'))}." * bool(self.looks)
        text = f"Frames: {self.frames}. Scene alarms: {len(self.alarms('scene'))}, over {share:.1%} of them.{objects}"
        if self.without_speed:
            text += f" A frozen camera was not checked for in {self.without_speed} frames, which have no speed."
        return text


class Accountant:
    def __init__(self, name: str, bundle: Bundle, illustrated: bool) -> None:
        self.account, self.illustrated = Account(name), illustrated
        sheet = bundle.files.get(NOMINAL_SHEET) if illustrated else None
        self.nominal = NominalSheet(sheet, bundle.manifest.camera) if sheet else None
        self.open: dict[Checker, Incident] = {}
        self.started: dict[tuple[Checker, str], bool] = {}
        """For each checker and run, whether its latest verdict was past `starting`."""
        self.stride, self.plotted, self.shift = 1, 0, ""

    def unfinished_starts(self) -> list[str]:
        names = {"scene": "scene monitor", "objects": "object checker"}
        checkers = dict.fromkeys(names[checker] for (checker, _), started in self.started.items() if not started)
        return [f"a run ended while the {checker} was still starting" for checker in checkers]

    def note(self, frame: Frame, verdict: Verdict | ObjectVerdict, shift: list[str] | None = None) -> None:
        checker: Checker = "scene" if isinstance(verdict, Verdict) else "objects"
        self.started[checker, verdict.run_id] = verdict.state != "starting"
        if isinstance(verdict, Verdict):
            self.account.frames += 1
            self.account.skipped += verdict.skipped
            self.account.without_speed += FROZEN in verdict.unchecked
            if self.illustrated:
                self._plot(verdict, "+".join(shift or []))
        else:
            self.account.looks += 1
        incident = self.open.pop(checker, None)
        if verdict.state not in ("alarm", "unavailable"):
            return
        if incident is None or incident.state != verdict.state:
            incident = Incident(checker, verdict.state, verdict.frame, verdict.time)
            self.account.incidents.append(incident)
        self.open[checker] = incident
        incident.last_frame, incident.end_s, incident.verdicts = verdict.frame, verdict.time, incident.verdicts + 1
        incident.counts.update([verdict.problem] if verdict.problem else causes(verdict))
        if self.illustrated and verdict.alarm and len(self.account.incidents) <= ILLUSTRATED_ALARMS:
            self._illustrate(incident, frame, verdict)

    def _illustrate(self, incident: Incident, frame: Frame, verdict: Verdict | ObjectVerdict) -> None:
        moment = "a second later" if verdict.time - incident.start_s >= INTO_ALARM_S else "when it began"
        if moment not in incident.pictures:
            picture = decode(frame.jpeg)
            if self.nominal and not incident.pictures and isinstance(verdict, Verdict):
                incident.pictures["nearest nominal frame"] = encode(self.nominal.nearest(picture), 85)
            width, height = size_of(picture)
            if isinstance(verdict, ObjectVerdict):
                picture = outlined(picture, verdict.boxes, verdict.misses)
            picture = resize(picture, (PICTURE_WIDTH, PICTURE_WIDTH * height // width or 1))
            incident.pictures[moment] = encode(picture, 85)
            if isinstance(verdict, Verdict) and verdict.grid:
                incident.pictures.pop(WHERE, None)
                incident.pictures[WHERE] = encode(shaded(picture, verdict.grid), 85)

    def _plot(self, verdict: Verdict, shift: str) -> None:
        """A point stands for `stride` frames and holds their highest values, so that no alarm is thinned away."""
        account = self.account
        if shift:
            start = account.shifts.pop()[0] if shift == self.shift else verdict.time
            account.shifts.append((start, verdict.time, shift))
        self.shift = shift
        if verdict.detector is None:
            return
        fresh, self.plotted = self.plotted % self.stride == 0, self.plotted + 1
        if fresh:
            account.times.append(verdict.time)
        for name, evidence in {DETECTOR: verdict.detector, **verdict.factors}.items():
            curve = account.curves.setdefault(name, Curve(evidence.threshold))
            for values, value in ((curve.log_martingale, evidence.log_martingale), (curve.cusum, evidence.cusum)):
                values.append(value if fresh else max(values.pop(), value))
        if self.plotted == PLOT_POINTS * self.stride:
            self.stride, account.times = 2 * self.stride, account.times[::2]
            for curve in account.curves.values():
                for values in (curve.log_martingale, curve.cusum):
                    values[:] = array("f", map(max, values[::2], values[1::2]))
