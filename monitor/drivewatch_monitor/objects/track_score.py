"""The learned score over tracks. It weighs how a box has behaved, and needs nothing of the detector that gave it."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np

from drivewatch.arrays import Array
from drivewatch.images import Size
from drivewatch_monitor.objects.boxes import covered, sides
from drivewatch_monitor.objects.tracks import Track
from drivewatch_monitor.objects.verifier import log_odds

WEIGHTS = Path(__file__).with_name("track-score.json")
Question = Literal["real", "missed", "lost"]
"""Whether a detector's track is on an object; whether a verifier's track is on one that the detector should have
boxed; and whether a detector's track that has just ended left such an object behind."""
WINDOW_S, MATURE_S = 1.0, 2.0
MID_IMAGE_SHARE, MID_IMAGE_HEIGHTS = 0.05, 1.5
CLEARLY_TALL = 0.7
"""The log of a height over the least that counts. A box twice as tall is no likelier to be right."""
SURE_ODDS = 3.0
"""Support beyond these log odds counts no more, so that an overconfident verifier does not outweigh the rest."""


def _margin(edges: Array, size: Size) -> float:
    """Returns the distance from a box to the nearest side of the image, as a share of the image's width."""
    return float(min(edges[0], size[0] - edges[2]) / size[0])


def signs_of(track: Track[Any], time: float, interval_s: float, size: Size, least_height: float) -> dict[str, float]:
    """Returns the signs that speak for or against a track, from its last second."""
    recent = [each for each in track.sightings if track.seen - each.time < WINDOW_S]
    passes = 1 + min(WINDOW_S - interval_s, track.lived_s) / interval_s
    odds = log_odds(np.array([each.support for each in recent])).clip(-SURE_ODDS, SURE_ODDS)
    extents = sides(np.array([each.edges for each in recent]))
    jumps = np.abs(np.diff(np.log(extents), axis=0))
    least_px, first = max(1.0, least_height * size[1]), track.first_edges
    return {
        "support": float(odds.mean()),
        "latest support": float(odds[-1]),
        "flicker": max(0.0, 1 - len(recent) / max(1.0, passes)),
        "age": min(track.lived_s, MATURE_S) / MATURE_S,
        "born mid-image": float(
            _margin(first, size) > MID_IMAGE_SHARE and sides(first)[1] > MID_IMAGE_HEIGHTS * least_px
        ),
        "jumps in size": float(min(1.0, jumps.sum(1).mean())) if len(jumps) else 0.0,
        "height": min(CLEARLY_TALL, float(np.log(extents[:, 1].mean() / least_px))),
        "room to the side": float(np.clip(_margin(track.expected(time + WINDOW_S / 2), size), -0.1, 0.1) * 10),
    }


def signs_among(
    track: Track[Any], present: Sequence[Track[Any]], time: float, interval_s: float, size: Size, least_height: float
) -> dict[str, float]:
    """Returns the signs of a track that the detector has no box for now, with how far its present boxes hide it."""
    others = np.reshape([each.edges for each in present if not each.box.no_object], (-1, 4))
    hidden = float(covered(track.expected(time)[None], others)[0])
    growth = float(np.clip(track.growth_per_s, -1, 1))
    return signs_of(track, time, interval_s, size, least_height) | {"hidden": hidden, "growth": growth}


@cache
def _weights() -> dict[Question, dict[str, float]]:
    weights: dict[Question, dict[str, float]] = json.loads(WEIGHTS.read_text(encoding="utf-8"))
    return weights


def track_score(question: Question, signs: dict[str, float]) -> float:
    """Returns the log odds of a yes, by logistic regression."""
    weights = _weights()[question]
    return weights["bias"] + sum(weights[name] * value for name, value in signs.items())
