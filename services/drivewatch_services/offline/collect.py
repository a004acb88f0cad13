"""`drivewatch collect`: labelled autopilot drives."""

from contextlib import closing
from pathlib import Path

from drivewatch.errors import UserError
from drivewatch.node import Sender
from drivewatch.recording import RecordingWriter
from drivewatch.settings import Settings
from drivewatch_services.terminal import track
from drivewatch_sim.autopilot import autopilot_drive
from drivewatch_sim.embedded.scenery import scenery_named
from drivewatch_sim.embedded.world import EmbeddedWorld
from drivewatch_sim.scenario import Scenario, nominal_scenario


def record_drive(scenario: Scenario, settings: Settings, path: Path, push_seed: int | None) -> None:
    """The file gets its name only when it is complete."""
    world, sender = EmbeddedWorld(scenario, settings.camera), Sender("collect")
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)
    try:
        with closing(RecordingWriter(partial, "embedded")) as writer:
            for observation in autopilot_drive(world, push_seed):
                for message in observation.messages():
                    message.run_id, message.captured = path.stem, message.time
                    sender.sign(message, 0.0)
                    writer.write(message)
        partial.rename(path)
    finally:
        partial.unlink(missing_ok=True)


def collect(settings: Settings, out: Path) -> list[Path]:
    if settings.source.kind != "embedded":
        raise UserError(f'collect needs a simulator, and the source\'s kind is "{settings.source.kind}"')
    for name in settings.collect.sceneries:
        scenery_named(name)
    scenarios = [nominal_scenario(settings.collect, number) for number in range(settings.collect.drives)]
    jobs = {out / f"drive-{scenario.seed:04}.mcap": scenario for scenario in scenarios}
    if existing := [path for path in jobs if path.exists()]:
        raise UserError(f"{existing[0]} already exists; choose another --out, or another collect.seed to add drives")
    for path, scenario in track(jobs.items(), "Collecting drives", len(jobs)):
        record_drive(scenario, settings, path, push_seed=scenario.seed)
    return list(jobs)
