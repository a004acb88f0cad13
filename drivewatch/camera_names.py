"""What the name of a topic, a folder or a series of files says about its camera."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from drivewatch.errors import UserError

NOT_COLOUR = {
    *("bev", "depth", "depths", "disp", "disparity", "dvs", "gt", "hdmap", "instance", "label", "labels", "lidar"),
    *("mask", "masks", "normals", "seg", "segmentation", "segs", "sem", "semantic", "semantics", "semseg", "topdown"),
}
"""Words for pictures that are no photographs."""
_NOT_COLOUR_RUN_TOGETHER = re.compile(r"depth(?!ai)|semantic|segmentation|optical.?flow|^flow$")
FRONT = {"center", "centre", "forward", "front", "main"}
OTHER_VIEWS = {"augmented", "back", "cabin", "down", "fisheye", "left", "rear", "right", "side", "tele", "top", "wide"}
PLAIN = {
    *("bit", "cam", "camera", "color", "colour", "flow", "frames", "image", "images", "img", "imgs", "optical", "out"),
    *("raw", "rect", "rgb", "ring", "stereo"),
}
KITTI_LEFT_COLOUR = ("image_02", "image_2")


def words_in(name: str) -> set[str]:
    """Returns a name's words in lower case, whether they are set apart by signs, digits or capitals."""
    apart = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return set(re.findall(r"[^\W\d_]+", apart.lower()))


def is_colour(name: str) -> bool:
    """Says whether a name may be that of photographs."""
    return not (words_in(name) & NOT_COLOUR or _NOT_COLOUR_RUN_TOGETHER.search(name.lower()))


def names_a_camera(name: str) -> bool:
    """Says whether a name is that of a camera or of a kind of picture, and so not that of a drive."""
    words = words_in(name)
    return bool(words) and words <= NOT_COLOUR | FRONT | OTHER_VIEWS | PLAIN


class Choice(NamedTuple):
    """The camera that is read, with what there is to say about the others."""

    name: str
    remarks: list[str]
    notes: list[str]
    """They name the colour cameras that were left out without being asked to."""


def choose_camera(path: Path, names: Collection[str], wanted: str) -> Choice:
    """Returns the wanted camera, or else the obvious one. Raises UserError with all names if there is none."""
    listed = ", ".join(sorted(names))
    if wanted:
        found = _matching(names, wanted)
        if len(found) != 1:
            raise UserError(f"{path} has {'more than one' if found else 'no'} camera '{wanted}'; it has {listed}")
        return Choice(found[0], [], [])
    colour = [name for name in names if is_colour(name)] or list(names)
    forward = [name for name in colour if not words_in(name) & OTHER_VIEWS]
    front = [name for name in forward if words_in(name) & FRONT or name in KITTI_LEFT_COLOUR]
    rgb = [name for name in forward if words_in(name) & {"rgb", "color", "colour"}]
    plain = forward if all(map(names_a_camera, colour)) else []
    obvious = next((each[0] for each in (colour, front, rgb, plain) if len(each) == 1), None)
    if obvious is None:
        raise UserError(f"{path} holds several cameras or series of images: {listed}; choose one with --camera")
    if others := sorted(set(colour) - {obvious}):
        return Choice(obvious, [], [f"read {obvious}, and passed over {', '.join(others)}; choose with --camera"])
    return Choice(obvious, [f"of its {listed}, just {obvious} was read"] if len(names) > 1 else [], [])


def has_part(name: str, part: str) -> bool:
    """Says whether a name has this part, set apart from the rest by signs."""
    return bool(re.search(rf"(?<![^\W_]){re.escape(part.lower())}(?![^\W_])", name.lower()))


def _matching(names: Collection[str], wanted: str) -> list[str]:
    """Returns the names that are the wanted one, or else those that have it as a part, with the likeliest alone."""
    key = wanted.strip("/").lower()
    if exact := [name for name in names if name.strip("/").lower() == key]:
        return exact
    found = [name for name in names if has_part(name, key)]
    found = [name for name in found if is_colour(name)] or found
    return [name for name in found if not (words_in(name) - words_in(wanted)) & OTHER_VIEWS] or found
