"""The guarded loop in one process, with no sockets."""

from collections import deque
from itertools import chain
from pathlib import Path
from typing import Any

from drivewatch.images import Channels
from drivewatch.messages import DEFAULT_VEHICLE
from drivewatch.settings import Settings, load_settings
from drivewatch_guard import Guard
from drivewatch_pipeline.lockstep import LockStep, closed_loop_specs
from drivewatch_pipeline.outputs import PathLike
from drivewatch_sim.external import ExternalSource


class LockStepConnection:
    """Stands in for a guard's connection: it runs the table's nodes on each request, there and then."""

    def __init__(self, settings: Settings) -> None:
        self.source, self.runner = ExternalSource(settings), LockStep(closed_loop_specs(settings))
        self.replies: deque[bytes] = deque()

    def send(self, parts: list[Any], timeout_s: float) -> bool:
        # The host's clock stands still here, since nothing can be late.
        messages = list(chain.from_iterable(self.source.take([(b"", parts)], now=0.0)))
        self.source.answer(self.runner.publish(messages, now=0.0))
        self.replies.extend(reply.data for reply in self.source.replies)
        self.source.replies.clear()
        return True

    def receive(self, timeout_s: float) -> bytes | None:
        return self.replies.popleft() if self.replies else None

    def close(self) -> None:
        """Does nothing, since nothing is open."""


class LocalGuard(Guard):
    """A `Guard` that runs the scene monitor and the supervisor in your own process. It publishes no alarms."""

    def __init__(self, bundle: PathLike | Settings, vehicle: str = DEFAULT_VEHICLE, *, channels: Channels) -> None:
        """Takes a bundle's folder, or settings, which can also name several cameras."""
        settings = bundle if isinstance(bundle, Settings) else load_settings(bundle=Path(bundle))
        self._settings = settings.model_copy(deep=True)
        self._settings.source.kind, self._settings.recording.path = "external", ""
        super().__init__("", vehicle, channels=channels)

    def _connect(self, address: str) -> LockStepConnection:
        return LockStepConnection(self._settings)
