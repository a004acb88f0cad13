"""The steering monitor: a verdict on the steering, for each frame of the camera that the car steers by."""

import math

import cv2

from drivewatch.bundle import STEERING_CALIBRATION, Bundle
from drivewatch.images import decode_small
from drivewatch.manifest import BLIND, DISAGREEMENT, FLIPPED, LAG, REVERSED, STEERING_MODEL, Device
from drivewatch.messages import Evidence, Frame, State, SteeringVerdict
from drivewatch.monitoring import StreamMonitor
from drivewatch.topics import STEERING_MONITOR
from drivewatch_monitor.stats.held_out import HeldOutScores
from drivewatch_monitor.stats.sequential import HoldingTest, channel_at
from drivewatch_monitor.stats.surprise import SurpriseScale, p_value_of
from drivewatch_monitor.steering.calibration import BOUNDS, WINDOW
from drivewatch_monitor.steering.opinion import READ_SIZE, SecondOpinion
from drivewatch_monitor.steering.signals import Signals, SignalTracker

CUSUM_STEPS = 0.3
HOLDING_SHARE = 0.6
"""Once a channel has fired, this share of its alarm score keeps it on."""
MOVING_MPS, BRAKING_MPS = 0.5, 0.02
"""The least speed at which the image's motion is evidence, and the loss of speed in one frame that is braking."""
MOTION = (LAG, REVERSED)


class SteeringMonitor(StreamMonitor):
    """Says whether the steering is at risk, and why. It needs only the frames and what the driver steers."""

    name = STEERING_MONITOR
    read_size = READ_SIZE

    def __init__(self, bundle: Bundle, device: Device = "cpu") -> None:
        super().__init__()
        assert bundle.manifest.steering
        self.part, self.camera = bundle.manifest.steering, bundle.manifest.camera
        self.opinion = SecondOpinion(bundle.files[STEERING_MODEL], device)
        tables = dict(zip(BOUNDS, HeldOutScores.from_bytes(bundle.files[STEERING_CALIBRATION]).tables(), strict=True))
        self.scales = {name: SurpriseScale(tables[name], each.tail_scale) for name, each in self.part.channels.items()}

    def begin_run(self, first: Frame) -> None:
        """Forgets all evidence, except for an alarm that was standing when the monitor restarted."""
        self.tracker = SignalTracker(self.part.scales)
        self.tests = {}
        for name, channel in self.part.channels.items():
            holding = min(channel.level, self.scales[name](HOLDING_SHARE * channel.score))
            self.tests[name] = HoldingTest(channel_at(channel.level, WINDOW, CUSUM_STEPS), WINDOW, holding)
        self.surprises = dict.fromkeys(self.tests, 0.0)
        self.frames, self.speed_mps = 0, 0.0
        for alarm in first.standing_alarms:
            for name in self.tests.keys() & set(alarm.fired) if alarm.monitor == self.name else ():
                self.tests[name].saturate()

    def check(self, frame: Frame) -> SteeringVerdict:
        if frame.requested_steering is None:
            return SteeringVerdict(
                **frame.origin(), state="starting", problem="waiting for frames that carry the steering"
            )
        try:
            grey = cv2.cvtColor(decode_small(frame.jpeg, self.camera, READ_SIZE), cv2.COLOR_BGR2GRAY)
        except ValueError as error:
            self.dropped += 1
            return SteeringVerdict(**frame.origin(), state="unavailable", problem=str(error))
        opinion = self.opinion(grey)
        if not all(map(math.isfinite, opinion)):
            return SteeringVerdict(**frame.origin(), state="unavailable", problem="the second opinion is not finite")
        signals = self.tracker.update(frame, grey, opinion)
        self._gather(signals, frame.speed_mps or 0.0)
        return self._verdict(frame, signals)

    def _gather(self, signals: Signals, speed_mps: float) -> None:
        """Gives each score to its test. A car that brakes or stands cannot show that a fault of motion has ended."""
        moves_on = speed_mps >= max(MOVING_MPS, self.speed_mps - BRAKING_MPS)
        self.frames, self.speed_mps = self.frames + 1, speed_mps
        for name, test in self.tests.items():
            if name in signals.scores and (name not in MOTION or moves_on or not test.fired):
                self.surprises[name] = self.scales[name](signals.scores[name])
                test.update(self.surprises[name], 1.0)
        if FLIPPED in self.tests and self.tests[FLIPPED].fired:  # that explains the motion, and shows when it ends
            self.tracker.turns.turns.clear()
            for name in self.tests.keys() & set(MOTION):
                self.tests[name].reset()

    def _verdict(self, frame: Frame, signals: Signals) -> SteeringVerdict:
        fired = [name for name, test in self.tests.items() if test.fired]
        # A second opinion that has lost the lane disagrees with anything, and one of a flipped image has lost it.
        explained = {FLIPPED: (BLIND, DISAGREEMENT), BLIND: (DISAGREEMENT,)}
        reasons = [name for name in fired if not any(name in explained.get(cause, ()) for cause in fired)]
        state: State = "alarm" if fired else "clear" if self.frames > WINDOW else "starting"
        severity = max((test.progress for test in self.tests.values()), default=0.0)
        judges_steering = DISAGREEMENT in self.tests
        unchecked = [name for name in BOUNDS if name not in self.tests or (name in MOTION and frame.speed_mps is None)]
        return SteeringVerdict(
            **frame.origin(),
            state=state if self.tests else "unavailable",
            problem="" if self.tests else "no channel can keep the bundle's budget",
            severity=max(1.0, severity) if fired else severity,
            fired=fired,
            reasons=reasons,
            vouches=state == "clear" and judges_steering and (signals.steering is not None or frame.in_junction),
            second_opinion=signals.steering if judges_steering and set(fired) <= {DISAGREEMENT, LAG} else None,
            unchecked=unchecked,
            channels={
                name: Evidence(
                    p_value=p_value_of(self.surprises[name]),
                    log_martingale=test.log_martingale,
                    cusum=test.cusum.value,
                    threshold=test.constants.threshold,
                )
                for name, test in self.tests.items()
            },
        )
