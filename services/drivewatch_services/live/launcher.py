"""Starts each service as its own process, restarts those that die, and stops them all."""

import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from drivewatch.bus import Bus
from drivewatch.errors import UserError
from drivewatch.settings import Settings
from drivewatch_services.live.child import GRACE_S, READY
from drivewatch_services.live.narrator import Narrator
from drivewatch_services.live.processes import BRIDGE, PROXY, RECORDER, Process, processes_for

READY_WITHIN_S = 60.0
FIRST_BACK_OFF_S, LONGEST_BACK_OFF_S = 0.5, 16.0
DRAIN_S = 0.3


class Child:
    def __init__(self, process: Process, settings: Settings) -> None:
        self.process, self.settings = process, settings
        self.back_off_s = FIRST_BACK_OFF_S
        self.start()

    def start(self) -> None:
        self.started = time.monotonic()
        self.restart_at: float | None = None
        self.ready, self.complaint = False, ""
        # -P keeps the user's own modules off the path. A new session keeps Ctrl-C away, so that we choose the order.
        command = [sys.executable, "-P", "-m", "drivewatch_services.live.child", self.process.name]
        self.popen = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
        )
        self.listener = threading.Thread(target=self._converse, args=(self.popen,), daemon=True)
        self.listener.start()

    def _converse(self, popen: subprocess.Popen[str]) -> None:
        assert popen.stdin and popen.stdout
        with suppress(BrokenPipeError), popen.stdin, popen.stdout:
            print(json.dumps(self.settings.model_dump()), file=popen.stdin, flush=True)
            for line in popen.stdout:
                if line.strip() == READY:
                    self.ready = True
                else:
                    self.complaint = line.strip()

    def ending(self) -> str | None:
        """How it ended, or None while it runs."""
        if (status := self.popen.poll()) is None:
            return None
        self.listener.join(1)
        return self.complaint or (f"killed by signal {-status}" if status < 0 else f"ended with status {status}")

    def keep_alive(self, say: Callable[[str], None]) -> None:
        now = time.monotonic()
        if self.restart_at is not None:
            if now >= self.restart_at:
                self.start()
        elif ending := self.ending():
            if now - self.started > 2 * LONGEST_BACK_OFF_S:
                self.back_off_s = FIRST_BACK_OFF_S
            say(f"{self.process.name}: {ending}; restarting in {self.back_off_s:g} s")
            self.restart_at = now + self.back_off_s
            self.back_off_s = min(2 * self.back_off_s, LONGEST_BACK_OFF_S)


def launch(settings: Settings, stop: threading.Event) -> None:
    """Run the whole system until the source ends or `stop` is set."""
    if settings.recording.path and Path(settings.recording.path).exists():
        raise UserError(f"{settings.recording.path} already exists; choose another name for the recording")
    wanted, narrator = processes_for(settings), Narrator()
    children: dict[str, Child] = {}

    def start(stage: int) -> None:
        children.update({process.name: Child(process, settings) for process in wanted if process.stage == stage})
        _await_ready(list(children.values()), stop)

    try:
        first, *later = sorted({process.stage for process in wanted})
        start(first)
        if stop.is_set():
            return
        with closing(Bus(settings.bus, Narrator.INPUTS)) as bus:
            for stage in later:
                if not stop.is_set():
                    start(stage)
            if stop.is_set():
                return
            narrator.say("Running: " + ", ".join(f"{name} (pid {child.popen.pid})" for name, child in children.items()))
            narrator.say(f"Alarms are on {settings.bus.gateway}. Ctrl-C stops everything.")
            while not stop.is_set() and not _source_ended(children[BRIDGE]):
                narrator.show(bus.receive(0.05))
                for child in children.values():
                    if child.process.name != BRIDGE or child.restart_at or (child.popen.returncode or 0) < 0:
                        child.keep_alive(narrator.say)
            _stop([children[BRIDGE]])
            time.sleep(DRAIN_S)  # the last frames' verdicts are still on their way
            narrator.show(bus.receive(0))
            narrator.sum_up()
    finally:
        # The recorder goes after those it records, and the proxy after everyone.
        _stop([child for name, child in children.items() if name not in (RECORDER, PROXY)])
        _stop([child for name, child in children.items() if name == RECORDER])
        _stop(list(children.values()))


def _source_ended(bridge: Child) -> bool:
    """A bridge that was killed is restarted like any service. One that exits has ended, or has met bad input."""
    status = bridge.popen.poll()
    if status is not None and status > 0:
        raise UserError(f"{BRIDGE}: {bridge.ending()}")
    return status == 0


def _await_ready(children: list[Child], stop: threading.Event) -> None:
    while not stop.is_set() and (waiting := [child for child in children if not child.ready]):
        for child in waiting:
            if (ending := child.ending()) and not child.ready:
                raise UserError(f"{child.process.name}: {ending}")
            if time.monotonic() - child.started > READY_WITHIN_S:
                raise UserError(f"{child.process.name} was not ready within {READY_WITHIN_S:g} s")
        time.sleep(0.01)


def _stop(children: list[Child]) -> None:
    for child in children:
        child.popen.terminate()
    deadline = time.monotonic() + GRACE_S
    for child in children:
        try:
            child.popen.wait(max(0.0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            child.popen.kill()
            child.popen.wait()
