"""From the encoder's scores to an alarm and its reasons, frame after frame."""

from collections import deque
from collections.abc import Collection, Sequence

import numpy as np

from drivewatch.arrays import Array
from drivewatch.manifest import IMAGE_JUMP, OOD_DETECTOR, SCENE, UNKNOWN, Scene
from drivewatch.messages import Evidence, StandingAlarm
from drivewatch_monitor.stats.sequential import LONGEST_FRAME_S, TICK_S, ChannelTests
from drivewatch_monitor.stats.surprise import SurpriseScale, combined_surprise, p_value_of

SHARE_OF_STRONGEST, FORMAT_1_SHARE_OF_STRONGEST = 0.33, 0.4
STRENGTH_PER_DISTANCE, AMPLE_STRENGTH = 0.2, 0.45
"""The further the scene is from nominal, the stronger a factor must be to explain it, up to this much."""
NAMING_FRAMES = 4
UNDECIDED_START_S, LONGEST_START_S = 1.0, 3.0
"""How long the monitor stays `starting` while its first frames look unfamiliar, and while a CUSUM is above zero."""


class AlarmLogic:
    """Runs each channel's tests on the encoder's scores, and names the factors behind an alarm."""

    def __init__(self, scene: Scene, tables: Sequence[Array]) -> None:
        """Sets up the tests of a calibrated scene.

        `tables` has each unit's sorted calibration scores.
        """
        self.scene = scene
        self.scales = [SurpriseScale(table, unit.tail_scale) for unit, table in zip(scene.units, tables, strict=True)]
        self.name_of = {key: channel.part_of or key for key, channel in scene.channels.items()}
        self.units_of = {key: [n for n, unit in enumerate(scene.units) if unit.channel == key] for key in self.name_of}
        self.reset()

    def reset(self) -> None:
        """Forgets all evidence."""
        self.tests = {key: ChannelTests(channel, self.scene.window) for key, channel in self.scene.channels.items()}
        self.groups: dict[str, list[ChannelTests]] = {}
        """The channels of the OOD detector, and of each factor."""
        for key, tests in self.tests.items():
            self.groups.setdefault(self.name_of[key], []).append(tests)
        self.shifted: deque[Sequence[float]] = deque(maxlen=NAMING_FRAMES)
        """The scores of the latest frames that were evidence of the shift."""
        self.time: float | None = None
        self.clock_s, self.frames = 0.0, 0
        self.warmed_up = False
        """It has seen enough frames for the lack of an alarm to mean something."""
        self.scores: Sequence[float] = ()
        self.fired: list[str] = []
        self.reasons: list[str] = []
        """Empty unless there is an alarm."""

    def resume(self, alarm: StandingAlarm) -> None:
        """Resumes an alarm that was standing when the monitor restarted."""
        for key in self.tests.keys() & set(alarm.fired):
            self.tests[key].resume_alarm()
            self.reasons = [reason for reason in alarm.reasons if reason in self.groups] or [UNKNOWN]

    def fired_channels(self) -> list[str]:
        """Returns the channels that hold the alarm, with `image jump` if any one's shift came all at once."""
        fired = [key for key, tests in self.tests.items() if tests.fired]
        return [*fired, IMAGE_JUMP] if any(self.tests[key].jumped for key in fired) else fired

    def update(self, scores: Sequence[float], time: float) -> None:
        """Takes one frame's scores. A clock that stands still or runs backwards counts as one tick."""
        elapsed_s = time - self.time if self.time is not None and time > self.time else TICK_S
        elapsed_s = min(elapsed_s, LONGEST_FRAME_S)  # a gap in the footage is no evidence
        ticks = max(0.01, round(elapsed_s / TICK_S, 3))
        self.time, self.clock_s, self.frames = time, self.clock_s + elapsed_s, self.frames + 1
        surprises = [scale(score) for scale, score in zip(self.scales, scores, strict=True)]
        for key, tests in self.tests.items():
            tests.update(combined_surprise([surprises[unit] for unit in self.units_of[key]]), ticks, self.clock_s)
        if any(name != OOD_DETECTOR and not any(tests.fired for tests in self.groups[name]) for name in self.fired):
            # A named shift is over. The evidence it left in other channels must not go on holding the alarm.
            for tests in self.tests.values():
                tests.let_go()
        self.fired = [name for name, group in self.groups.items() if any(tests.fired for tests in group)]
        self.scores = scores
        if self.fired:
            self.warmed_up = True
        elif not self.warmed_up and self.frames >= max(NAMING_FRAMES, self.scene.window):
            if any(tests.progress > 0 for tests in self.tests.values()):
                self.warmed_up = self.clock_s >= LONGEST_START_S
            else:
                undecided = any(tests.undecided for tests in self.tests.values())
                self.warmed_up = not undecided or self.clock_s >= UNDECIDED_START_S

    def explain(self, unconfirmed: Collection[str] = ()) -> list[str]:
        """Returns the reasons for the latest frame.

        A factor in `unconfirmed` raises the alarm, but is not given as a reason.
        """
        if not self.fired:
            self.shifted.clear()
            self.reasons = []
        elif not self.reasons or any(tests.fired and tests.rising for tests in self.tests.values()):
            # An alarm that is only draining keeps its reasons: the nominal frames of its last moments explain nothing.
            self.shifted.append(self.scores)
            named = self._explaining_factors()
            self.reasons = [name for name in named if name not in unconfirmed] or [UNKNOWN]
        return self.reasons

    def _explaining_factors(self) -> list[str]:
        """Returns the factors that account for the shift.

        These may be fewer than have fired, since a strong shift of one kind also raises the units of the others.
        """
        strengths: dict[str, float] = {}
        raised, needed, pretrained = set(self.fired), 0.0, self.scene.pretrained
        for unit, scale, value in zip(self.scene.units, self.scales, np.mean(self.shifted, 0).tolist(), strict=True):
            name = self.name_of[unit.channel]
            if unit.is_strength:
                strengths[name] = max(strengths.get(name, 0.0), min(1.0, value))
            elif unit.name == SCENE:
                needed = min(AMPLE_STRENGTH, STRENGTH_PER_DISTANCE * value)
            # The alarm is on already, so a second factor need not wait for a test of its own to fire.
            if pretrained and scale(value) > self.tests[unit.channel].level:
                raised.add(name)
        factors = [name for name in self.groups if name in raised and name != OOD_DETECTOR]
        if needed and all(strengths[name] < needed for name in factors):
            return []
        share = SHARE_OF_STRONGEST if pretrained else FORMAT_1_SHARE_OF_STRONGEST
        least = share * max(strengths.values(), default=0.0)
        return [name for name in factors if strengths.get(name, least) >= least]

    def evidence(self) -> dict[str, Evidence]:
        """Returns the evidence of the OOD detector and of each factor.

        The CUSUM is that of the test nearest to firing, on the scale of the group's first test.
        """
        found = {}
        for name, group in self.groups.items():
            surprise = combined_surprise([tests.surprise for tests in group])
            threshold = group[0].sudden.constants.threshold
            found[name] = Evidence(
                p_value=p_value_of(surprise),
                log_martingale=max(tests.sudden.log_martingale for tests in group),
                cusum=threshold * max(tests.progress for tests in group),
                threshold=threshold,
            )
        return found
