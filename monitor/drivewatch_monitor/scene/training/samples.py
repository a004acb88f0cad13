"""Drawing augmented pictures and running the trunk on them, on all cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from drivewatch.images import Image
from drivewatch.manifest import Region
from drivewatch.progress import Track
from drivewatch_monitor.scene.encoder import TRUNK, VIEW, Array, Features, Trunk
from drivewatch_monitor.scene.view import trunk_view

CHUNK = 50
MOST_THREADS = 8
T = TypeVar("T")
R = TypeVar("R")


def in_chunks(work: Callable[[list[T]], R], items: Iterable[T]) -> Iterator[R]:
    """Maps chunks of the items in order on several threads, and reads no further ahead than they need."""
    threads, remaining = min(MOST_THREADS, os.cpu_count() or 1), iter(items)
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        while chunk := list(islice(remaining, CHUNK)):
            pending.append(pool.submit(work, chunk))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (each.result() for each in pending)


@dataclass(frozen=True)
class Samples:
    """The trunk's features of some pictures, as in `Features`, with each unit's target."""

    scene: Tensor
    extremes: Tensor
    road: Tensor
    cells: Tensor
    targets: Tensor

    @property
    def inputs(self) -> Tensor:
        """What the β-VAE reads."""
        return torch.cat([self.scene, self.extremes], dim=1)


class Sampler:
    def __init__(self, masks: list[Region], seed: int, track: Track) -> None:
        self.model = TRUNK.read_bytes()
        self.trunk, self.masks, self.track = Trunk(self.model), masks, track
        self.seeds = np.random.SeedSequence(seed)

    def features(self, canvases: Iterable[Image]) -> Features:
        each = [self.trunk(trunk_view(canvas, VIEW, self.masks)) for canvas in canvases]
        return Features(*map(np.concatenate, zip(*each, strict=True)))

    def draw(
        self, make: Callable[[int, Generator], tuple[Image, Array]], count: int, label: str, cells: bool = False
    ) -> Samples:
        """`make` gives the picture and the targets of a sample by its number. The result depends on the seed alone."""
        (seed,) = self.seeds.spawn(1)

        def work(numbers: list[int]) -> list[Array]:
            rng = np.random.default_rng([*seed.generate_state(2), numbers[0]])
            canvases, targets = zip(*(make(number, rng) for number in numbers), strict=True)
            found = self.features(canvases)
            return [
                found.scene,
                found.extremes,
                found.road,
                found.cells[:, : None if cells else 0].copy(),
                np.array(targets),
            ]

        chunks = list(in_chunks(work, self.track(range(count), label, count)))
        return Samples(*(torch.from_numpy(np.concatenate(part)) for part in zip(*chunks, strict=True)))
