"""The thesis's metrics. Right answers are the positive class, and a lower novelty says "right".

Each takes a row of weights per bootstrap sample and a column per subject, and gives a value per row.
"""

import numpy as np

from drivewatch.arrays import Array

METRICS = ("auroc", "fpr_at_95_tpr", "detection_error", "aupr_in", "aupr_out")


def _accepted(novelty: Array, marked: Array, weights: Array) -> tuple[Array, Array]:
    """Returns the weight of marked and of other subjects under each threshold, from none to all. Ties go together."""
    order = np.argsort(novelty, kind="stable")
    ends = np.append(np.flatnonzero(np.diff(novelty[order])), len(order) - 1)
    first, second = (np.cumsum((weights * mask)[:, order], axis=1)[:, ends] for mask in (marked, ~marked))
    return np.pad(first, ((0, 0), (1, 0))), np.pad(second, ((0, 0), (1, 0)))


def _area_under_precision(hits: Array, others: Array) -> Array:
    precision = hits[:, 1:] / np.maximum(hits + others, 1e-12)[:, 1:]
    return np.asarray((np.diff(hits) * precision).sum(1) / hits[:, -1])


def separation(novelty: Array, wrong: Array, weights: Array | None = None) -> dict[str, Array]:
    """Returns each of `METRICS`, which say how well the novelty separates wrong subjects from right ones.

    A value is NaN where its row holds no right or no wrong subject.
    """
    weights = np.ones((1, len(wrong))) if weights is None else weights
    if not len(wrong):
        return {name: np.full(len(weights), np.nan) for name in METRICS}
    errors, rights = _accepted(novelty, wrong, weights)
    both = np.where((errors[:, -1] > 0) & (rights[:, -1] > 0), 1.0, np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        tpr, fpr = rights / rights[:, -1:], errors / errors[:, -1:]
        at = np.arange(len(weights)), (tpr >= 0.95 - 1e-12).argmax(1)
        values = (
            np.trapezoid(tpr, fpr),
            fpr[at],
            (rights[:, -1] - rights[at] + errors[at]) / (rights + errors)[:, -1],
            _area_under_precision(rights, errors),
            _area_under_precision(*_accepted(-novelty, wrong, weights)),
        )
    return {name: value * both for name, value in zip(METRICS, values, strict=True)}


def match(overlaps: Array, novelty: Array, least_iou: float) -> Array:
    """Returns which of one image's detections find an object. Each object is found once, by the least novel."""
    found, free = np.zeros(len(novelty), bool), np.ones(overlaps.shape[1], bool)
    for index in np.argsort(novelty, kind="stable"):
        if (open_overlaps := overlaps[index] * free).max(initial=0) >= least_iou:
            found[index], free[open_overlaps.argmax()] = True, False
    return found


def average_precision(novelty: Array, found: Array, weights: Array, objects: Array, points: int = 11) -> Array:
    """Returns the mean, over evenly spaced recalls, of the best precision at that recall or beyond."""
    if not len(found):
        return np.where(objects > 0, 0.0, np.nan)
    hits, others = _accepted(novelty, found, weights)
    precision = hits / np.maximum(hits + others, 1e-12)
    best = [(precision * (hits >= recall * objects[:, None] - 1e-9)).max(1) for recall in np.linspace(0, 1, points)]
    return np.where(objects > 0, np.mean(best, axis=0), np.nan)


def risk_coverage(novelty: Array, wrong: Array) -> tuple[Array, Array]:
    """Returns, for each threshold, the share of subjects that are kept and the share of errors among those."""
    errors, rights = (each[0, 1:] for each in _accepted(novelty, wrong, np.ones((1, len(wrong)))))
    return (errors + rights) / len(wrong), errors / (errors + rights)
