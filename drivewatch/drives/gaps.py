"""Finding gaps in a drive's clock or numbering."""

import statistics
from collections import deque
from itertools import pairwise

GAP_STEPS = 2.5
"""A step is a gap if it is this many times as long as the usual one."""
RECENT_STEPS = 31
ALWAYS_A_GAP_S = 1.0
"""A shorter step is no gap if the step beside it is about as long: the frame rate has changed."""


def is_gap(step: float, usual_step: float) -> bool:
    return step > GAP_STEPS * usual_step


class Clock:
    """Turns a drive's timestamps into times that rise from 0, and notes where they jump."""

    def __init__(self, fps: float | None = None) -> None:
        """Takes the frame rate if the drive states one. Otherwise its first step stands for the usual one."""
        self.steps_s = deque([1 / fps] if fps else [], maxlen=RECENT_STEPS)
        self.start: float | None = None
        """The timestamp that stands for time 0."""
        self.time = 0.0
        self.gaps: list[tuple[float, float]] = []
        self.restarts: list[float] = []

    def tick(self, timestamp: float) -> float:
        """Returns the time of the next frame, given its timestamp.

        If the timestamps jump backwards, the time goes on from where it was. A gap is kept.
        """
        if self.start is None:
            self.start = timestamp
            return 0.0
        step_s = timestamp - self.start - self.time
        if not self.steps_s:
            self.steps_s.append(min(ALWAYS_A_GAP_S, abs(step_s) or ALWAYS_A_GAP_S))
        usual_s = statistics.median_low(self.steps_s)
        if step_s < 0:
            self.start += step_s - usual_s
            if is_gap(-step_s, usual_s):  # a smaller step is a muxer's jitter
                self.restarts.append(self.time)
        elif step_s > 0:
            if (
                self.gaps
                and self.gaps[-1][1] == self.steps_s[-1] < ALWAYS_A_GAP_S
                and not is_gap(self.steps_s[-1], step_s)
            ):
                self.gaps.pop()
            after_short_step = is_gap(step_s, self.steps_s[-1])
            self.steps_s.append(step_s)
            if is_gap(step_s, usual_s) and (after_short_step or step_s >= ALWAYS_A_GAP_S):
                self.gaps.append((self.time, step_s))
        self.time = timestamp - self.start
        return self.time

    def notes(self) -> list[str]:
        """Returns notes for the user on the gaps and restarts so far."""
        notes = []
        if self.gaps:
            time, length_s = self.gaps[0]
            notes.append(f"gap: there is no frame for {length_s:.2f} s after {time:.2f} s{_and_more(len(self.gaps))}")
        if self.restarts:
            more = _and_more(len(self.restarts))
            notes.append(f"its clock restarts after {self.restarts[0]:.2f} s{more}; the frames go on from there")
        return notes


def numbering_notes(numbers: list[float]) -> list[str]:
    """Returns a note on the gaps in the rising numbers of a folder's file names, if there are any."""
    steps = [later - earlier for earlier, later in pairwise(numbers)]
    usual = statistics.median_low(steps) if steps else 0
    gaps = [index for index, step in enumerate(steps) if usual > 0 and is_gap(step, usual)]
    if not gaps:
        return []
    return [f"gap: its images' numbers skip from {numbers[gaps[0]]} to {numbers[gaps[0] + 1]}{_and_more(len(gaps))}"]


def session_times(stamps: list[float | None], fps: float) -> list[float]:
    """Returns times from 0 for a log's timestamps. A pause between two recording sessions counts as one frame."""
    times = [0.0]
    for earlier, later in pairwise(stamps):
        step = 0.0 if earlier is None or later is None else later - earlier
        times.append(round(times[-1] + (step if 0 < step < 1 else 1 / fps), 6))
    return times


def assumed_rate(fps: float) -> str:
    """Returns the remark on a drive that has no clock of its own."""
    return f"it has no clock, so its frames are taken to be {fps:g} a second; --fps sets that"


def _and_more(count: int) -> str:
    if count > 2:
        return f", and in {count - 1} more places"
    return ", and once more" if count == 2 else ""
