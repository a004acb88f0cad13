"""Counting lane departures."""

from collections.abc import Sequence

from pydantic import BaseModel, PrivateAttr

from drivewatch.messages import Truth


class LaneKeeping(BaseModel):
    """How well a car kept its lane. A departure is any part of it crossing a lane line."""

    minutes: float = 0.0
    kilometres: float = 0.0
    departures: int = 0
    largest_offset_m: float = 0.0
    _in_lane: bool = PrivateAttr(True)

    def note(self, truth: Truth, fps: float) -> bool:
        """Takes the truth of the next frame, and says whether a departure begins with it."""
        departs = self._in_lane and not truth.in_lane
        self._in_lane = truth.in_lane
        self.minutes, self.kilometres = (truth.frame + 1) / fps / 60, truth.distance_m / 1000
        if departs:
            self.departures += 1
        self.largest_offset_m = max(self.largest_offset_m, abs(truth.lane_offset_m))
        return departs

    @classmethod
    def total(cls, drives: Sequence["LaneKeeping"]) -> "LaneKeeping":
        """Adds up several drives."""
        return cls(
            minutes=sum(drive.minutes for drive in drives),
            kilometres=sum(drive.kilometres for drive in drives),
            departures=sum(drive.departures for drive in drives),
            largest_offset_m=max(drive.largest_offset_m for drive in drives),
        )
