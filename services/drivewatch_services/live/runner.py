"""Puts any node on the bus."""

import math
import secrets
import signal
import threading
import time
from collections.abc import Callable
from contextlib import closing

import zmq

from drivewatch.bus import LINGER_MS, Bus
from drivewatch.messages import Frame, Heartbeat, Message, Steering, Truth
from drivewatch.node import Node, Sender
from drivewatch.settings import Settings
from drivewatch_services.live.cores import GivingWay
from drivewatch_services.live.processes import Process, answer_times_s
from drivewatch_services.live.proxy import run_proxy
from drivewatch_services.live.watchdog import Watchdog

HEARTBEAT_S = 0.2
IDLE_STEP_S = 0.1
GIVE_UP_S = 8.0
"""Beyond the time that a service may spend on one frame. Where there is a launcher, it acts first."""


def stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop


def serve(process: Process, settings: Settings, stop: threading.Event, ready: Callable[[], None]) -> None:
    """Run one service until it finishes or is told to stop."""
    if process.build is None:
        run_proxy(settings.bus, stop, ready)
        return
    budget_ms = next((ms for name, ms in settings.budgets_ms.items() if name == process.name), math.inf)
    way = GivingWay(process.path == "background", budget_ms) if process.path != "verdict" else None
    try:
        with (
            closing(process.build(settings)) as node,
            closing(Bus(settings.bus, process.inputs, process.every_frame)) as bus,
            closing(Watchdog(process.name, GIVE_UP_S + answer_times_s(settings)[process.name])) as watchdog,
        ):
            ready()
            _loop(process, node, bus, settings.bus.max_age_s, stop, way, watchdog)
    finally:
        zmq.Context.instance().destroy(LINGER_MS)


def _loop(
    process: Process,
    node: Node,
    bus: Bus,
    max_age_s: float,
    stop: threading.Event,
    way: GivingWay | None,
    watchdog: Watchdog,
) -> None:
    sender = Sender(f"{process.name}/{secrets.token_hex(4)}")
    next_beat, latest = 0.0, Message()
    while not node.finished:
        stopping = stop.is_set()  # read first, so that what arrived before the signal is still handled
        now = time.monotonic()
        inbox = bus.receive(0 if stopping else min(IDLE_STEP_S, node.due - now, next_beat - now))
        now = time.monotonic()
        if not process.every_frame:
            fresh = [m for m in inbox if not (isinstance(m, Frame | Steering) and now - m.captured > max_age_s)]
            bus.dropped += len(inbox) - len(fresh)
            inbox = fresh
        outbox = node.step(inbox, now)
        now = time.monotonic()
        for message in (*inbox, *outbox):
            if message.frame >= 0 and not isinstance(message, Heartbeat):
                latest = message
        if now >= next_beat:
            next_beat = now + HEARTBEAT_S
            watchdog.feed()
            state = {"dropped": bus.dropped + node.dropped, "starting": node.starting, "problem": node.problem}
            outbox.append(Heartbeat(**latest.origin() | state, service=process.name))
        for message in outbox:
            if isinstance(message, Frame | Truth):
                message.captured = now = time.monotonic()  # latencies run from publication, not from rendering
            sender.sign(message, (now - message.captured) * 1000 if message.frame >= 0 else 0.0)
            bus.publish(message)
            node.published(message)
            if way and type(message) is process.answers_with:
                way.answered(message.latency_ms, now)
        if stopping:
            return
