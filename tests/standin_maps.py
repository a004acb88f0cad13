"""The stand-in server's maps: OpenDRIVE text, and spawn points as x, y and heading in CARLA's axes."""

import itertools
import math
from functools import cache

import numpy as np

from drivewatch_sim.embedded.layout import LANE_WIDTH_M, Layout

LAYOUT, ROAD_M = Layout(4000), 1200
BLOCK_M, JUNCTION_M = 60, 9
MARK = '<roadMark sOffset="0" type="solid" color="white" width="0.15" laneChange="none"/>'


def document(parts):
    return f"<OpenDRIVE><header><geoReference>+lat_0=0 +lon_0=0</geoReference></header>{''.join(parts)}</OpenDRIVE>"


def piece(start, heading, length, s=0.0, shape="<line/>"):
    place = f'x="{start.real}" y="{start.imag}" hdg="{heading}"'
    return f'<geometry s="{s}" {place} length="{length}">{shape}</geometry>'


def road(number, length, pieces, links="", junction=-1):
    """One lane, to the right of its reference line."""
    joined = '<link><predecessor id="-1"/><successor id="-1"/></link>' * (junction != -1)
    lane = (
        f'<lane id="-1" type="driving">{joined}<width sOffset="0" a="{LANE_WIDTH_M}" b="0" c="0" d="0"/>{MARK}</lane>'
    )
    return (
        f'<road length="{length}" id="{number}" junction="{junction}"><link>{links}</link><planView>{pieces}</planView>'
        f'<lanes><laneSection s="0"><center><lane id="0" type="none">{MARK}</lane></center><right>{lane}</right>'
        "</laneSection></lanes></road>"
    )


def link(kind, before, after):
    return (
        f'<predecessor elementType="{kind}" elementId="{before}" contactPoint="end"/>'
        f'<successor elementType="{kind}" elementId="{after}" contactPoint="start"/>'
    )


def meadow():
    """The embedded world's road, with the reference line between its lanes. OpenDRIVE negates CARLA's y."""
    points = LAYOUT.beside(np.arange(0.0, ROAD_M, 2), -LANE_WIDTH_M / 2) @ (1, -1j)
    length, pieces = 0.0, ""
    for start, step in zip(points, np.diff(points), strict=False):
        pieces += piece(start, np.angle(step), abs(step), length)
        length += abs(step)
    return document([road(1, length, pieces)]), [(x, *LAYOUT.centre(x)) for x in range(40, ROAD_M - 400, 30)]


def grid():
    """Three streets by three: corners, T-junctions and a crossing, with no lights or signs. It has no images."""
    nodes = [BLOCK_M * complex(*place) for place in itertools.product(range(3), repeat=2)]
    streets = [(a, b) for a, b in itertools.permutations(range(9), 2) if abs(nodes[b] - nodes[a]) == BLOCK_M]
    ways = [(nodes[b] - nodes[a]) / BLOCK_M for a, b in streets]
    parts, places, connections, length = [], [], [""] * len(nodes), BLOCK_M - 2 * JUNCTION_M
    for number, ((a, b), way) in enumerate(zip(streets, ways, strict=True)):
        line = piece(nodes[a] + JUNCTION_M * way, np.angle(way), length)
        parts.append(road(number, length, line, link("junction", 1000 + a, 1000 + b)))
        middle = (nodes[a] + nodes[b]) / 2 - 1j * way * LANE_WIDTH_M / 2
        places.append((middle.real, -middle.imag, -float(np.angle(way))))
        for onward in (each for each, (start, end) in enumerate(streets) if start == b and end != a):
            turn, inner = (ways[onward] / way).imag, 100 + len(parts)
            span, shape = (math.pi / 2, f'<arc curvature="{turn / JUNCTION_M}"/>') if turn else (2, "<line/>")
            curve = piece(nodes[b] - JUNCTION_M * way, np.angle(way), span * JUNCTION_M, shape=shape)
            parts.append(road(inner, span * JUNCTION_M, curve, link("road", number, onward), 1000 + b))
            connections[b] += (
                f'<connection id="{inner}" incomingRoad="{number}" connectingRoad="{inner}" contactPoint="start">'
                '<laneLink from="-1" to="-1"/></connection>'
            )
    parts += [f'<junction id="{1000 + node}">{text}</junction>' for node, text in enumerate(connections)]
    return document(parts), places


@cache
def map_named(name):
    return grid() if name == "Grid" else meadow()
