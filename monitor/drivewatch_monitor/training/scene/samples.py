"""Drawing augmented images and running the trunk on them, on all cores."""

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

from drivewatch.arrays import Array
from drivewatch.images import Image
from drivewatch.manifest import Region
from drivewatch.models import InputSpec
from drivewatch.progress import ProgressBar
from drivewatch_monitor.scene.encoder import INPUT_SIZE, TRUNK, Features, Trunk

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
    """The trunk's features of some images, as in `Features`, with each unit's target."""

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
    """Draws training images and computes the trunk's features of them."""

    def __init__(self, masks: list[Region], seed: int, track: ProgressBar) -> None:
        self.model = TRUNK.read_bytes()
        self.trunk, self.input, self.track = Trunk(self.model), InputSpec(INPUT_SIZE, masks=tuple(masks)), track
        self.seeds = np.random.SeedSequence(seed)

    def features(self, images: Iterable[Image]) -> Features:
        each = [self.trunk(self.input.prepare(image)) for image in images]
        return Features(*map(np.concatenate, zip(*each, strict=True)))

    def draw(
        self, make: Callable[[int, Generator], tuple[Image, Array]], count: int, label: str, cells: bool = False
    ) -> Samples:
        """Returns `count` samples. The result depends on the seed alone.

        `make` gives the image and the targets of a sample by its number.
        """
        (seed,) = self.seeds.spawn(1)

        def work(numbers: list[int]) -> list[Array]:
            rng = np.random.default_rng([*seed.generate_state(2), numbers[0]])
            images, targets = zip(*(make(number, rng) for number in numbers), strict=True)
            found = self.features(images)
            return [
                found.scene,
                found.extremes,
                found.road,
                (found.cells if cells else found.cells[:, :0]).copy(),
                np.array(targets),
            ]

        chunks = list(in_chunks(work, self.track(range(count), label, count)))
        return Samples(*(torch.from_numpy(np.concatenate(part)) for part in zip(*chunks, strict=True)))
