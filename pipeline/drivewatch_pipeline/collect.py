"""Recording labelled autopilot drives."""

import logging
import time
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from drivewatch.errors import UserError
from drivewatch.node import Sender
from drivewatch.progress import ProgressBar, no_progress
from drivewatch.recording import RecordingWriter
from drivewatch.settings import SIMULATORS, Settings
from drivewatch_pipeline.drive_plan import PlannedDrive, timed_drives
from drivewatch_pipeline.extras import require_extra
from drivewatch_pipeline.outputs import PathLike
from drivewatch_sim.autopilot import autopilot_drive
from drivewatch_sim.scenario import Scenario
from drivewatch_sim.simulator import Simulator

log = logging.getLogger(__name__)


def record_drive(simulator: Simulator, path: Path, push_seed: int | None) -> float:
    """Records one autopilot drive to `path`, and returns how many frames it recorded in a second.

    The file gets its name only when it is complete. A drive that the simulator breaks off begins again.
    """
    partial, sender = path.with_name(f".{path.name}.partial"), Sender("collect")
    writer, run_id, frames, began = None, None, 0, 0.0
    try:
        for observation in autopilot_drive(simulator, push_seed):
            if observation.frame.run_id != run_id:
                if writer:
                    writer.close()
                partial.unlink(missing_ok=True)
                writer, run_id = RecordingWriter(partial, simulator.name), observation.frame.run_id
                frames, began = 0, time.monotonic()
            assert writer
            frames += 1
            for message in observation.messages():
                message.run_id, message.captured = path.stem, message.time
                sender.sign(message, 0.0)
                writer.write(message)
        if writer is None:
            raise UserError("the simulator gave no frame in the whole drive")
        writer.close()
        partial.rename(path)
        return frames / (time.monotonic() - began)
    finally:
        if writer:
            writer.file.close()
        partial.unlink(missing_ok=True)


def _simulators(settings: Settings, drives: list[PlannedDrive]) -> Generator[Simulator, None, None]:
    """Yields a simulator for each drive. With CARLA it is the same source each time, begun anew."""
    if settings.source.kind == "embedded":
        from drivewatch_sim.embedded.scenery import scenery_named
        from drivewatch_sim.embedded.world import EmbeddedWorld

        for drive in drives:  # a mistyped name is refused before the first drive
            scenery_named(drive.scenario.scenery)
        vehicle = settings.source.vehicles[0]
        yield from (
            EmbeddedWorld(drive.scenario, settings.camera, settings.yaws_of(vehicle), vehicle) for drive in drives
        )
        return
    from drivewatch_sim.carla.source import CarlaSource

    with closing(CarlaSource(settings, Scenario(), boxes=True)) as source:
        for drive in drives:
            source.begin(drive.scenario, drive.leg, drive.fps)
            yield source


def record_drives(settings: Settings, drives: list[PlannedDrive], track: ProgressBar) -> None:
    """Records each drive. With CARLA, it says after the first how long the rest will take."""
    if metres := sum(drive.leg.metres for drive in drives if drive.leg):
        log.info("There are %.1f km to drive, in %d drives.", metres / 1000, len(drives))
    with closing(_simulators(settings, drives)) as simulators:
        for drive in track(drives, "Collecting drives", len(drives)):
            frames_per_s = record_drive(next(simulators), drive.path, push_seed=drive.scenario.seed)
            if drive is drives[0] and len(drives) > 1 and settings.source.kind == "carla":
                seconds = sum(each.expected_frames for each in drives[1:]) / frames_per_s
                left = f"{seconds:.0f} more seconds" if seconds < 120 else f"{seconds / 60:.0f} more minutes"
                log.info("At %.0f frames a second, collecting takes about %s.", frames_per_s, left)


def collect(settings: Settings, out: PathLike, track: ProgressBar = no_progress) -> list[Path]:
    """Records the nominal autopilot drives that `[collect]` describes, and returns their paths."""
    if settings.source.kind not in SIMULATORS:
        raise UserError(
            f'collect needs a simulator, and the source\'s kind is "{settings.source.kind}"; use `up --record`'
        )
    if settings.source.kind == "carla":
        require_extra("carla")
        from drivewatch_pipeline.carla_plan import await_server, plan_drives

        found = await_server(settings)
        settings, drives = found.fix_mode(settings), plan_drives(settings, found, Path(out))
    else:
        drives = timed_drives(settings, Path(out))
    if existing := [drive.path for drive in drives if drive.path.exists()]:
        raise UserError(f"{existing[0]} already exists; choose another --out, or another collect.seed to add drives")
    record_drives(settings, drives, track)
    return [drive.path for drive in drives]
