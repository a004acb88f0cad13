"""The commands that run services, or listen to them."""

import logging
import math
import threading
from typing import Annotated

import typer
from typer import Argument, Option

from drivewatch.errors import UserError
from drivewatch_services.commands.options import Around, BundleFolder, Config, Record, Seconds

log = logging.getLogger(__name__)
app = typer.Typer()


@app.command()
def demo(seconds: Seconds = None, record: Record = None, around: Around = None, config: Config = None) -> None:
    """Drive in the embedded world through rain and darkness, with the shipped bundle."""
    from drivewatch.settings import load_settings
    from drivewatch_services.live.launcher import launch

    settings = load_settings(config, source={"seconds": seconds}, recording={"path": record, "around_s": around})
    defaults = load_settings(source={"seconds": settings.source.seconds})
    if settings.source.kind != "embedded" or settings.bundle or settings.cameras or settings.controller.is_users:
        log.warning("The demo uses neither the source nor the bundle of your settings; `drivewatch up` does.")
        settings.bundle, settings.camera = defaults.bundle, defaults.camera
        settings.cameras, settings.controller = defaults.cameras, defaults.controller
        if settings.source.kind != "embedded":
            settings.source = defaults.source
    launch(settings)


@app.command()
def up(
    config: Config = None,
    seconds: Seconds = None,
    record: Record = None,
    around: Around = None,
    bundle: BundleFolder = None,
    scenario: Annotated[str | None, Option(help="A shipped scenario's name, or a .toml file.")] = None,
) -> None:
    """Start every service as its own process, on the source that the settings name."""
    from drivewatch.settings import load_settings
    from drivewatch_services.live.launcher import launch

    source = {"seconds": seconds, "scenario": scenario}
    launch(load_settings(config, bundle=bundle, source=source, recording={"path": record, "around_s": around}))


@app.command()
def run(
    service: Annotated[str, Argument(help="Such as proxy, bridge or scene-monitor.")], config: Config = None
) -> None:
    """Run one service, under a process manager of your own."""
    from drivewatch.settings import load_settings
    from drivewatch_pipeline.table import node_table
    from drivewatch_services.live.preparation import end_unless_prepared
    from drivewatch_services.live.runner import serve, stop_on_signals
    from drivewatch_services.live.services import all_services

    settings = load_settings(config)
    services = all_services(settings)
    if service not in services:
        raise UserError(f"'{service}' is not a service; choose from {', '.join(services)}")
    if not services[service].enabled:
        print(f"{service} has nothing to do under these settings")
        return
    stop, prepared = stop_on_signals(), [spec.name for spec in node_table(settings)]
    if settings.prepare.awaited_s and service not in prepared:
        threading.Thread(target=end_unless_prepared, args=(settings, prepared, stop), daemon=True).start()
    serve(services[service], settings, stop, lambda: print(f"{service} is ready", flush=True))


@app.command()
def check(service: str, config: Config = None) -> None:
    """Succeed if a running service is heard on the bus: a container's health check."""
    from drivewatch.settings import load_settings
    from drivewatch_services.live.check import await_heartbeat

    await_heartbeat(service, load_settings(config))


@app.command()
def release(
    vehicle: Annotated[str, Option(help="The vehicle's name.")] = "ego",
    seconds: Annotated[float, Option(min=0.1, max=3600, help="For this much simulation time.")] = 10,
    config: Config = None,
) -> None:
    """Let a car that an alarm has stopped drive on slowly, for a while."""
    from drivewatch.settings import load_settings
    from drivewatch_services.live.release import release_car

    if math.isnan(seconds):
        raise UserError("--seconds must be a number")
    command = release_car(load_settings(config), vehicle, seconds)
    if command.mode == "released":
        print(f"{vehicle} drives on at {command.speed_share:.0%} speed for {seconds:g} s, despite: {command.cause}.")
    else:
        print(f"{vehicle} needs no release: it is {command.mode}.")


@app.command()
def listen(
    address: Annotated[str | None, Option(help="The gateway, instead of the one that the settings name.")] = None,
    jsonl: Annotated[bool, Option("--jsonl", help="Print every alarm message as a line of JSON.")] = False,
    config: Config = None,
) -> None:
    """Print a running system's alarms as they change."""
    from drivewatch.client import alarms
    from drivewatch.settings import load_settings
    from drivewatch_services.live.console import ConsoleReporter

    reporter = ConsoleReporter()
    for alarm in alarms(address or load_settings(config).bus.gateway):
        if jsonl:
            print(f'{{"topic":"{alarm.topic}",{alarm.model_dump_json()[1:]}', flush=True)
        else:
            reporter.show([alarm])
