"""Puts any node on the bus."""

import logging
import os
import secrets
import signal
import threading
import time
from collections.abc import Callable
from contextlib import closing

import zmq

from drivewatch.bus import LINGER_MS, Bus
from drivewatch.messages import Command, Frame, Heartbeat, Message, Release, Steering
from drivewatch.node import HEARTBEAT_S, Node, NodeSpec, Sender
from drivewatch.settings import Settings
from drivewatch.topics import FRAME
from drivewatch_services.live.affinity import CpuAffinity
from drivewatch_services.live.change_log import ChangeLog
from drivewatch_services.live.proxy import run_proxy
from drivewatch_services.live.services import PROXY
from drivewatch_services.live.watchdog import Watchdog

log = logging.getLogger(__name__)
IDLE_STEP_S = 0.1
GIVE_UP_S = 8.0
"""The watchdog's limit, beyond the time that a service may spend on one frame. A launcher, if any, acts first."""


def stop_on_signals() -> threading.Event:
    """Returns an event that SIGINT and SIGTERM set."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop


def serve(spec: NodeSpec, settings: Settings, stop: threading.Event, on_ready: Callable[[], None]) -> None:
    """Runs one service until it finishes or is told to stop."""

    def ready() -> None:
        log.info("ready, as process %d", os.getpid())
        on_ready()

    if spec.name == PROXY:
        run_proxy(settings.bus, stop, ready)
    else:
        affinity = CpuAffinity(spec.priority == "background", spec.budget_ms) if spec.priority != "verdict" else None
        try:
            with (
                closing(spec.build()) as node,
                closing(Bus(settings.bus, spec.inputs, spec.every_message)) as bus,
                closing(Watchdog(GIVE_UP_S + spec.timeout_s)) as watchdog,
            ):
                for socket in node.wakes_on:
                    bus.also_wake_on(socket)
                ready()
                _loop(spec, node, bus, settings.bus.max_age_s, stop, affinity, watchdog)
        finally:
            zmq.Context.instance().destroy(LINGER_MS)
    log.info("stopped")


def is_outdated(message: Message, now: float, max_age_s: float) -> bool:
    """Returns whether a frame, steering value, command or release is too old to act on. A stop never is."""
    stops = isinstance(message, Command) and not message.speed_share
    return isinstance(message, Frame | Steering | Release) and not stops and now - message.captured > max_age_s


def _loop(
    spec: NodeSpec,
    node: Node,
    bus: Bus,
    max_age_s: float,
    stop: threading.Event,
    affinity: CpuAffinity | None,
    watchdog: Watchdog,
) -> None:
    """Steps the node on what arrives, and publishes its output and heartbeats, until it finishes or is stopped."""
    sender = Sender(f"{spec.name}/{secrets.token_hex(4)}")
    next_beat, latest, changes = 0.0, Message(), ChangeLog()
    while not node.finished:
        stopping = stop.is_set()  # read first, so that what arrived before the signal is still handled
        now = time.monotonic()
        inbox = bus.receive(0 if stopping else min(IDLE_STEP_S, node.due - now, next_beat - now))
        now = time.monotonic()
        if not spec.every_message:
            fresh = [m for m in inbox if not is_outdated(m, now, max_age_s)]
            if outdated := len(inbox) - len(fresh):
                bus.dropped += outdated
                log.debug("dropped %d outdated messages", outdated)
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
            outbox.append(Heartbeat(**latest.origin() | state, service=spec.name, finished=node.finished))
        for message in outbox:
            if FRAME in spec.outputs and not isinstance(message, Heartbeat):
                # Latencies run from a frame's own publication, and not from rendering or from the message before it.
                message.captured = now = time.monotonic()
            sender.sign(message, (now - message.captured) * 1000 if message.frame >= 0 else 0.0)
            bus.publish(message)
            node.published(message)
            if affinity and spec.is_answered_by(message):
                affinity.answered(message.latency_ms, now)
        changes.note(node.problem, outbox)
        if stopping:
            return
