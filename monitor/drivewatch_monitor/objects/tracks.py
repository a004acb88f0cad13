"""Following boxes from one detector pass to the next, by overlap."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from drivewatch.arrays import Array
from drivewatch.messages import Box
from drivewatch_monitor.objects.boxes import as_array, iou

SAME_IOU = 0.15
KEPT_SIGHTINGS = 12
B = TypeVar("B", bound=Box)


class Sighting(NamedTuple):
    time: float
    edges: Array
    support: float


@dataclass(eq=False)
class Track(Generic[B]):
    """One box followed over time. `born` and `seen` are the times of its first and latest match."""

    box: B
    edges: Array
    first_edges: Array
    born: float
    seen: float
    velocity: Array = field(default_factory=lambda: np.zeros(2))
    """The velocity of its centre, in pixels a second."""
    trusted_s: float = 0.0
    """For how much of its life the checker had no doubt of it."""
    sightings: deque[Sighting] = field(default_factory=lambda: deque(maxlen=KEPT_SIGHTINGS))

    @property
    def growth_per_s(self) -> float:
        """Returns the share by which its height grows in a second."""
        if len(self.sightings) < 4:
            return 0.0
        times, heights = np.transpose([(each.time, max(1.0, each.edges[3] - each.edges[1])) for each in self.sightings])
        return float(np.polyfit(times - self.seen, np.log(heights), 1)[0])

    @property
    def lived_s(self) -> float:
        return self.seen - self.born

    def expected(self, time: float) -> Array:
        """Returns the box's edges at this time, assuming constant velocity."""
        return np.asarray(self.edges + np.tile(self.velocity, 2) * (time - self.seen))

    def move(self, box: B, edges: Array, time: float, support: float) -> None:
        """Moves the track to a newly matched box, and updates its velocity."""
        if time > self.seen:
            velocity = (edges - self.edges).reshape(2, 2).mean(0) / (time - self.seen)
            self.velocity = (self.velocity + velocity) / 2
        self.sightings.append(Sighting(time, edges, support))
        self.box, self.edges, self.seen = box, edges, time


class Tracker(Generic[B]):
    """Matches boxes to tracks greedily by IoU, and forgets tracks that go unseen for `memory_s`."""

    def __init__(self, memory_s: float) -> None:
        self.memory_s = memory_s
        self.tracks: list[Track[B]] = []

    @property
    def longest_life_s(self) -> float:
        return max((track.lived_s for track in self.tracks), default=0.0)

    def seen_at(self, time: float) -> list[Track[B]]:
        """Returns the tracks whose latest box is of this time."""
        return [track for track in self.tracks if track.seen == time]

    def update(self, boxes: list[B], time: float, supports: Sequence[float] = ()) -> None:
        supports = supports or [1.0] * len(boxes)
        self.tracks = [track for track in self.tracks if 0 <= time - track.seen <= self.memory_s]
        edges = as_array(boxes)
        overlaps = iou(edges, np.reshape([track.expected(time) for track in self.tracks], (-1, 4)))
        unmatched = set(range(len(boxes)))
        while overlaps.max(initial=0) > SAME_IOU:
            index, which = divmod(int(overlaps.argmax()), overlaps.shape[1])
            self.tracks[which].move(boxes[index], edges[index], time, supports[index])
            overlaps[index], overlaps[:, which] = 0, 0
            unmatched.remove(index)
        for index in sorted(unmatched):
            self.tracks.append(Track(boxes[index], edges[index], edges[index], time, time))
            self.tracks[-1].move(boxes[index], edges[index], time, supports[index])
