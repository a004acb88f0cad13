"""Following one camera's boxes from pass to pass, to tell which doubts are worth an alarm."""

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from drivewatch.images import Size
from drivewatch.messages import Box, CheckedBox, MissedBox
from drivewatch.settings import ObjectSettings
from drivewatch_monitor.objects.boxes import as_array, covered, iou
from drivewatch_monitor.objects.image_check import Checked
from drivewatch_monitor.objects.lost import HIDDEN_SHARE, LostObject, LostObjects, is_trusted
from drivewatch_monitor.objects.signals import touches_edge
from drivewatch_monitor.objects.track_score import Question, signs_among, signs_of, track_score
from drivewatch_monitor.objects.tracks import Track, Tracker

ESTABLISHED_S = 0.5
"""How long a box must have been trusted for its vanishing to mean anything. A false box that goes is no miss."""
FOLLOWED_S, PROPOSALS_FOLLOWED_S = 3.0, 1.0
EDGE_SHARE = 0.02
CLOSE_PASSES_S = 0.25
"""Between passes that are further apart, a car that comes nearer can outrun its track, or leave the image unseen."""
STEADY_PASSES, STEADY_IOU, STEADY_GROWTH = 4, 0.35, 0.08
"""A box keeps its place if it overlapped itself this well from pass to pass, and grows by less than this in a gap."""


class Pass(NamedTuple):
    """When a pass of the detector was, and on what."""

    time: float
    interval_s: float
    size: Size
    ego_mps: float


class Doubts(NamedTuple):
    """One pass's suspected misses, and the false and missed boxes that count towards an alarm."""

    misses: list[MissedBox]
    false: list[CheckedBox]
    missed: list[MissedBox]


def matters(box: Box, size: Size, settings: ObjectSettings) -> bool:
    """Returns whether a box is tall enough, and far enough from the image's edge, to raise an alarm.

    A detector is always unsure of what is far away or half out of the image, and that deserves no alarm.
    """
    tall = box.bottom - box.top >= settings.least_height * size[1]
    return tall and not np.any(touches_edge(as_array([box]), size, EDGE_SHARE * size[0]))


class Follower:
    """Tracks the detector's boxes and the verifier's proposals, and keeps the objects that the detector has lost."""

    def __init__(self, settings: ObjectSettings) -> None:
        self.settings, self.lost = settings, LostObjects()
        self.boxes, self.proposals = Tracker[CheckedBox](FOLLOWED_S), Tracker[MissedBox](PROPOSALS_FOLLOWED_S)
        self.pass_times = deque([-math.inf], maxlen=STEADY_PASSES)
        self.worked_at = -math.inf
        """When the detector last held a trusted box."""

    @property
    def passed_at(self) -> float:
        return self.pass_times[-1]

    def follow(self, checked: Checked, now: Pass, scored: bool) -> Doubts:
        """Takes the next pass. Unless its tracks are `scored`, each image's own flags stand."""

        def in_view(box: Box) -> bool:
            return matters(box, now.size, self.settings)

        def is_false(track: Track[CheckedBox]) -> bool:
            return not scored or track_score("real", signs_of(track, *now[:3], self.settings.least_height)) < 0

        def is_missed(track: Track[MissedBox]) -> bool:
            return not scored or self._score_among("missed", track, present, now) > 0

        self.boxes.update(checked.boxes, now.time, [box.support or 0.0 for box in checked.boxes])
        self.proposals.update(checked.proposals, now.time, [each.doubt for each in checked.proposals])
        present, suspected = self.boxes.seen_at(now.time), self.proposals.seen_at(now.time)
        proposed = [track for track in suspected if track.box in checked.misses]
        self._note_trust_and_losses(present, now, scored)
        self.lost.follow([track.box for track in proposed], now.time, now.ego_mps, now.size)
        vanished = self.lost.update(present, now.time, now.interval_s, now.ego_mps, in_view)
        repeats = covered(as_array(track.box for track in proposed), as_array(vanished)) > HIDDEN_SHARE
        proposed = [track for track, repeat in zip(proposed, repeats, strict=True) if not repeat]
        return Doubts(
            vanished + [track.box for track in proposed],
            [track.box for track in present if track.box.no_object and in_view(track.box) and is_false(track)],
            vanished + [track.box for track in proposed if in_view(track.box) and is_missed(track)],
        )

    def was_established(self, track: Track[CheckedBox], now: Pass) -> bool:
        """Says whether the end of a track could mean that an object is lost."""
        if now.interval_s > CLOSE_PASSES_S and not self._keeps_its_place(track, now.interval_s):
            return False
        return track.trusted_s > ESTABLISHED_S and matters(track.box, now.size, self.settings)

    def _keeps_its_place(self, track: Track[CheckedBox], gap_s: float) -> bool:
        """Says whether a track is of one steady object. Slow passes can join a row of passing cars into one track."""
        recent = list(track.sightings)[-STEADY_PASSES:]
        if [each.time for each in recent] != list(self.pass_times):
            return False
        edges = np.array([each.edges for each in recent])
        overlaps = iou(edges[:-1], edges[1:]).diagonal()
        return bool(overlaps.min() >= STEADY_IOU) and track.growth_per_s * gap_s < STEADY_GROWTH

    def _score_among(self, question: Question, track: Track[Any], present: list[Track[CheckedBox]], now: Pass) -> float:
        return track_score(question, signs_among(track, present, *now[:3], self.settings.least_height))

    def _note_trust_and_losses(self, present: list[Track[CheckedBox]], now: Pass, scored: bool) -> None:
        for track in present:
            if is_trusted(track.box, lambda box: matters(box, now.size, self.settings)):
                track.trusted_s += min(now.interval_s, CLOSE_PASSES_S)
                if track.trusted_s > ESTABLISHED_S:
                    self.worked_at, self.lost.given_up = now.time, ""
        for track in self.boxes.seen_at(self.passed_at) if self.passed_at < now.time else ():
            if self.was_established(track, now) and (not scored or self._score_among("lost", track, present, now) > 0):
                self.lost.add(LostObject.of(track, now.ego_mps, now.size), now.time)
        self.pass_times.append(now.time)
