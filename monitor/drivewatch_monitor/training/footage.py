"""Drives prepared for fitting: split into training and held-out stretches, and sampled within bounded memory."""

import math
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, replace

import numpy as np

from drivewatch import nominal_sheet
from drivewatch.drives.drive import Drive, Sample
from drivewatch.drives.nominal import read_image, refuse_shift
from drivewatch.errors import UserError
from drivewatch.images import Image, Size, decode, resize, size_of
from drivewatch.progress import ProgressBar
from drivewatch_monitor.training.splits import Split, Stretch, split_by_blocks

MIN_FRAMES = 200
HELD_OUT_ONE_IN = 3
DRIVES_TO_SPLIT_WHOLE = 9
BLOCKS = 24
MAX_BLOCK_FRAMES = 600
GUARD_FRAMES = 20
MEMORY_BYTES = 600 * 2**20
CALIBRATION_PREFIX = "calibration-"
"""Drives whose names begin with this are separate passes over the same places, and are the held-out side."""


NOWHERE = Stretch(0, 0, 0)


@dataclass(frozen=True)
class TrainingFrame:
    """A frame's image and labels, with the stretch that it came from."""

    image: Image
    steering: float | None
    factors: dict[str, float]
    time: float = 0.0
    stretch: Stretch = NOWHERE


def split(lengths: list[int], seed: int) -> Split:
    """Holds a third of the footage out: whole drives where there are many, and otherwise blocks."""
    if len(lengths) >= DRIVES_TO_SPLIT_WHOLE:
        chosen = np.random.default_rng(seed).permutation(len(lengths))[::HELD_OUT_ONE_IN]
        if 0.2 <= sum(lengths[drive] for drive in chosen) / sum(lengths) <= 0.5:
            whole = [Stretch(drive, 0, length) for drive, length in enumerate(lengths)]
            return Split([s for s in whole if s.drive not in chosen], [s for s in whole if s.drive in chosen])
    size = int(np.clip(sum(lengths) // BLOCKS, MIN_FRAMES // 6, MAX_BLOCK_FRAMES))
    return split_by_blocks(lengths, size, min(GUARD_FRAMES, size // 5), HELD_OUT_ONE_IN)


class Footage:
    """Reads drives for fitting, split into training and held-out stretches."""

    def __init__(self, drives: list[Drive], seed: int, track: ProgressBar) -> None:
        self.drives, self.seed, self.track = drives, seed, track
        self.lengths = [drive.count() for drive in drives]
        self._require(sum(self.lengths), MIN_FRAMES, "frames")
        whole = [Stretch(number, 0, length) for number, length in enumerate(self.lengths)]
        passes = [each for each in whole if drives[each.drive].path.name.startswith(CALIBRATION_PREFIX)]
        self.has_calibration_passes = 0 < len(passes) < len(whole)
        if self.has_calibration_passes:
            self.training, self.held_out = [each for each in whole if each not in passes], passes
        else:
            self.training, self.held_out = split(self.lengths, seed)
        self.stretches = sorted(self.training + self.held_out)
        self.factor_ranges: dict[str, tuple[float, float]] = {}
        """The labelled range of each factor, known once the training stretches have been read."""
        self.thumbnails: list[Image] = []
        firsts = [(drive, sample) for drive in drives if (sample := next(drive.samples(), None))]
        self.camera: Size = size_of(decode(firsts[0][1].frame.jpeg))
        for drive, sample in firsts:
            self.image(drive, sample)

    @staticmethod
    def _require(found: int, least: int, what: str) -> None:
        if found < least:
            raise UserError(f"the drives hold {found} {what}, and fitting needs at least {least}")

    def image(self, drive: Drive, sample: Sample, size: Size | None = None) -> Image:
        """Returns the sample's image, read as a running monitor reads it: at this size, or else at the camera's."""
        return read_image(drive, sample, self.camera, size)

    def samples(self, stretches: list[Stretch]) -> Iterator[tuple[Stretch, Sample]]:
        """Yields the stretches' samples in order, each with its stretch."""
        for number, drive in enumerate(self.drives):
            ahead = [stretch for stretch in reversed(stretches) if stretch.drive == number]
            for index, sample in enumerate(drive.samples() if ahead else ()):
                refuse_shift(drive, sample)
                for name, value in sample.factors.items():
                    low, high = self.factor_ranges.get(name, (value, value))
                    self.factor_ranges[name] = (min(low, value), max(high, value))
                if ahead and index >= ahead[-1].stop:
                    ahead.pop()
                if ahead and index >= ahead[-1].start:
                    yield ahead[-1], sample

    def images(
        self, stretches: list[Stretch], label: str, size: Size | None = None, most: int | None = None
    ) -> Iterator[TrainingFrame]:
        """Yields the stretches' frames in order: all of them, or a uniform sample of `most`."""
        total = sum(stretch.stop - stretch.start for stretch in stretches)
        chosen: Container[int] = range(total)
        if most is not None and most < total:
            chosen = set(np.random.default_rng(self.seed).choice(total, most, replace=False).tolist())
        for index, (stretch, sample) in enumerate(self.track(self.samples(stretches), label, total)):
            if index in chosen:
                image = self.image(self.drives[stretch.drive], sample, size)
                yield TrainingFrame(image, sample.steering, sample.factors, sample.header.time, stretch)

    def examples(self, prepare: Callable[[Image], Image], label: str, held_out: bool = False) -> list[TrainingFrame]:
        """Returns a uniform sample of one side of the split, as large as fits in `MEMORY_BYTES`."""
        stretches = self.held_out if held_out else self.training
        room = MEMORY_BYTES // prepare(np.zeros((*self.camera[::-1], 3), np.uint8)).nbytes
        examples = list(self._sample(stretches, label, None, room, prepare))
        self._require_readable(len(examples), held_out)
        return examples

    def sample_at(self, size: Size, most: int) -> list[TrainingFrame]:
        """Returns a uniform sample of both sides of the split, read at this size."""
        examples = list(self._sample(self.stretches, "Reading frames", size, most, lambda image: image))
        for held_out in (False, True):
            self._require_readable(sum((each.stretch in self.held_out) == held_out for each in examples), held_out)
        return examples

    def _require_readable(self, found: int, held_out: bool) -> None:
        self._require(found, MIN_FRAMES // 10, f"readable frames {'to hold out' if held_out else 'to train on'}")

    def _sample(
        self, stretches: list[Stretch], label: str, size: Size | None, most: int, prepare: Callable[[Image], Image]
    ) -> Iterator[TrainingFrame]:
        """Yields prepared examples. The first sample that is taken also gives the thumbnails."""
        count = min(most, sum(stretch.stop - stretch.start for stretch in stretches))
        thumbnails = []
        for index, example in enumerate(self.images(stretches, label, size, most)):
            if index % math.ceil(count / nominal_sheet.FRAMES) == 0:
                thumbnails.append(resize(example.image, nominal_sheet.thumbnail_size(self.camera)))
            yield replace(example, image=prepare(example.image))
        self.thumbnails = self.thumbnails or thumbnails
