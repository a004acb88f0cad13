"""Labelled images from folders and recordings, and their split into separated blocks."""

import math
from pathlib import Path

from drivewatch.drives import open_drives
from drivewatch.errors import UserError
from drivewatch_monitor.training.datasets.folder import read_folder
from drivewatch_monitor.training.datasets.image import LabelledImage
from drivewatch_monitor.training.splits import split_by_blocks

FRAMES_APART = 10
MOST_RECORDED_IMAGES = 3000
BLOCKS, LEAST_BLOCK = 20, 4
HELD_OUT_ONE_IN = 4


def read_labelled(paths: list[Path], notes: list[str]) -> list[LabelledImage]:
    """Returns the labelled images of folders and recordings.

    `notes` gains a line for whatever was left out or assumed.
    """
    images: list[LabelledImage] = []
    recordings = []
    for path in {path.resolve(): path for path in paths}.values():
        if not path.exists():
            raise UserError(f"{path} does not exist")
        if path.suffix.lower() == ".mcap" or any(path.glob("*.mcap")):
            recordings.append(path)
        else:
            images += read_folder(path, notes)
    drives = open_drives(recordings, camera=None)
    apart = max(FRAMES_APART, math.ceil(sum(drive.count() for drive in drives) / MOST_RECORDED_IMAGES))
    with_boxes = set()  # in CARLA, only a recording's main camera has any
    for drive in drives:
        before = len(images)
        for index, sample in enumerate(drive.samples()):
            if sample.boxes is not None and index % apart == 0:
                images.append(LabelledImage(f"{drive.path}#{sample.frame.frame}", sample.frame.jpeg, sample.boxes))
        if len(images) == before and drive.path not in with_boxes:
            raise UserError(f"{drive.path} holds no true boxes; `drivewatch collect` records them")
        with_boxes.add(drive.path)
        notes += [f"{drive.path}: {note}" for note in drive.notes]
    return images


def split_blocks(images: list[LabelledImage]) -> tuple[list[LabelledImage], list[list[LabelledImage]]]:
    """Returns training images, and held-out blocks of images.

    Neighbouring images show the same cars, so a gap lies between the two kinds.
    """
    size = max(LEAST_BLOCK, math.ceil(len(images) / BLOCKS))
    split = split_by_blocks([len(images)], size, min(10, size // 10), HELD_OUT_ONE_IN)
    training = [image for stretch in split.training for image in images[stretch.start : stretch.stop]]
    return training, [images[stretch.start : stretch.stop] for stretch in split.held_out]
