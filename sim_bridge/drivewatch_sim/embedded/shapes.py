"""Things beside and on the road, as coloured quadrilaterals in their own coordinates: x forward, y right, z up."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from drivewatch_sim.embedded.layout import Points

# A box's back, front, left, right and top, each clockwise as seen from outside, as indices into (low, high).
_FACES = np.array(
    [
        [(0, 0, 0), (0, 0, 1), (0, 1, 1), (0, 1, 0)],
        [(1, 1, 0), (1, 1, 1), (1, 0, 1), (1, 0, 0)],
        [(1, 0, 0), (1, 0, 1), (0, 0, 1), (0, 0, 0)],
        [(0, 1, 0), (0, 1, 1), (1, 1, 1), (1, 1, 0)],
        [(0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)],
    ]
)
_SHADES = np.array([0.9, 0.85, 0.72, 0.78, 1.0])
GLASS, TYRE = (70, 55, 45), (22, 22, 22)


@dataclass(frozen=True)
class Shape:
    """One or more objects, as coloured quadrilaterals."""

    quads: Points
    """(n, 4, 3), in the order of painting."""
    colours: Points
    """(n, 3), BGR."""
    anchors: Points
    """(n, 2): where each quad's object stands, by which objects are sorted in depth."""

    def placed(self, position: Points, heading: float) -> "Shape":
        """Returns the shape turned to a heading and moved to a position."""
        cos, sin = np.cos(heading), np.sin(heading)
        quads = self.quads @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) + (*position, 0)
        return Shape(quads, self.colours, self.anchors + position)


def join(shapes: list[Shape]) -> Shape:
    """Merges shapes into one, keeping their order of painting."""
    return Shape(
        *(np.concatenate([getattr(shape, part) for shape in shapes]) for part in ("quads", "colours", "anchors"))
    )


def box(low: ArrayLike, high: ArrayLike, colour: ArrayLike, faces: slice = slice(None), taper: float = 0) -> Shape:
    """Returns a shaded box between two corners.

    `taper` draws the top in from each side, by that share of the box's length and width.
    """
    corners = _FACES[faces].astype(float)
    corners[..., :2] += (1 - 2 * corners[..., :2]) * taper * corners[..., 2:]
    quads = np.asarray(low) + corners * np.subtract(high, low)
    return Shape(quads, np.outer(_SHADES[faces], np.asarray(colour)), np.zeros((len(quads), 2)))


def panel(bottom: tuple[float, float], top: tuple[float, float], colour: ArrayLike) -> Shape:
    """Returns a trapezium that faces oncoming drivers. Each edge is given as a height and a half width."""
    corners = [(0, -bottom[1], bottom[0]), (0, -top[1], top[0]), (0, top[1], top[0]), (0, bottom[1], bottom[0])]
    return Shape(np.array([corners], float), np.array([colour], float), np.zeros((1, 2)))


def tree(height: float, leaves: Points, conifer: bool) -> Shape:
    trunk = panel((0, 0.25), (0.4 * height, 0.18), (40, 58, 80))
    if conifer:
        crown = [((0.2, 0.26), (0.7, 0.05)), ((0.5, 0.19), (1, 0))]
    else:
        crown = [((0.3, 0.14), (0.5, 0.33)), ((0.5, 0.33), (0.8, 0.3)), ((0.8, 0.3), (1, 0.1))]
    tiers = [
        panel((low * height, wide * height), (high * height, narrow * height), leaves * (0.85 + 0.12 * tier))
        for tier, ((low, wide), (high, narrow)) in enumerate(crown)
    ]
    return join([trunk, *tiers])


def house(side: float, height: float, walls: Points, roof: Points) -> Shape:
    half = side / 2
    parts = [box((-half, -half, 0), (half, half, height), walls, slice(4))]
    for at in (-0.6 * half, 0.25 * half):
        parts.append(box((-half, at, height - 2), (half, at + 0.35 * half, height - 0.8), GLASS, slice(1)))
        parts.append(box((at, -half, height - 2), (at + 0.35 * half, half, height - 0.8), GLASS, slice(2, 4)))
    eaves = half + 0.4
    return join([*parts, box((-eaves, -eaves, height), (eaves, eaves, height + 2.2), roof, slice(4), taper=0.4)])


def rock(side: float, colour: Points) -> Shape:
    return box((-side, -side, 0), (side, side, 1.3 * side), colour, taper=0.25)


@functools.lru_cache(maxsize=64)
def car(paint: tuple[float, float, float], height: float) -> Shape:
    parts = [box((-2.1, y, 0), (2.1, y + 0.3, 0.4), TYRE, slice(4)) for y in (-0.95, 0.65)]
    parts.append(box((-2.5, -1, 0.3), (2.5, 1, 0.62 * height), paint))
    parts.append(box((-2.0, -0.92, 0.62 * height), (1.2, 0.92, height - 0.06), GLASS, slice(4), taper=0.1))
    parts.append(box((-1.7, -0.75, height - 0.06), (0.9, 0.75, height), paint))
    for y in (-0.92, 0.52):
        parts.append(box((-2.5, y, 0.62), (2.5, y + 0.4, 0.8), (30, 30, 215), slice(1)))
        parts.append(box((-2.5, y, 0.62), (2.5, y + 0.4, 0.8), (225, 245, 250), slice(1, 2)))
    return join(parts)
