"""The scene monitor: a verdict for each frame of one camera."""

import copy

import numpy as np

from drivewatch.bundle import Bundle
from drivewatch.images import Image
from drivewatch.manifest import FROZEN, OOD_DETECTOR, UNKNOWN, Device
from drivewatch.messages import Frame, State, Verdict
from drivewatch.monitoring import StreamMonitor
from drivewatch.topics import SCENE_MONITOR
from drivewatch_monitor.scene.alarm import AlarmLogic
from drivewatch_monitor.scene.encoder import open_encoder
from drivewatch_monitor.scene.frozen import FrozenCamera
from drivewatch_monitor.scene.held_out import read_calibration
from drivewatch_monitor.scene.motion import thumbnail
from drivewatch_monitor.scene.occlusion import OCCLUSION, OcclusionCheck

HAZY = ("fog", "blur", "noise", "illumination", OCCLUSION)
SUSPECTED, REFUTED_DISCOUNT, MOST_EXCUSED = 0.12, 0.2, 0.2
"""Scores of the occlusion unit."""


class SceneMonitor(StreamMonitor):
    """Says whether a camera shows something unfamiliar, and why."""

    name = SCENE_MONITOR
    thread_safe = True

    def __init__(self, bundle: Bundle, device: Device = "cpu") -> None:
        super().__init__()
        calibration = read_calibration(bundle)
        self.encoder, self.accepted = open_encoder(bundle, device), calibration.accepted
        self.read_size = self.encoder.read_size
        self.logic = AlarmLogic(calibration.scene, calibration.tables)
        self.frozen, self.occlusion = FrozenCamera(), OcclusionCheck()
        self.latest_frame = -1

    def begin_run(self, first: Frame) -> None:
        """Forgets all evidence, except for an alarm that was standing when the monitor restarted."""
        self.logic = copy.copy(self.logic)  # a twin shares the calibration, and not the evidence
        self.logic.reset()
        standing = next((alarm for alarm in first.standing_alarms if alarm.monitor == self.name), None)
        if standing:
            self.logic.resume(standing)
        self.frozen, self.occlusion = FrozenCamera(standing.fired if standing else ()), OcclusionCheck()
        self.latest_frame = -1

    def assess(self, frame: Frame) -> Verdict:
        verdict = super().assess(frame)
        assert isinstance(verdict, Verdict)
        return verdict

    def check(self, frame: Frame) -> Verdict:
        verdict = self._judge(frame)
        verdict.skipped = max(0, frame.frame - self.latest_frame - 1) if self.latest_frame >= 0 else 0
        self.latest_frame = frame.frame
        return verdict

    def _judge(self, frame: Frame) -> Verdict:
        try:
            prepared = self.encoder.prepare(frame.jpeg)
        except ValueError as error:
            self.dropped += 1
            return Verdict(**frame.origin(), state="unavailable", problem=str(error))
        encoding, small = self.encoder(prepared), thumbnail(prepared)
        scores = encoding.scores
        if not np.isfinite(scores).all():
            return Verdict(**frame.origin(), state="unavailable", problem="the encoder's scores are not finite")
        unconfirmed = []
        if encoding.grid is not None and encoding.embedding is not None:
            discounts = self.accepted.allowance(encoding.embedding) if self.accepted else np.zeros_like(scores)
            (unit,) = self.logic.units_of[OCCLUSION]
            discounts[unit] = self._check_occlusion(scores[unit], discounts[unit], small, encoding.grid, frame)
            scores = scores - discounts
            unconfirmed = [] if self.occlusion.confirmed else [OCCLUSION]
        self.logic.update(scores.tolist(), frame.time)
        reasons = self.logic.explain(unconfirmed)
        hazy = any(name in self.logic.fired for name in HAZY)
        if frozen := self.frozen.update(prepared, small, frame.time, frame.speed_mps, hazy):
            reasons = [*(reason for reason in reasons if reason != UNKNOWN), FROZEN]
        state: State = "alarm" if reasons else "clear" if self.logic.warmed_up else "starting"
        factors = self.logic.evidence()
        severity = max(evidence.cusum / evidence.threshold for evidence in factors.values())
        return Verdict(
            **frame.origin(),
            state=state,
            severity=max(1.0, severity) if reasons else severity,
            reasons=reasons,
            fired=self.logic.fired_channels() + frozen,
            detector=factors.pop(OOD_DETECTOR),
            factors=factors,
            grid=[] if encoding.grid is None else encoding.grid.astype(float).round(2).tolist(),
            unchanged_m=round(self.frozen.unchanged_m, 2),
            unchecked=[FROZEN] if frame.speed_mps is None else [],
        )

    def _check_occlusion(self, score: float, allowance: float, small: Image, grid: Image, frame: Frame) -> float:
        """Returns what to take off the occlusion unit's score.

        That is more where the image has moved and nothing kept its place. Where something did, an accepted alarm
        excuses little, or a covered lens would pass for the dark place that was accepted.
        """
        if score >= SUSPECTED:
            others = [name for name in self.logic.fired if name not in (OOD_DETECTOR, OCCLUSION)]
            self.occlusion.update(small, grid, frame.time, frame.speed_mps, others)
        elif OCCLUSION not in self.logic.fired:
            self.occlusion.reset()
        if self.occlusion.confirmed is None:
            return allowance
        if self.occlusion.confirmed:
            return min(allowance, MOST_EXCUSED)
        return max(allowance, min(score, REFUTED_DISCOUNT))
