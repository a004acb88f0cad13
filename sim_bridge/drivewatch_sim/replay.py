"""A drive as a source of frames. It takes no control."""

from drivewatch.drives import Drive
from drivewatch_sim.simulator import Control, Observation, Simulator


class ReplayedDrive(Simulator):
    """Plays a drive's frames from `start_s`, at the drive's own pace."""

    def __init__(self, drive: Drive, start_s: float) -> None:
        self.frames = (sample.frame for sample in drive.samples() if sample.frame.time >= start_s)
        self.next_frame = next(self.frames, None)
        self.name, self.interval_s = drive.source, 0.0

    def tick(self, control: Control) -> Observation | None:
        frame, self.next_frame = self.next_frame, next(self.frames, None)
        if frame is None:
            return None
        if self.next_frame and self.next_frame.time > frame.time:
            self.interval_s = self.next_frame.time - frame.time
        frame.steerable = False
        return Observation(frame)
