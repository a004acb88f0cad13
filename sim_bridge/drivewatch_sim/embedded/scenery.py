"""What the land beside the road looks like."""

from dataclasses import dataclass

import numpy as np

from drivewatch.errors import UserError
from drivewatch_sim.embedded import shapes
from drivewatch_sim.embedded.layout import LANE_WIDTH_M, Layout

Colour = tuple[int, int, int]
PLOT_M = 40


@dataclass(frozen=True)
class Scenery:
    """The colours and contents of a landscape. Colours are BGR, and counts are means per plot."""

    ground: Colour
    verge: Colour
    road: Colour
    hills: Colour
    leaves: Colour
    trees: float
    conifer_share: float
    houses: float = 0
    rocks: float = 0


SCENERIES = {
    "meadow": Scenery((72, 142, 98), (110, 140, 148), (102, 100, 100), (120, 140, 110), (52, 122, 62), 3, 0.1, 0.2),
    "suburb": Scenery((80, 132, 96), (160, 162, 165), (92, 90, 90), (140, 140, 125), (58, 118, 70), 2.5, 0.2, 2),
    "forest": Scenery((58, 108, 72), (88, 116, 128), (98, 98, 96), (90, 112, 78), (44, 92, 42), 9, 0.8),
    "desert": Scenery((105, 165, 215), (95, 145, 195), (112, 128, 148), (80, 110, 180), (70, 120, 110), 0.3, 0, 0, 4),
    "snow": Scenery((240, 232, 226), (215, 208, 204), (135, 130, 128), (230, 215, 205), (150, 160, 140), 5, 1, 0.3),
}


def scenery_named(name: str) -> Scenery:
    if name not in SCENERIES:
        raise UserError(f"there is no scenery '{name}'; choose from {', '.join(SCENERIES)}")
    return SCENERIES[name]


def plot(layout: Layout, scenery: Scenery, number: int) -> shapes.Shape:
    """Returns all that stands beside one `PLOT_M` stretch of the road. The same arguments give the same result."""
    rng = np.random.default_rng([layout.number, number % 2**32, 4])
    placed = []

    def place(shape: shapes.Shape, nearest_m: float, farthest_m: float) -> None:
        x = PLOT_M * (number + rng.random())
        offset = rng.choice([-1, 1]) * (LANE_WIDTH_M + rng.uniform(nearest_m, farthest_m)) - LANE_WIDTH_M / 2
        _, heading = layout.centre(x)
        placed.append(shape.placed(layout.beside(np.array(x), offset), heading))

    place(shapes.panel((0, 0.07), (1, 0.07), (225, 225, 225)), 1.2, 1.4)
    for _ in range(rng.poisson(scenery.trees)):
        leaves = scenery.leaves * rng.uniform(0.85, 1.15, 3)
        place(shapes.tree(rng.uniform(5, 11), leaves, rng.random() < scenery.conifer_share), 4, 28)
    for _ in range(rng.poisson(scenery.houses)):
        walls, roof = rng.uniform(160, 220) + rng.uniform(-22, 22, 3), rng.uniform((50, 55, 90), (80, 85, 170))
        place(shapes.house(rng.uniform(6, 10), rng.uniform(3, 6), walls, roof), 11, 24)
    for _ in range(rng.poisson(scenery.rocks)):
        place(shapes.rock(rng.uniform(1, 6), np.multiply(scenery.hills, rng.uniform(0.8, 1.15))), 9, 35)
    return shapes.join(placed)
