"""`replay --as-run`: judge exactly the frames that the live monitor judged, and restart where it restarted."""

import math
from collections.abc import Iterator
from typing import Any

from drivewatch.drives import Sample
from drivewatch.drives.recorded import CUT_SHORT, RecordedDrive
from drivewatch.drives.recorded_gaps import FrameGaps, missing
from drivewatch.errors import UserError
from drivewatch.messages import Frame, MonitorVerdict, Stream, Verdict
from drivewatch.node import Sender
from drivewatch.topics import FRAME, SCENE_MONITOR, verdict_topic
from drivewatch_pipeline.lockstep import LockStep

KEPT_FRAMES = 400
"""How far apart a frame and its verdict may lie in the file."""


def _nearly_equal(ours: Any, theirs: Any) -> bool:
    """Returns whether two values are equal, apart from the last digits, in which processors may differ."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(_nearly_equal(ours[key], theirs[key]) for key in ours)
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-2, abs_tol=1e-2)
    return bool(ours == theirs)


class AsRun:
    """Replays a recording exactly as the live scene monitor consumed it.

    The recorded verdicts tell which frames were consumed, and their `sender` tells when the monitor restarted.
    """

    def __init__(self, drive: RecordedDrive, runner: LockStep) -> None:
        self.drive, self.recording, self.runner = drive, drive.recording, runner
        self.noted_streams: dict[str, Stream] = {}
        self.notes: list[str] = []

    def judged(self) -> Iterator[tuple[Sample, list[MonitorVerdict]]]:
        """Yields each frame that the live scene monitor judged, with the verdicts that it gets now."""
        scene = next(running for running in self.runner.nodes if running.spec.monitor == SCENE_MONITOR)
        compared = differing = 0
        for published, frame in self._consumed():
            if published.sender != scene.sender.name:
                scene.node, scene.sender = scene.spec.build(), Sender(published.sender)
            scene.sender.sent[published.topic] = published.seq
            sample = Sample(frame)
            verdicts = self.runner.verdicts(sample)
            verdict = next(each for each in verdicts if each.monitor == SCENE_MONITOR)
            compared += 1
            fields = published.model_fields_set - {"latency_ms"}  # an older recording may have fewer fields
            if not _nearly_equal(verdict.model_dump(include=fields), published.model_dump(include=fields)):
                differing += 1
            yield sample, verdicts
        if not compared:
            raise UserError(f"{self.recording.path} holds no verdicts of a live run; replay it without --as-run")
        if self.recording.cut_short:
            self.notes.append(CUT_SHORT)
        if differing:
            cause = "after a gap the monitor's state cannot be rebuilt" if self.notes else "was this the run's bundle?"
            self.notes.append(f"{differing} of {compared} verdicts differ from those that the run published; {cause}")

    def _consumed(self) -> Iterator[tuple[Verdict, Frame]]:
        """Yields each recorded scene verdict with its frame, and notes the gaps in the recording."""
        frames: dict[tuple[Stream, str, int], Frame] = {}
        next_seq: dict[str, int] = {}
        lost: list[int] = []
        gaps = FrameGaps()
        # A verdict answers a frame that has passed the proxy, so the frame always comes first in the file.
        for message in self.recording.messages([FRAME, verdict_topic(SCENE_MONITOR)]):
            if isinstance(message, Frame):
                gaps.note(message)
                frames[message.stream, message.run_id, message.frame] = message
                if len(frames) > KEPT_FRAMES:
                    del frames[next(iter(frames))]
            elif isinstance(message, Verdict):
                if message.seq > (expected := next_seq.get(message.sender, 0)):
                    self.notes.append(f"{missing('verdict', expected, message.seq - 1)}, before frame {message.frame}")
                next_seq[message.sender] = message.seq + 1
                if not self.drive.includes(message):
                    continue
                if frame := frames.pop((message.stream, message.run_id, message.frame), None):
                    yield message, frame
                else:
                    lost.append(message.frame)
        self.noted_streams = gaps.notes(self.drive.streams)
        self.notes[:0] = self.noted_streams
        if lost:
            self.notes.append(f"gap: {len(lost)} verdicts lack their frame, the first being for frame {lost[0]}")
