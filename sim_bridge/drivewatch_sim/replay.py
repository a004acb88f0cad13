"""A drive as a source of frames. It takes no control."""

from drivewatch.drives import Drive
from drivewatch.messages import Frame, Stream
from drivewatch_sim.simulator import Control, Observation, Simulator


class ReplayedDrive(Simulator):
    """Plays a drive's frames from `start_s`, at the drive's own pace."""

    def __init__(self, drive: Drive, start_s: float) -> None:
        self.frames = (sample.frame for sample in drive.samples() if sample.frame.time >= start_s)
        self.next_frame = next(self.frames, None)
        self.name, self.interval_s = drive.source, 0.0

    def tick(self, control: Control) -> Observation | None:
        """Returns the next frame of each stream, up to where one of them has a second."""
        frames: dict[Stream, Frame] = {}
        while self.next_frame and self.next_frame.stream not in frames:
            self.next_frame.steerable = False
            frames[self.next_frame.stream], self.next_frame = self.next_frame, next(self.frames, None)
        if not frames:
            return None
        if self.next_frame and (step_s := self.next_frame.time - frames[self.next_frame.stream].time) > 0:
            self.interval_s = step_s
        first, *others = frames.values()
        return Observation(first, others=[Observation(frame) for frame in others])
