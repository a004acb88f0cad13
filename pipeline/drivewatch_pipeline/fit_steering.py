"""Training DAVE-II and the steering monitor, each in a process of its own, while the scene monitor is fitted.

Their layers are small. One process with a thread for each core gains little, and spins when CARLA needs a core too.
"""

import copy
import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, as_completed
from functools import partial
from typing import Any, TypeVar

import numpy as np

from drivewatch.bundle import CONTROLLER_INPUT, CONTROLLER_MODEL
from drivewatch.errors import UserError
from drivewatch.images import Image
from drivewatch.manifest import ControllerTraining, SteeringPart
from drivewatch.models import Network
from drivewatch.progress import no_progress
from drivewatch_monitor.training.footage import Footage, TrainingFrame
from drivewatch_pipeline.workers import Workers

log = logging.getLogger(__name__)
LEAST_STEERING_LABELS = 16
MOST_THREADS = 4
T = TypeVar("T")
Files = dict[str, bytes]


class SteeringFits:
    """Starts the fits that are asked for, and gathers their parts of the bundle."""

    def __init__(
        self, footage: Footage, workers: Workers, controller: bool, steering: bool, budget: float, steps: int | None
    ) -> None:
        self.shown_track, silent = footage.track, copy.copy(footage)
        silent.track, threads = no_progress, min(MOST_THREADS, max(1, workers.cores // 3))

        def start(job: Callable[[], T]) -> Future[T]:
            return workers.start(partial(_with_threads, threads, job))

        self.controller = start(partial(_fit_controller, silent, steps)) if controller else None
        fit_monitor = partial(_fit_monitor, silent, budget, steps, required=steering)
        self.monitor = start(fit_monitor) if controller or steering else None
        self.jobs: list[Future[Any]] = [job for job in (self.controller, self.monitor) if job]

    def track(self, items: Iterable[T], label: str, total: int) -> Iterator[T]:
        """Shows the progress of other work, and breaks it off as soon as one of these fits has failed."""
        for item in self.shown_track(items, label, total):
            for job in self.jobs:
                if not job.done():  # in order, so that the controller's error is the one that is given
                    break
                job.result()
            yield item

    def parts(self) -> tuple[ControllerTraining | None, SteeringPart | None, Files]:
        """Waits for the fits, and returns what the manifest says of each, and their files."""
        if self.jobs:
            list(self.shown_track(as_completed(self.jobs), "Training to steer", len(self.jobs)))
        training, files = self.controller.result() if self.controller else (None, {})
        monitor = self.monitor.result() if self.monitor else None
        if isinstance(monitor, str):
            log.warning("The bundle gets no steering monitor: %s.", monitor)
        elif monitor:
            part, its_files = monitor
            return training, part, files | its_files
        return training, None, files


def _with_threads(threads: int, job: Callable[[], T]) -> T:
    import torch

    torch.set_num_threads(threads)
    return job()


def _fit_controller(footage: Footage, steps: int | None) -> tuple[ControllerTraining, Files]:
    """Trains DAVE-II, and measures its exported model on the held-out frames."""
    from drivewatch_controller import dave2
    from drivewatch_monitor.training.export import to_onnx

    steps = steps or dave2.STEPS
    inputs, labels = _steering_labels(footage.examples(CONTROLLER_INPUT.prepare, "Reading steering"))
    model = to_onnx(dave2.train_dave2(inputs, labels, steps, footage.seed, footage.track), picture=inputs[0])
    inputs, labels = _steering_labels(footage.examples(CONTROLLER_INPUT.prepare, "Checking DAVE-II", held_out=True))
    network = Network(model)
    error = np.mean([abs(network(image)[0] - label) for image, label in zip(inputs, labels, strict=True)])
    return ControllerTraining(steps=steps, held_out_error=float(error)), {CONTROLLER_MODEL: model}


def _fit_monitor(
    footage: Footage, budget: float, steps: int | None, required: bool
) -> tuple[SteeringPart, Files] | str:
    """Fits the steering monitor. If it could raise no alarm, it returns the reason instead."""
    from drivewatch_monitor.training.steering import fit, network

    try:
        part, files = fit.fit_steering(footage, budget, steps or network.STEPS)
    except fit.NoSteering as error:
        if required:
            raise
        return str(error)
    return (part, files) if part.channels else "on these drives, none of its checks can keep the budget"


def _steering_labels(frames: list[TrainingFrame]) -> tuple[list[Image], list[float]]:
    """Returns the images that have a steering label, and those labels."""
    labels = [frame.steering for frame in frames if frame.steering is not None]
    if len(labels) < LEAST_STEERING_LABELS:
        raise UserError(
            "--controller needs steering labels throughout: recordings of a simulator, "
            "or a .csv beside each video with the columns frame and steering"
        )
    if (largest := max(map(abs, labels))) > 1:
        raise UserError(f"steering labels must be shares of full lock, from -1 to 1, but one has the size {largest:g}")
    return [frame.image for frame in frames if frame.steering is not None], labels
