"""Splitting drives and image sets into training and held-out stretches.

Neighbouring frames are near copies, so a split by frame would calibrate on what a network has memorised.
"""

from typing import NamedTuple


class Stretch(NamedTuple):
    """Frames `start` to `stop` - 1 of one drive, counted in the order read."""

    drive: int
    start: int
    stop: int


class Split(NamedTuple):
    """The stretches to train on, and those that are held out."""

    training: list[Stretch]
    held_out: list[Stretch]


def split_by_blocks(lengths: list[int], size: int, guard: int, held_out_one_in: int) -> Split:
    """Cuts drives into blocks and holds every nth out. On each side of that, `guard` frames go unused."""
    blocks = [
        Stretch(drive, start, min(start + size, length))
        for drive, length in enumerate(lengths)
        for start in range(0, length, size)
    ]
    split = Split([], [])
    for index, block in enumerate(blocks):
        place = index % held_out_one_in
        if place == 1:
            split.held_out.append(block)
            continue
        drive, start, stop = block
        if place == 2 and start > 0:
            start += guard
        elif start > 0:  # it goes on from the training block before
            start = split.training.pop().start
        if place == 0 and stop < lengths[drive]:
            stop -= guard
        split.training.append(Stretch(drive, start, stop))
    return Split([stretch for stretch in split.training if stretch.start < stretch.stop], split.held_out)
