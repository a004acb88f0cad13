"""Killing and freezing each service while the car drives."""

import signal
import tempfile
import time
from pathlib import Path

from pydantic import BaseModel

from drivewatch.client import SILENCE_S
from drivewatch.messages import Command, Frame, HealthAlarm, Message
from drivewatch.settings import Settings
from drivewatch_services.bench.harness import Harness, Heard, bench_harness
from drivewatch_services.live.services import enabled_services
from drivewatch_services.terminal import track

RECOVERY_S = 30.0
SIGNALS = (signal.SIGKILL, signal.SIGSTOP)


class Fault(BaseModel):
    """Seconds after the signal; null for what never happened."""

    service: str
    signal: str
    braking_s: float | None
    drove_on: bool
    """The car was off its brake at some time while the service was long gone."""
    reported_s: float | None
    reported_as: str
    driving_again_s: float | None


def _drives(message: Message) -> bool:
    return isinstance(message, Command) and message.mode == "driving"


def _report(outside: Heard, since: float, service: str) -> tuple[float | None, str]:
    """The first that a subscriber knows: a health alarm that names the service, or silence on that topic."""
    last = since
    for when, alarm in outside:
        if isinstance(alarm, HealthAlarm):
            if when > since and when - last > SILENCE_S:
                return last + SILENCE_S - since, "unavailable"
            if when > since and service in (*alarm.dead, *alarm.stale):
                return when - since, "alarm.health"
            last = when
    return None, "-"


def inject_fault(harness: Harness, service: str, number: signal.Signals) -> Fault:
    harness.watch(RECOVERY_S, until=_drives)
    _, outside = harness.watch(1.5)
    child = harness.system.children[service]
    victim, struck = child.popen, time.monotonic()
    victim.send_signal(number)
    inside, later = harness.watch(RECOVERY_S, until=lambda _: child.popen is not victim and child.working)
    back = time.monotonic()
    more, last = harness.watch(RECOVERY_S, until=lambda message: _drives(message) and message.captured > back)
    driving = [message.captured for _, message in more if _drives(message) and message.captured > back]
    run_id = outside[-1][1].run_id
    frames = [message for _, message in inside + more if isinstance(message, Frame) and message.run_id == run_id]
    # The bridge stamps its brake on each frame, and holds it until the supervisor has stopped the car as well.
    due = struck + 2 * harness.system.settings.supervisor.timeout_s
    drove_on = any(frame.braking_since is None for frame in frames if due < frame.captured < back)
    braking = next((frame.braking_since for frame in frames if (frame.braking_since or 0) > struck), None)
    reported_s, reported_as = _report(outside + later + last + harness.watch(1.5)[1], struck, service)
    return Fault(
        service=service,
        signal=number.name,
        braking_s=braking and braking - struck,
        drove_on=drove_on,
        reported_s=reported_s,
        reported_as=reported_as,
        driving_again_s=driving[0] - struck if driving else None,
    )


def measure_faults(settings: Settings, services: list[str] | None = None) -> list[Fault]:
    """On a nominal drive with every service running. Each signal has a system of its own, so no back-off has grown."""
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
