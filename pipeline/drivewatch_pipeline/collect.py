"""Recording labelled autopilot drives."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from drivewatch.errors import UserError
from drivewatch.node import Sender
from drivewatch.progress import ProgressBar, no_progress
from drivewatch.recording import RecordingWriter
from drivewatch.settings import SIMULATORS, Settings
from drivewatch_pipeline.extras import require_extra
from drivewatch_pipeline.outputs import PathLike
from drivewatch_sim.autopilot import autopilot_drive
from drivewatch_sim.scenario import Scenario, nominal_scenario
from drivewatch_sim.simulator import Simulator


def record_drive(simulator: Simulator, path: Path, push_seed: int | None) -> None:
    """Records one autopilot drive to `path`.

    The file gets its name only when it is complete. A drive that the simulator breaks off begins again.
    """
    partial, sender = path.with_name(f".{path.name}.partial"), Sender("collect")
    writer, run_id = None, None
    try:
        for observation in autopilot_drive(simulator, push_seed):
            if observation.frame.run_id != run_id:
                if writer:
                    writer.close()
                partial.unlink(missing_ok=True)
                writer, run_id = RecordingWriter(partial, simulator.name), observation.frame.run_id
            assert writer
            for message in observation.messages():
                message.run_id, message.captured = path.stem, message.time
                sender.sign(message, 0.0)
                writer.write(message)
        if writer is None:
            raise UserError("the simulator gave no frame in the whole drive")
        writer.close()
        partial.rename(path)
    finally:
        if writer:
            writer.file.close()
        partial.unlink(missing_ok=True)


def plan_drives(settings: Settings, out: Path) -> dict[Path, Scenario]:
    """Returns the nominal scenarios that `[collect]` describes, by the path that each is recorded to."""
    scenarios = [nominal_scenario(settings.collect, number) for number in range(settings.collect.drives)]
    return {out / f"drive-{scenario.seed:04}.mcap": scenario for scenario in scenarios}


def _simulators(settings: Settings, scenarios: list[Scenario]) -> Generator[Simulator, None, None]:
    """Yields a simulator for each scenario. With CARLA it is the same source each time, begun anew."""
    if settings.source.kind == "embedded":
        from drivewatch_sim.embedded.scenery import scenery_named
        from drivewatch_sim.embedded.world import EmbeddedWorld

        for scenario in scenarios:  # a mistyped name is refused before the first drive
            scenery_named(scenario.scenery)
        vehicle = settings.source.vehicles[0]
        yield from (
            EmbeddedWorld(scenario, settings.camera, settings.yaws_of(vehicle), vehicle) for scenario in scenarios
        )
        return
    require_extra("carla")
    from drivewatch_sim.carla.source import CarlaSource

    with closing(CarlaSource(settings, Scenario(), boxes=True)) as source:
        for scenario in scenarios:
            source.begin(scenario)
            yield source


def record_drives(settings: Settings, jobs: dict[Path, Scenario], track: ProgressBar) -> None:
    """Records each scenario to its path."""
    with closing(_simulators(settings, list(jobs.values()))) as simulators:
        for path, scenario in track(jobs.items(), "Collecting drives", len(jobs)):
            record_drive(next(simulators), path, push_seed=scenario.seed)


def collect(settings: Settings, out: PathLike, track: ProgressBar = no_progress) -> list[Path]:
    """Records the nominal autopilot drives that `[collect]` describes, and returns their paths."""
    if settings.source.kind not in SIMULATORS:
        raise UserError(
            f'collect needs a simulator, and the source\'s kind is "{settings.source.kind}"; use `up --record`'
        )
    jobs = plan_drives(settings, Path(out))
    if existing := [path for path in jobs if path.exists()]:
        raise UserError(f"{existing[0]} already exists; choose another --out, or another collect.seed to add drives")
    record_drives(settings, jobs, track)
    return list(jobs)
