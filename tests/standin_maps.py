"""The stand-in server's maps: OpenDRIVE text, and spawn points as x, y and heading in CARLA's axes."""

import itertools
import math
from functools import cache
from pathlib import Path

import numpy as np

from drivewatch_sim.embedded.layout import LANE_WIDTH_M, Layout

LAYOUT, ROAD_M = Layout(4000), 1200
JUNCTION_M = 9
MARK = '<roadMark sOffset="0" type="solid" color="white" width="0.15" laneChange="none"/>'


def document(parts):
    return f"<OpenDRIVE><header><geoReference>+lat_0=0 +lon_0=0</geoReference></header>{''.join(parts)}</OpenDRIVE>"


def piece(start, heading, length, s=0.0, shape="<line/>"):
    place = f'x="{start.real}" y="{start.imag}" hdg="{heading}"'
    return f'<geometry s="{s}" {place} length="{length}">{shape}</geometry>'


def road(number, length, pieces, links="", junction=-1, signals=""):
    """One lane, to the right of its reference line."""
    joined = '<link><predecessor id="-1"/><successor id="-1"/></link>' * (junction != -1)
    lane = (
        f'<lane id="-1" type="driving">{joined}<width sOffset="0" a="{LANE_WIDTH_M}" b="0" c="0" d="0"/>{MARK}</lane>'
    )
    return (
        f'<road length="{length}" id="{number}" junction="{junction}"><link>{links}</link><planView>{pieces}</planView>'
        f'<lanes><laneSection s="0"><center><lane id="0" type="none">{MARK}</lane></center><right>{lane}</right>'
        f"</laneSection></lanes><signals>{signals}</signals></road>"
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


def grid(block_m=60, lit=False):
    """Three streets by three: corners, T-junctions and a crossing. If `lit`, each way into one has a light."""
    nodes = [block_m * complex(*place) for place in itertools.product(range(3), repeat=2)]
    streets = [(a, b) for a, b in itertools.permutations(range(9), 2) if abs(nodes[b] - nodes[a]) == block_m]
    ways = [(nodes[b] - nodes[a]) / block_m for a, b in streets]
    parts, places, connections, length = [], [], [""] * len(nodes), block_m - 2 * JUNCTION_M
    for number, ((a, b), way) in enumerate(zip(streets, ways, strict=True)):
        line = piece(nodes[a] + JUNCTION_M * way, np.angle(way), length)
        where = f'id="{5000 + number}" t="0" orientation="+"'
        signal = (
            f'<signal {where} s="{length}" dynamic="yes" type="1000001"><validity fromLane="0" toLane="0"/></signal>'
        )
        stop_line = f'<signalReference {where} s="0.3"><validity fromLane="-1" toLane="-1"/></signalReference>'
        parts.append(road(number, length, line, link("junction", 1000 + a, 1000 + b), signals=signal * lit))
        if lit:
            parts.append(f'<controller id="{6000 + number}"><control signalId="{5000 + number}"/></controller>')
            connections[b] += f'<controller id="{6000 + number}"/>'
        middle = (nodes[a] + nodes[b]) / 2 - 1j * way * LANE_WIDTH_M / 2
        places.append((middle.real, -middle.imag, -float(np.angle(way))))
        for onward in (each for each, (start, end) in enumerate(streets) if start == b and end != a):
            turn, inner = (ways[onward] / way).imag, 100 + len(parts)
            span, shape = (math.pi / 2, f'<arc curvature="{turn / JUNCTION_M}"/>') if turn else (2, "<line/>")
            curve = piece(nodes[b] - JUNCTION_M * way, np.angle(way), span * JUNCTION_M, shape=shape)
            parts.append(road(inner, span * JUNCTION_M, curve, link("road", number, onward), 1000 + b, stop_line * lit))
            connections[b] += (
                f'<connection id="{inner}" incomingRoad="{number}" connectingRoad="{inner}" contactPoint="start">'
                '<laneLink from="-1" to="-1"/></connection>'
            )
    parts += [f'<junction id="{1000 + node}">{text}</junction>' for node, text in enumerate(connections)]
    return document(parts), places


def from_file(path):
    """Its spawn points are in NAME-spawn-points.csv beside it, or else every 30 m of each lane."""
    import carla

    text, points = path.read_text(), path.with_name(f"{path.stem}-spawn-points.csv")
    if points.exists():
        places = np.loadtxt(points, delimiter=",", skiprows=1).tolist()
    else:
        ways = carla.Map("", text).generate_waypoints(30)
        poses = [way.transform for way in ways if way.s > 1 and not way.is_junction]
        places = [(pose.location.x, pose.location.y, pose.rotation.yaw) for pose in poses]
    return text, [(x, y, math.radians(yaw)) for x, y, yaw in places]


GRIDS = {"Grid": (60, False), "Lights": (220, True), "Blocks": (70, True)}


def is_town(name):
    return name in GRIDS or name.endswith(".xodr")


@cache
def map_named(name):
    if name.endswith(".xodr"):
        return from_file(Path(name))
    return grid(*GRIDS[name]) if name in GRIDS else meadow()
