"""Killing and freezing each service while the car drives."""

import signal
import tempfile
import time
from pathlib import Path

from pydantic import BaseModel

from drivewatch.client import SILENCE_S
from drivewatch.messages import Command, Frame, HealthAlarm, Message
from drivewatch.settings import Settings
from drivewatch_services.bench.harness import Harness, Received, bench_harness
from drivewatch_services.live.services import enabled_services
from drivewatch_services.terminal import track

RECOVERY_S = 30.0
SIGNALS = (signal.SIGKILL, signal.SIGSTOP)


class Fault(BaseModel):
    """How the system responded to one signal sent to one service.

    Times are in seconds after the signal, and null for what never happened.
    """

    service: str
    signal: str
    braking_s: float | None
    drove_on: bool
    """The car was off its brake at some time while the service was long gone."""
    reported_s: float | None
    reported_as: str
    driving_again_s: float | None


def _is_driving(message: Message) -> bool:
    return isinstance(message, Command) and message.mode == "driving"


def _first_report(at_gateway: Received, since: float, service: str) -> tuple[float | None, str]:
    """Returns how long a subscriber took to learn of the fault, and how it learnt.

    It learns from a health alarm that names the service, or from silence on that topic.
    """
    last = since
    for when, alarm in at_gateway:
        if isinstance(alarm, HealthAlarm):
            if when > since and when - last > SILENCE_S:
                return last + SILENCE_S - since, "unavailable"
            if when > since and service in (*alarm.dead, *alarm.stale):
                return when - since, "alarm.health"
            last = when
    return None, "-"


def inject_fault(harness: Harness, service: str, number: signal.Signals) -> Fault:
    """Sends a signal to a service while the car drives, and watches until the car drives again."""
    harness.watch(RECOVERY_S, until=_is_driving)
    _, before = harness.watch(1.5)
    child = harness.system.children[service]
    victim, signalled = child.popen, time.monotonic()
    victim.send_signal(number)
    on_bus, during = harness.watch(RECOVERY_S, until=lambda _: child.popen is not victim and child.working)
    back = child.started + child.ready_s if child.popen is not victim and child.ready_s else time.monotonic()
    on_bus_after, after = harness.watch(
        RECOVERY_S, until=lambda message: _is_driving(message) and message.captured > back
    )
    driving = [
        message.captured for _, message in on_bus + on_bus_after if _is_driving(message) and message.captured > back
    ]
    _, last_before = before[-1]
    run_id = last_before.run_id
    frames = [
        message for _, message in on_bus + on_bus_after if isinstance(message, Frame) and message.run_id == run_id
    ]
    # The bridge stamps its brake on each frame, and holds it until the supervisor has stopped the car as well.
    due = signalled + 2 * harness.system.settings.supervisor.timeout_s
    drove_on = any(frame.braking_since is None for frame in frames if due < frame.captured < back)
    braking = next((frame.braking_since for frame in frames if (frame.braking_since or 0) > signalled), None)
    _, trailing = harness.watch(1.5)
    reported_s, reported_as = _first_report(before + during + after + trailing, signalled, service)
    return Fault(
        service=service,
        signal=number.name,
        braking_s=braking and braking - signalled,
        drove_on=drove_on,
        reported_s=reported_s,
        reported_as=reported_as,
        driving_again_s=driving[0] - signalled if driving else None,
    )


def measure_faults(settings: Settings, services: list[str] | None = None) -> list[Fault]:
    """Kills and freezes the named services, or all, in turn, on a nominal drive with every service running.

    Each signal gets a system of its own, so that no restart back-off has grown.
    """
    faults = []
    with tempfile.TemporaryDirectory() as scratch:
        settings = settings.model_copy(deep=True)
        settings.source.scenario = "nominal"
        for number in SIGNALS:
            settings.recording.path = str(Path(scratch, f"{number.name}.mcap"))
            names = services or [spec.name for spec in enabled_services(settings)]
            with bench_harness(settings) as harness:
                faults += [inject_fault(harness, name, number) for name in track(names, number.name, len(names))]
    return sorted(faults, key=lambda fault: fault.service)
