"""Releasing a car that an alarm has stopped. The order goes over the inner bus, which the gateway does not reach."""

import secrets
import time
from contextlib import closing

from drivewatch.bus import Bus
from drivewatch.errors import UserError
from drivewatch.messages import Command, Release
from drivewatch.node import Sender
from drivewatch.settings import Settings
from drivewatch.topics import COMMAND

PATIENCE_S = 3.0


def release_car(settings: Settings, vehicle: str, seconds: float) -> Command:
    """Releases a vehicle that an alarm holds, and returns the supervisor's first command that lets it move.

    Raises UserError if there is no such command. A car that already moves is not released, and its command is returned.
    """
    with closing(Bus(settings.bus, [COMMAND], patience_s=PATIENCE_S)) as bus:
        before = _await_command(bus, vehicle, moving=False)
        if before.mode in ("driving", "slowed"):
            return before
        order = Release(vehicle=vehicle, seconds=seconds, captured=time.monotonic())
        Sender(f"release/{secrets.token_hex(4)}").sign(order, 0.0)
        bus.publish(order)
        return _await_command(bus, vehicle, moving=True)


def _await_command(bus: Bus, vehicle: str, moving: bool) -> Command:
    deadline, latest = time.monotonic() + PATIENCE_S, None
    while time.monotonic() < deadline:
        for message in bus.receive(0.1):
            if isinstance(message, Command) and message.vehicle == vehicle:
                latest = message
                if not moving or latest.mode in ("released", "slowed", "driving"):
                    return latest
    if latest is None:
        raise UserError(f"no command for the vehicle '{vehicle}' within {PATIENCE_S:g} s; is it driven and supervised?")
    raise UserError(f"{vehicle} is still {latest.mode} ({latest.cause}); a release waives only the alarms that are on")
