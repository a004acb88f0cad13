"""Checking that a service is alive, as a container's health check does."""

import time
from contextlib import closing

from drivewatch.bus import Bus
from drivewatch.errors import UserError
from drivewatch.messages import Heartbeat
from drivewatch.settings import Settings
from drivewatch.topics import HEARTBEAT
from drivewatch_services.live.services import PROXY

CHECK_S = 3.0


def await_heartbeat(service: str, settings: Settings) -> None:
    """Raises unless the service is heard on the bus. The proxy sends no heartbeat, and is known by the handshake."""
    deadline = time.monotonic() + CHECK_S
    with closing(Bus(settings.bus, [HEARTBEAT], patience_s=CHECK_S)) as bus:
        while service != PROXY and not any(isinstance(m, Heartbeat) and m.service == service for m in bus.receive(0.1)):
            if time.monotonic() > deadline:
                raise UserError(f"no heartbeat from {service} within {CHECK_S:g} s")
