"""Writing the frames round each alarm of a replay, as drives that `fit`, `calibrate` and `replay` read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av

from drivewatch.around_alarms import MOST_AROUND_S, AroundAlarms
from drivewatch.drives import Sample
from drivewatch.drives.labels import FACTOR_PREFIX
from drivewatch.errors import UserError
from drivewatch.images import decode
from drivewatch.messages import Frame, MonitorVerdict, Stream
from drivewatch_evaluation.spreadsheet import write_csv
from drivewatch_pipeline.outputs import check_new_folder

TICK = Fraction(1, 10_000)
COLUMNS = ("frame", "steering", "speed_mps", "alarm", "drive_frame", "drive_time_s")


@dataclass(frozen=True)
class ClipOptions:
    """Where the footage round each alarm goes, and how much of it."""

    videos: Path | None
    frames: Path | None
    around_s: float

    def check(self, drives: Sequence[Path]) -> None:
        """Raises unless the folders are new or empty, and lie outside what is read."""
        if not 0 <= self.around_s <= MOST_AROUND_S:
            raise UserError(f"--around is from 0 to {MOST_AROUND_S:g} seconds")
        if self.videos and self.frames and self.videos.resolve() == self.frames.resolve():
            raise UserError("--clips and --frames each need a folder of their own")
        for folder in filter(None, (self.videos, self.frames)):
            check_new_folder(folder)
            if inside := [drive for drive in drives if folder.resolve().is_relative_to(drive.resolve())]:
                raise UserError(f"{folder} lies in {inside[0]}, and would be read with it next time; choose another")


class VideoClip:
    """An H.264 file, whose frames keep their own times."""

    def __init__(self, path: Path) -> None:
        self.container = av.open(str(path.absolute()), "w")
        self.stream: av.VideoStream | None = None
        self.start_s, self.last_tick = 0.0, -1

    def add(self, frame: Frame, number: int) -> None:
        picture = av.VideoFrame.from_ndarray(decode(frame.jpeg), "bgr24")
        if self.stream is None:
            self.stream = self.container.add_stream("libx264", options={"crf": "14", "preset": "superfast", "bf": "0"})
            self.stream.width, self.stream.height, self.start_s = picture.width, picture.height, frame.time
            self.stream.pix_fmt = "yuv444p" if picture.width % 2 or picture.height % 2 else "yuv420p"
            self.stream.codec_context.time_base, self.stream.codec_context.thread_count = TICK, 1
        self.last_tick = max(self.last_tick + 1, round((frame.time - self.start_s) / TICK))
        picture.pts, picture.time_base = self.last_tick, TICK
        self.container.mux(self.stream.encode(picture))

    def close(self) -> None:
        with self.container:
            if self.stream:
                self.container.mux(self.stream.encode())


class FramesClip:
    """A folder of the JPEG files that the monitors saw."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.mkdir()

    def add(self, frame: Frame, number: int) -> None:
        (self.path / f"{number:06}.jpg").write_bytes(frame.jpeg)

    def close(self) -> None:
        """Does nothing, since each file is whole once it is added."""


class ClipWriter:
    """Cuts one stream's clips. Each has a CSV of labels beside it, in which `alarm` has the monitors' reasons."""

    def __init__(self, options: ClipOptions, name: str, stream: Stream) -> None:
        self.options, self.run_id, self.written = options, "", 0
        parts = [name, *(stream if stream != Stream() else ())]
        self.name = re.sub(r"[^\w-]+", "-", "-".join(parts))[:150]
        self.around = AroundAlarms[tuple[Frame, dict[str, object]]](options.around_s)
        self.reasons: dict[str, list[str]] = {}
        self.open: dict[Path, VideoClip | FramesClip] = {}
        """By the path of its labels."""
        self.rows: list[dict[str, object]] = []

    def note(self, sample: Sample, verdicts: Sequence[MonitorVerdict]) -> None:
        """Takes the next frame with its verdicts. An alarm stands until its monitor says `clear`."""
        frame = sample.frame
        if frame.run_id != self.run_id:
            self.run_id, self.around, self.reasons = frame.run_id, AroundAlarms(self.options.around_s), {}
        self.reasons |= {
            verdict.monitor: verdict.reasons for verdict in verdicts if verdict.state in ("alarm", "clear")
        }
        if any(verdict.state == "unavailable" for verdict in verdicts) and not _is_readable(frame):
            return
        reasons = [reason for each in self.reasons.values() for reason in each]
        cells = (0, sample.steering, frame.speed_mps, "+".join(reasons), frame.frame, round(frame.time, 4))
        row: dict[str, object] = dict(zip(COLUMNS, cells, strict=True))
        row |= {FACTOR_PREFIX + name: value for name, value in sample.factors.items()}
        if sample.shift is not None:
            row["shift"] = "+".join(sample.shift)
        kept = self.around.push((frame, row), frame.time, bool(reasons))
        if kept.begins:
            self._begin(frame.time, reasons[0])
        for each, labels in kept.items:
            for clip in self.open.values():
                clip.add(each, len(self.rows))
            self.rows.append(labels | {"frame": len(self.rows)})

    def _begin(self, time: float, reason: str) -> None:
        self.close()
        self.written += 1
        name = re.sub(r"[^\w-]+", "-", f"{self.name}-clip{self.written}-{reason[:40]}-at-{time:.0f}s")
        if folder := self.options.videos:
            folder.mkdir(parents=True, exist_ok=True)
            self.open[folder / f"{name}.csv"] = VideoClip(folder / f"{name}.mp4")
        if folder := self.options.frames:
            folder.mkdir(parents=True, exist_ok=True)
            self.open[folder / f"{name}.csv"] = FramesClip(folder / name)

    def close(self) -> None:
        """Finishes the clip that is being written, if any."""
        columns = list({name: None for row in self.rows for name in row})
        for labels, clip in self.open.items():
            clip.close()
            write_csv(labels, columns, ([row.get(name) for name in columns] for row in self.rows))
        self.open, self.rows = {}, []


def _is_readable(frame: Frame) -> bool:
    try:
        decode(frame.jpeg)
    except ValueError:
        return False
    return True
