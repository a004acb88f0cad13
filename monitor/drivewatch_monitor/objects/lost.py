"""Objects that the detector has lost in mid-image. Each is suspected until there is a sign that it has left."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from drivewatch.arrays import Array
from drivewatch.images import Size
from drivewatch.messages import Box, CheckedBox, MissedBox
from drivewatch_monitor.objects.boxes import as_array, covered, iou, named_edges
from drivewatch_monitor.objects.tracks import SAME_IOU, Track

EXTRAPOLATED_S = 3.0
"""A lost object keeps its motion across the image for this long. One that is still in view then keeps pace with us."""
LONGEST_S = 30.0
HIDDEN_SHARE = 0.3
TRUSTED_SUPPORT = 0.5
SIMILAR_HEIGHT = 1.5
CAR_HEIGHT_M, FOCAL_SHARE = 1.5, 0.5
"""They give a rough distance, which is that of a car through a lens of 90°."""
STEADY_SHARE_PER_S = 0.08
"""A slower change of a box's height is the detector's jitter."""
NEAREST_M, FARTHEST_SHARE = 2.0, 2.0
"""It has left once it has been passed, or is this many times as far off as it was. The margin is for the reckoning."""


def is_trusted(box: CheckedBox, in_view: Callable[[Box], bool]) -> bool:
    """Says whether a box counts as having found an object. One that is too small to be called false needs support."""
    return not box.no_object and (box.support is None or box.support >= TRUSTED_SUPPORT or in_view(box))


@dataclass
class LostObject:
    """An object's last track, with its distance by dead reckoning."""

    track: Track[CheckedBox]
    first_m: float
    distance_m: float
    speed_mps: float
    """Its own, away from the camera."""
    lost_at: float

    @classmethod
    def of(cls, track: Track[CheckedBox], ego_mps: float, size: Size) -> "LostObject":
        distance_m = FOCAL_SHARE * size[0] * CAR_HEIGHT_M / max(1.0, track.box.bottom - track.box.top)
        growth = track.growth_per_s if abs(track.growth_per_s) > STEADY_SHARE_PER_S else 0.0
        track = replace(track, sightings=track.sightings.copy())  # the tracker may yet match the original to any box
        return cls(track, distance_m, distance_m, ego_mps - growth * distance_m, track.seen)

    def box(self, time: float) -> MissedBox:
        edges = self.track.expected(min(time, self.track.seen + EXTRAPOLATED_S)).reshape(2, 2)
        growth = max(1.0, self.first_m / max(NEAREST_M, self.distance_m))
        scaled: Array = edges.mean(0) + (edges - edges.mean(0)) * growth
        place = named_edges(scaled.ravel())
        return MissedBox(label=self.track.box.label, **place, doubt=self.track.box.confidence, cause="vanished")


class LostObjects:
    """Keeps lost objects, and drops each when it is found again, is hidden, or has left by the ego's motion."""

    def __init__(self) -> None:
        self.objects: list[LostObject] = []
        self.given_up = ""
        """The label of one that was dropped for its age alone. The detector may still be blind to it."""

    def add(self, new: LostObject, time: float) -> None:
        """Keeps a newly lost object, unless it is one that is kept already and that the detector has glimpsed since."""
        places = as_array(lost.box(time) for lost in self.objects)
        if iou(as_array([new.box(time)]), places).max(initial=0) <= SAME_IOU:
            self.objects.append(new)

    def follow(self, proposals: list[MissedBox], time: float, ego_mps: float, size: Size) -> None:
        """Moves each lost object to where the verifier sees it in the picture, and reckons afresh from there."""
        places = as_array(proposals)
        for index, lost in enumerate(self.objects):
            overlaps = iou(as_array([lost.box(time)]), places)[0]
            if overlaps.max(initial=0) > SAME_IOU:
                nearest = int(overlaps.argmax())
                track = lost.track
                box = track.box.model_copy(update=named_edges(places[nearest]))
                track.move(box, places[nearest], time, proposals[nearest].doubt)
                self.objects[index] = replace(LostObject.of(track, ego_mps, size), lost_at=lost.lost_at)

    def update(
        self,
        tracks: list[Track[CheckedBox]],
        time: float,
        seconds: float,
        ego_mps: float,
        in_view: Callable[[Box], bool],
    ) -> list[MissedBox]:
        """Returns the suspected misses. `tracks` are those with a box in this pass, `seconds` after the one before."""
        trusted = [track for track in tracks if is_trusted(track.box, in_view)]
        detected, kept, misses = as_array(track.box for track in trusted), [], []
        for lost in self.objects:
            lost.distance_m += (lost.speed_mps - ego_mps) * seconds
            box = lost.box(time)
            in_range = NEAREST_M < lost.distance_m < FARTHEST_SHARE * lost.first_m
            if not in_range or not in_view(box) or covered(as_array([box]), detected)[0] > HIDDEN_SHARE:
                continue
            if any(_may_be(box, track) for track in trusted if track.born > lost.lost_at and lost.track.seen < time):
                continue
            if time - lost.track.seen > LONGEST_S:
                self.given_up = box.label
                continue
            kept.append(lost)
            # Any other box on it may be a glimpse of it, which only pauses the suspicion.
            if iou(as_array([box]), as_array(track.box for track in tracks)).max(initial=0) <= SAME_IOU:
                misses.append(box)
        self.objects = kept
        return misses


def _may_be(lost: Box, newcomer: Track[CheckedBox]) -> bool:
    """Says whether a new, trusted box may be the lost object, which a bend has taken elsewhere in the image."""
    box = newcomer.box
    ratio = max(1.0, box.bottom - box.top) / max(1.0, lost.bottom - lost.top)
    return box.label == lost.label and bool(abs(np.log(ratio)) < np.log(SIMILAR_HEIGHT))
