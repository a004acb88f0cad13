"""Tests that gather one channel's surprises over time: for a sudden shift, for a lasting one, and for flicker."""

from collections import deque
from itertools import pairwise

from drivewatch.manifest import Channel
from drivewatch_monitor.stats.cusum import Cusum
from drivewatch_monitor.stats.martingale import log_mixture_martingale

TICK_S = 0.05
"""Windows are counted in ticks, and a frame weighs as many as it lasted, so that frame rates behave alike."""
LONGEST_FRAME_S = 1.0
FRAME_WEIGHT = 1.4
"""One frame counts as at most this many frames at the alarm level, so a window of 3 needs 3 odd frames."""
SUDDEN_STEPS, SUSTAINED_STEPS = 0.6, 2.0
"""The CUSUM threshold, in ticks of the strongest evidence."""
SUSTAINED_TICKS = 12
MOST_TICKS_PER_FRAME = 4
FAMILIAR_SHARE = 0.6
"""A frame is familiar if its surprise is under this share of the alarm level."""
HOLDING_SHARE = 0.75
"""Once a lasting shift has raised the alarm, this share of the level keeps it on."""
RELEASE_TICKS = 3
FLICKER_FLASHES, FLICKER_GAP_S, LEAST_FLICKER_HOLD_S = 3, 1.1, 0.3


def channel_at(level: float, window: int, steps: float) -> Channel:
    """Returns CUSUM constants under which only a window whose mean surprise is above `level` adds evidence."""
    drift = log_mixture_martingale(window * level, window)
    threshold = steps * (log_mixture_martingale(window * level * FRAME_WEIGHT, window) - drift)
    return Channel(drift=drift, threshold=threshold, cap=2 * threshold, max_surprise=level * FRAME_WEIGHT)


class SequentialTest:
    """A mixture martingale over a window of ticks, and a CUSUM of its logarithm."""

    def __init__(self, constants: Channel, window: int, holds: bool = True) -> None:
        """Starts with no evidence.

        With `holds`, the test stays fired until the CUSUM is back at zero, so that a borderline shift gives one alarm.
        """
        self.constants, self.window, self.holds = constants, window, holds
        self.frames: deque[tuple[float, float]] = deque()
        """The ticks and the capped surprise of each frame in the window."""
        self.cusum = Cusum(constants.drift, constants.cap)
        self.ticks = self.total = self.log_martingale = 0.0
        self.fired = False

    def reset(self) -> None:
        self.frames.clear()
        self.ticks = self.total = self.cusum.value = 0.0
        self.fired = False

    def saturate(self) -> None:
        """Fills the window and the CUSUM with the strongest evidence, as a shift that has lasted would."""
        self.frames = deque([(1.0, self.constants.max_surprise)] * self.window)
        self.ticks, self.total = self.window, self.window * self.constants.max_surprise
        self.cusum.value, self.fired = self.constants.cap, True

    @property
    def progress(self) -> float:
        """The CUSUM as a share of its threshold."""
        return self.cusum.value / self.constants.threshold

    def update(self, surprise: float, ticks: float, window: int | None = None) -> None:
        """Adds a frame that lasted `ticks`.

        `window` replaces the full window's length while fewer frames than that have been seen.
        """
        surprise = min(surprise, self.constants.max_surprise)
        self.frames.append((ticks, surprise))
        self.ticks += ticks
        self.total += ticks * surprise
        while self.ticks - self.frames[0][0] >= self.window:
            old_ticks, old_surprise = self.frames.popleft()
            self.ticks -= old_ticks
            self.total -= old_ticks * old_surprise
        overhang = max(0.0, self.ticks - self.window) * self.frames[0][1]
        self.log_martingale = log_mixture_martingale(max(0.0, self.total - overhang), window or self.window)
        value = self.cusum.update(self.log_martingale, ticks)
        self.fired = value > self.constants.threshold or (self.holds and self.fired and value > 0)


class HoldingTest(SequentialTest):
    """A sequential test that, once it has fired, is kept on by a lower level of surprise."""

    def __init__(self, constants: Channel, window: int, holding_level: float) -> None:
        super().__init__(constants, window)
        self.holding_drift = log_mixture_martingale(window * holding_level, window)

    def update(self, surprise: float, ticks: float, window: int | None = None) -> None:
        self.cusum.drift = self.holding_drift if self.fired else self.constants.drift
        super().update(surprise, min(MOST_TICKS_PER_FRAME, ticks), window)


class SustainedTest(HoldingTest):
    """A sequential test with a longer window and a lower level, for a moderate shift that lasts."""

    def __init__(self, level: float) -> None:
        super().__init__(channel_at(level, SUSTAINED_TICKS, SUSTAINED_STEPS), SUSTAINED_TICKS, HOLDING_SHARE * level)


class FlickerTest:
    """Fires on repeated flashes: frames that leap from familiar to far beyond the alarm level."""

    def __init__(self) -> None:
        self.flashes: deque[float] = deque(maxlen=FLICKER_FLASHES)
        self.until = 0.0
        self.fired = False

    def saturate(self) -> None:
        """Fires as if flashes had come up to the start of its clock."""
        self.flashes.extend([0.0] * FLICKER_FLASHES)
        self.until, self.fired = FLICKER_GAP_S, True

    def update(self, flash: bool, clock_s: float) -> None:
        if flash:
            self.flashes.append(clock_s)
            gap_s = max((later - earlier for earlier, later in pairwise(self.flashes)), default=0.0)
            if len(self.flashes) == FLICKER_FLASHES and gap_s <= FLICKER_GAP_S:
                self.until = clock_s + min(FLICKER_GAP_S, max(LEAST_FLICKER_HOLD_S, 4 * gap_s))
        self.fired = clock_s < self.until


class ChannelTests:
    """The sudden, sustained and flicker tests of one channel.

    Without a sustained level, as in the paper's method, only the sudden test runs.
    """

    def __init__(self, channel: Channel, window: int) -> None:
        level = channel.sustained_level
        self.sudden = SequentialTest(channel, window, holds=level is not None)
        self.sustained = SustainedTest(level) if level else None
        self.flicker = FlickerTest()
        self.level = level or 0.0
        self.frames, self.familiar_ticks, self.surprise = 0, 0.0, 0.0
        self.fired = False
        self.jumped = False
        """The present shift arrived from one frame to the next, or was there from the first."""

    def resume_alarm(self) -> None:
        """Resumes an alarm whose evidence was lost, with the strongest evidence, so that it cannot end early."""
        self.sudden.saturate()
        self.frames, self.fired = self.sudden.window, True
        if self.sustained:
            self.sustained.saturate()
            self.flicker.saturate()

    @property
    def undecided(self) -> bool:
        """Whether any of the latest frames was unfamiliar enough to keep a lasting alarm on."""
        return self.sustained is not None and self.familiar_ticks < min(RELEASE_TICKS, self.sudden.ticks) - 1e-6

    @property
    def rising(self) -> bool:
        """Whether the latest frame is evidence of a shift: a window full of its like would add to the CUSUM."""
        if self.sustained:
            return self.surprise > self.level
        window, constants = self.sudden.window, self.sudden.constants
        return log_mixture_martingale(min(self.surprise, constants.max_surprise) * window, window) > constants.drift

    @property
    def progress(self) -> float:
        """How near the channel is to firing: above 1 once it has fired."""
        if self.sudden.fired or not self.sustained:
            return self.sudden.progress
        return max(self.sudden.progress, self.sustained.progress, 2.0 if self.flicker.fired else 0.0)

    def let_go(self) -> None:
        """Forgets the evidence of a lasting shift, unless the latest frame adds to it."""
        if self.sustained and not self.rising:
            self.sustained.reset()
            self.fired = self.sudden.fired or self.flicker.fired

    def update(self, surprise: float, ticks: float, clock_s: float) -> None:
        """Gives one frame's surprise to each test, and updates `fired`."""
        self.frames += 1
        # At a low frame rate a frame still counts as one tick here, so that one odd frame is never an alarm.
        brief = min(1.0, ticks) if self.sustained else 1.0
        self.sudden.update(surprise, brief, min(self.frames, self.sudden.window))
        self.fired = self.sudden.fired
        if self.sustained:
            highest = self.sudden.constants.max_surprise
            self.flicker.update(surprise >= highest and self.surprise < FAMILIAR_SHARE * highest, clock_s)
            self.familiar_ticks = self.familiar_ticks + brief if surprise < FAMILIAR_SHARE * self.level else 0.0
            self.jumped = self.jumped or (surprise > self.level and self.surprise < FAMILIAR_SHARE * self.level)
            if self.familiar_ticks >= RELEASE_TICKS:
                self.sustained.reset()
                self.jumped = self.jumped and self.fired
            else:
                self.sustained.update(surprise, ticks)
            self.fired = self.fired or self.sustained.fired or self.flicker.fired
        self.surprise = surprise
