"""Timing the replay of many drives beside that of one, in one run."""

import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import loky
from pydantic import BaseModel
from rich.table import Table

from drivewatch.settings import Settings
from drivewatch_evaluation.clips import VideoClip
from drivewatch_evaluation.replay import replay_drives
from drivewatch_evaluation.text import table
from drivewatch_sim.autopilot import autopilot_drive
from drivewatch_sim.embedded.world import EmbeddedWorld
from drivewatch_sim.scenario import Scenario

DRIVE_S, SINGLE_DRIVE_TIMES = 10, 10
RAIN = {"start_s": 3, "end_s": 6, "set": {"rain": 0.9}}
ALARMING_ONE_IN = 4


class Batch(BaseModel):
    """One replay with a report and an export."""

    drives: int
    frames: int
    cores: int
    seconds: float
    report_mb: float

    @property
    def core_ms_per_frame(self) -> float:
        return 1000 * self.seconds * self.cores / self.frames


def _write_video(path: Path, settings: Settings, seconds: float, rainy: bool) -> Path:
    scenario = {"layout": 1000, "scenery": "suburb", "seconds": seconds, "episodes": [RAIN] if rainy else []}
    clip = VideoClip(path)
    for number, each in enumerate(autopilot_drive(EmbeddedWorld(Scenario.model_validate(scenario), settings.camera))):
        clip.add(each.frame, number)
    clip.close()
    return path


def _timed(folder: Path, videos: list[Path], settings: Settings) -> Batch:
    folder.mkdir()
    for number, video in enumerate(videos):
        os.link(video, folder / f"{number}.mp4")
    page, began = folder.with_suffix(".html"), time.perf_counter()
    replayed = replay_drives([folder], settings, report=page, alarms=folder.with_suffix(".json"))
    return Batch(
        seconds=time.perf_counter() - began,
        drives=len(videos),
        frames=sum(report.frames for report in replayed.reports),
        cores=min(len(videos), loky.cpu_count()),
        report_mb=page.stat().st_size / 1e6,
    )


def measure_batches(settings: Settings, drives: int) -> list[Batch]:
    """Replays one long video, a quarter of this many short ones, and then all of them."""
    settings = settings.model_copy(update={"bundle": str(settings.bundle_path)})
    with TemporaryDirectory() as name:
        folder = Path(name)
        rainy, calm = (_write_video(folder / f"{wet}.mp4", settings, DRIVE_S, wet) for wet in (True, False))
        long = _write_video(folder / "long.mp4", settings, DRIVE_S * min(drives, SINGLE_DRIVE_TIMES), rainy=True)
        videos = [calm if number % ALARMING_ONE_IN else rainy for number in range(drives)]
        sets = {"one": [long], "some": videos[: max(1, drives // 4)], "all": videos}
        return [_timed(folder / title, each, settings) for title, each in sets.items()]


def describe_batches(batches: list[Batch]) -> Table:
    """Returns a table of the batches, each with its cost for a frame as a ratio to that of the single drive."""
    rows: list[list[object]] = [
        [
            *(each.drives, each.frames, each.cores),
            *(f"{value:.2f}" for value in (each.seconds, each.core_ms_per_frame, each.report_mb)),
            f"{each.core_ms_per_frame / batches[0].core_ms_per_frame:.2f}",
        ]
        for each in batches
    ]
    return table(["drives", "frames", "cores", "seconds", "core ms a frame", "report MB", "against one drive"], rows)
