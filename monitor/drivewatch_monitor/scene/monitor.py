"""The scene monitor as a node: a verdict per frame, and the alarm state on change and each second."""

import io
from collections.abc import Sequence

import numpy as np

from drivewatch.bundle import SCENE_CALIBRATION, SCENE_MODEL, Bundle
from drivewatch.images import decode_as
from drivewatch.inference import Network
from drivewatch.manifest import DETECTOR
from drivewatch.messages import Frame, Message, SceneAlarm, State, Verdict
from drivewatch.node import Announcer, Node
from drivewatch_monitor.scene.frozen import FROZEN, FrozenCamera
from drivewatch_monitor.scene.judge import UNKNOWN, Judge
from drivewatch_monitor.scene.view import view


class SceneMonitor(Node):
    def __init__(self, bundle: Bundle) -> None:
        self.camera, self.scene = bundle.manifest.camera, bundle.manifest.scene
        self.encoder = Network(bundle.files[SCENE_MODEL])
        self.calibration = np.load(io.BytesIO(bundle.files[SCENE_CALIBRATION]))["scores"].astype(np.float64)
        self.announcer = Announcer(SceneAlarm)
        self.restart()

    def restart(self) -> None:
        """Forget all evidence."""
        self.judge = Judge(self.scene, self.calibration)
        self.frozen = FrozenCamera()
        self.latest = Verdict(state="starting")

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        outbox: list[Message] = []
        for frame in inbox:
            if isinstance(frame, Frame):
                outbox.append(self.verdict(frame))
                self.announcer.heard = now
        return outbox + self.announcer.step(self.latest, {"reasons": self.latest.reasons}, self.latest.reasons, now)

    def verdict(self, frame: Frame) -> Verdict:
        if frame.run_id != self.latest.run_id:
            self.restart()
        skipped = max(0, frame.frame - self.latest.frame - 1) if self.latest.frame >= 0 else 0
        self.latest = self._judge(frame)
        self.latest.skipped = skipped
        return self.latest

    def _judge(self, frame: Frame) -> Verdict:
        try:
            picture = view(decode_as(frame.jpeg, self.camera), self.scene.view, self.scene.method)
        except ValueError as error:
            self.dropped += 1
            return Verdict(**frame.origin(), state="unavailable", problem=str(error))
        scores = self.encoder(picture)
        if not np.isfinite(scores).all():
            return Verdict(**frame.origin(), state="unavailable", problem="the encoder's scores are not finite")
        factors = self.judge.update(scores.tolist())
        detector = factors.pop(DETECTOR)
        reasons = self.judge.reasons
        if self.frozen.update(picture, frame.time, frame.speed_mps):
            reasons = [*(reason for reason in reasons if reason != UNKNOWN), FROZEN]
        state: State = "alarm" if reasons else "clear" if self.judge.informed else "starting"
        return Verdict(**frame.origin(), state=state, reasons=reasons, detector=detector, factors=factors)
