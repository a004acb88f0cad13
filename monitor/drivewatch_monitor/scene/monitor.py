"""The scene monitor as a node: a verdict per frame, and the alarm state on change and each second."""

from collections.abc import Sequence

import numpy as np

from drivewatch.bundle import Bundle
from drivewatch.images import Image
from drivewatch.manifest import DETECTOR, FROZEN, UNKNOWN
from drivewatch.messages import Frame, Message, SceneAlarm, StandingAlarm, State, Verdict
from drivewatch.node import Announcer, Node, SecondSourceCheck
from drivewatch_monitor.scene.alarm import AlarmLogic
from drivewatch_monitor.scene.encoder import open_encoder
from drivewatch_monitor.scene.frozen import FrozenCamera
from drivewatch_monitor.scene.held_out import read_calibration
from drivewatch_monitor.scene.motion import thumbnail
from drivewatch_monitor.scene.occlusion import OCCLUSION, OcclusionCheck

HAZY = ("fog", "blur", "illumination", OCCLUSION)
SUSPECTED, REFUTED_DISCOUNT, MOST_EXCUSED = 0.12, 0.2, 0.2
"""Scores of the occlusion unit."""


class SceneMonitor(Node):
    def __init__(self, bundle: Bundle) -> None:
        calibration = read_calibration(bundle)
        self.encoder, self.accepted = open_encoder(bundle), calibration.accepted
        self.logic = AlarmLogic(calibration.scene, calibration.tables)
        self.occlusion_unit = self.logic.units_of[OCCLUSION][0] if calibration.scene.pretrained else -1
        self.announcer = Announcer(SceneAlarm)
        self.sources = SecondSourceCheck()
        self.restart()

    def restart(self, standing: StandingAlarm | None = None) -> None:
        """Forgets all evidence, but for an alarm that an earlier life of the monitor left standing."""
        self.logic.reset()
        if standing:
            self.logic.resume(standing)
        self.frozen, self.occlusion = FrozenCamera(standing.fired if standing else ()), OcclusionCheck()
        self.latest = Verdict(state="starting")
        self.run_id: str | None = None
        """The run that the evidence is about."""

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        outbox: list[Message] = []
        for frame in inbox:
            if isinstance(frame, Frame):
                outbox.append(self.verdict(frame))
                self.announcer.heard = now
        return outbox + self.announcer.step(self.latest, {"reasons": self.latest.reasons}, self.latest.reasons, now)

    def verdict(self, frame: Frame) -> Verdict:
        self.problem = SecondSourceCheck.PROBLEM if self.sources.conflict(frame) else ""
        if self.problem:
            self.latest = Verdict(**frame.origin(), state="unavailable", problem=self.problem)
            self.run_id = None
            return self.latest
        if frame.run_id != self.run_id:
            self.restart(frame.standing_alarm)
            self.run_id = frame.run_id
        skipped = max(0, frame.frame - self.latest.frame - 1) if self.latest.frame >= 0 else 0
        self.latest = self._judge(frame)
        self.latest.skipped = skipped
        return self.latest

    def _judge(self, frame: Frame) -> Verdict:
        try:
            view = self.encoder.view(frame.jpeg)
        except ValueError as error:
            self.dropped += 1
            return Verdict(**frame.origin(), state="unavailable", problem=str(error))
        encoding, small = self.encoder(view), thumbnail(view)
        scores = encoding.scores
        if not np.isfinite(scores).all():
            return Verdict(**frame.origin(), state="unavailable", problem="the encoder's scores are not finite")
        unconfirmed = []
        if encoding.grid is not None and encoding.embedding is not None:
            lessened = self.accepted.allowance(encoding.embedding) if self.accepted else np.zeros_like(scores)
            unit = self.occlusion_unit
            lessened[unit] = self._check_occlusion(scores[unit], lessened[unit], small, encoding.grid, frame)
            scores = scores - lessened
            unconfirmed = [] if self.occlusion.confirmed else [OCCLUSION]
        self.logic.update(scores.tolist(), frame.time)
        reasons = self.logic.explain(unconfirmed)
        hazy = any(name in self.logic.fired for name in HAZY)
        if frozen := self.frozen.update(view, small, frame.time, frame.speed_mps, hazy):
            reasons = [*(reason for reason in reasons if reason != UNKNOWN), FROZEN]
        state: State = "alarm" if reasons else "clear" if self.logic.warmed_up else "starting"
        factors = self.logic.evidence()
        return Verdict(
            **frame.origin(),
            state=state,
            reasons=reasons,
            fired=self.logic.fired_channels() + frozen,
            detector=factors.pop(DETECTOR),
            factors=factors,
            grid=[] if encoding.grid is None else encoding.grid.astype(float).round(2).tolist(),
            unchecked=[FROZEN] if frame.speed_mps is None else [],
        )

    def _check_occlusion(self, score: float, allowance: float, small: Image, grid: Image, frame: Frame) -> float:
        """Returns what to take off the occlusion unit's score.

        That is more where the picture has moved and nothing kept its place. Where something did, an accepted alarm
        excuses little, or a covered lens would pass for the dark place that was accepted.
        """
        if score >= SUSPECTED:
            others = [name for name in self.logic.fired if name not in (DETECTOR, OCCLUSION)]
            self.occlusion.update(small, grid, frame.time, frame.speed_mps, others)
        elif OCCLUSION not in self.logic.fired:
            self.occlusion.reset()
        if self.occlusion.confirmed is None:
            return allowance
        if self.occlusion.confirmed:
            return min(allowance, MOST_EXCUSED)
        return max(allowance, min(score, REFUTED_DISCOUNT))
