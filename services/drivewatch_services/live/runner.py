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
from drivewatch.messages import Command, Frame, Heartbeat, Message, Steering, Truth
from drivewatch.node import Node, Sender
from drivewatch.settings import Settings
from drivewatch_services.live.cores import GivingWay
from drivewatch_services.live.processes import HEARTBEAT_S, Process, answer_times_s
from drivewatch_services.live.proxy import run_proxy
from drivewatch_services.live.watchdog import Watchdog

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


def is_outdated(message: Message, now: float, max_age_s: float) -> bool:
    """Whether a frame, steering value or command is too old to act on. A command to stop never is."""
    stops = isinstance(message, Command) and not message.speed_share
    return isinstance(message, Frame | Steering) and not stops and now - message.captured > max_age_s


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
            fresh = [m for m in inbox if not is_outdated(m, now, max_age_s)]
            bus.dropped += len(inbox) - len(fresh)
            inbox = fresh
        outbox = node.step(inbox, now)
        now = time.monotonic()
        for message in (*inbox, *outbox):
            if message.frame >= 0 and not isinstance(message, Heartbeat):
                latest = message
        if now >= next_beat or node.finished:
            next_beat = now + HEARTBEAT_S
            watchdog.feed()
            state = {"dropped": bus.dropped + node.dropped, "starting": node.starting, "problem": node.problem}
            outbox.append(Heartbeat(**latest.origin() | state, service=process.name, finished=node.finished))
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
