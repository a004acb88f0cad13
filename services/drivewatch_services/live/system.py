"""All services, each as its own process: started in stages, restarted when they die or hang, and stopped in order."""

import json
import logging
import re
import subprocess
import sys
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from drivewatch.bus import Bus
from drivewatch.errors import UserError
from drivewatch.messages import Heartbeat, Message
from drivewatch.node import NodeSpec
from drivewatch.settings import Settings
from drivewatch.topics import HEARTBEAT
from drivewatch_pipeline.table import BRIDGE
from drivewatch_services.live.child import GRACE_S, READY
from drivewatch_services.live.services import PROXY, RECORDER, enabled_services
from drivewatch_services.live.starvation import StarvationClock

log = logging.getLogger(__name__)
READY_WITHIN_S = 60.0
FIRST_BACK_OFF_S, LONGEST_BACK_OFF_S = 0.5, 16.0
HUNG_S = 4.0
"""The silence after which a service counts as hung, beyond its time for one frame and its waits for a core."""
DRAIN_S = 0.3
POLL_S = 0.11


class Child:
    """One service's process, which is restarted with exponential back-off."""

    def __init__(self, spec: NodeSpec, settings: Settings) -> None:
        self.spec, self.settings = spec, settings
        self.back_off_s = FIRST_BACK_OFF_S
        self.start()

    def start(self) -> None:
        """Starts the process, without waiting for it to be ready."""
        self.started = self.heard = time.monotonic()
        self.restart_at: float | None = None
        self.ready_s: float | None = None
        """How long it took to be ready, by its own stamp: a busy launcher may read that much later."""
        self.error = ""
        # -P keeps the user's own modules off the path. Its own group keeps Ctrl-C away, so that we choose the order.
        # Its own session would too, but Linux shares the cores evenly between sessions, whatever their niceness.
        command = [sys.executable, "-P", "-m", "drivewatch_services.live.child", self.spec.name]
        self.popen = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, process_group=0
        )
        self.starvation = StarvationClock(self.popen.pid)
        self.listener = threading.Thread(target=self._exchange_lines, args=(self.popen,), daemon=True)
        self.listener.start()

    def _exchange_lines(self, popen: subprocess.Popen[str]) -> None:
        """Sends the process its settings, then reads its output for `ready` or an error."""
        assert popen.stdin and popen.stdout
        with suppress(BrokenPipeError), popen.stdin, popen.stdout:
            print(json.dumps(self.settings.model_dump()), file=popen.stdin, flush=True)
            for line in popen.stdout:
                if ready := re.fullmatch(rf"{READY} (\d+\.\d+)", line.strip()):
                    self.heard = time.monotonic()
                    self.ready_s = float(ready[1]) - self.started
                else:
                    self.error = line.strip()

    @property
    def working(self) -> bool:
        """Whether the process has become ready, and still runs."""
        return self.ready_s is not None and self.popen.poll() is None

    def exit_reason(self) -> str | None:
        """Returns why the process ended, or None while it runs."""
        if (status := self.popen.poll()) is None:
            return None
        self.listener.join(1)
        return self.error or (f"killed by signal {-status}" if status < 0 else f"ended with status {status}")

    def silent_s(self) -> float:
        """Returns the time since it was started or last heard, without the time that it waited for a core."""
        now = time.monotonic()
        self.heard = min(now, self.heard + self.starvation.lap_s())
        return now - self.heard

    def kill_as_hung(self) -> None:
        self.error = "it stopped answering"
        self.popen.kill()
        self.popen.wait()

    def keep_alive(self) -> None:
        """Restarts an ended process after its back-off, and kills one that takes too long to be ready."""
        now = time.monotonic()
        if self.restart_at is not None:
            if now >= self.restart_at:
                self.start()
        elif reason := self.exit_reason():
            if now - self.started > 2 * LONGEST_BACK_OFF_S:
                self.back_off_s = FIRST_BACK_OFF_S
            log.error("%s: %s; restarting in %g s", self.spec.name, reason, self.back_off_s)
            self.restart_at = now + self.back_off_s
            self.back_off_s = min(2 * self.back_off_s, LONGEST_BACK_OFF_S)
        elif self.ready_s is None and self.silent_s() > READY_WITHIN_S:
            self.kill_as_hung()


class System:
    """Starts, supervises and stops the processes of a live run."""

    def __init__(self, settings: Settings, stop: threading.Event) -> None:
        self.settings, self.stop = settings, stop
        self.children: dict[str, Child] = {}
        self.bus: Bus | None = None
        self.polled = time.monotonic()

    def start(self, inputs: Collection[str], only: Collection[str] | None = None) -> None:
        """Starts all services, or `only` some, and waits for them. `poll` hands over the topics `inputs`."""
        if self.settings.recording.path and Path(self.settings.recording.path).exists():
            raise UserError(f"{self.settings.recording.path} already exists; choose another name for the recording")
        wanted = [spec for spec in enabled_services(self.settings) if only is None or spec.name in only]
        for stage in sorted({spec.stage for spec in wanted}):
            if not self.stop.is_set():
                self.children |= {each.name: Child(each, self.settings) for each in wanted if each.stage == stage}
                self._await_ready()
            if not self.stop.is_set():
                self.bus = self.bus or Bus(self.settings.bus, [*inputs, HEARTBEAT])

    def _await_ready(self) -> None:
        while not self.stop.is_set() and (waiting := [each for each in self.children.values() if each.ready_s is None]):
            for child in waiting:
                if (reason := child.exit_reason()) and child.ready_s is None:
                    raise UserError(f"{child.spec.name}: {reason}")
                if child.silent_s() > READY_WITHIN_S:
                    raise UserError(f"{child.spec.name} was not ready within {READY_WITHIN_S:g} s")
            time.sleep(0.01)

    @property
    def running(self) -> bool:
        """Whether the run goes on. Raises if the bridge exited with an error.

        A bridge that was killed is restarted like any service. One that exits has ended, or has met bad input.
        """
        if self.stop.is_set():
            return False
        status = self.children[BRIDGE].popen.poll()
        if status is not None and status > 0:
            raise UserError(f"{BRIDGE}: {self.children[BRIDGE].exit_reason()}")
        return status != 0

    def poll(self) -> list[Message]:
        """Waits briefly, restarts dead or hung services, and returns the messages that have arrived.

        Messages are taken in batches, so that the launcher does not wake with the services on each frame.
        """
        assert self.bus
        time.sleep(POLL_S)
        messages = self.bus.receive(0)
        before, now = self.polled, time.monotonic()
        self.polled, proxy = now, self.children[PROXY]
        for beat in messages:
            if isinstance(beat, Heartbeat) and beat.service in self.children:
                proxy.heard = self.children[beat.service].heard = now
        if proxy.working and now - before < 1 and proxy.silent_s() > HUNG_S - 1:
            proxy.kill_as_hung()
        for name, child in self.children.items():
            if now - before >= 1 or not proxy.working:  # the silence is this process's own, or the proxy's
                child.heard = now
            elif child.working and child is not proxy and child.silent_s() > HUNG_S + child.spec.timeout_s:
                child.kill_as_hung()
            if name != BRIDGE or child.restart_at or (child.popen.returncode or 0) < 0:
                child.keep_alive()
        return messages

    def end_source(self) -> list[Message]:
        """Stops the bridge, and returns the answers to its last frames."""
        assert self.bus
        self._stop([BRIDGE])
        time.sleep(DRAIN_S)
        return self.bus.receive(0)

    def close(self) -> None:
        """Stops all services: the recorder after those that it records, and the proxy last."""
        if self.bus:
            self.bus.close()
        for names in (self.children.keys() - {RECORDER, PROXY}, [RECORDER], [PROXY]):
            self._stop(names)

    def _stop(self, names: Collection[str]) -> None:
        """Terminates these services, and kills any that outlasts its grace period."""
        children = [child for name, child in self.children.items() if name in names]
        for child in children:
            child.popen.terminate()
        began = time.monotonic()
        for child in children:
            try:
                child.popen.wait(max(0.0, began + GRACE_S + child.spec.timeout_s - time.monotonic()))
            except subprocess.TimeoutExpired:
                child.popen.kill()
                child.popen.wait()
