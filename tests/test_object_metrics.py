"""The object checker's metrics and scores, against independent implementations."""

import contextlib
import io

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.stats import entropy, spearmanr
from sklearn import metrics as sk
from sklearn.svm import OneClassSVM
from torchvision import ops

from drivewatch_monitor.objects import boxes, metrics, scores
from drivewatch_monitor.objects.detector_output import softmax
from drivewatch_monitor.stats.conformal import p_value
from drivewatch_monitor.training.objects import baseline_scores

seeds = st.integers(0, 10**6)


def random_boxes(rng, count):
    corners = rng.uniform(0, 60, (count, 2))
    return np.hstack([corners, corners + rng.uniform(10, 50, (count, 2))])


@given(seeds)
def test_separation_equals_scikit_learn_with_ties_and_resampling_weights(seed):
    rng = np.random.default_rng(seed)
    wrong = np.r_[True, False, rng.random(60) < 0.3]
    novelty, weights = (wrong + rng.normal(0, 1, 62)).round(1), np.r_[1, 1, rng.integers(0, 3, 60)]
    found = {name: value[0] for name, value in metrics.separation(novelty, wrong, weights[None]).items()}
    novelty, wrong = np.repeat(novelty, weights), np.repeat(wrong, weights)
    fpr, tpr, _ = sk.roc_curve(~wrong, -novelty, drop_intermediate=False)
    at = np.argmax(tpr >= 0.95 - 1e-12)
    assert found == pytest.approx(
        {
            "auroc": sk.roc_auc_score(~wrong, -novelty),
            "fpr_at_95_tpr": fpr[at],
            "detection_error": (~wrong).mean() * (1 - tpr[at]) + wrong.mean() * fpr[at],
            "aupr_in": sk.average_precision_score(~wrong, -novelty),
            "aupr_out": sk.average_precision_score(wrong, novelty),
        }
    )


@pytest.mark.parametrize("wrong", [[], [False, False], [True]])
def test_without_both_kinds_there_is_no_figure(wrong):
    assert np.isnan(list(metrics.separation(np.arange(len(wrong)), np.array(wrong, bool)).values())).all()


@pytest.mark.parametrize("seed", range(5))
def test_average_precision_equals_pycocotools(seed):
    rng = np.random.default_rng(seed)
    truths = [random_boxes(rng, count) for count in (3, 0, 4, 1, 5)]
    guesses = [
        np.vstack([each + rng.normal(0, 3, each.shape) for each in (t, t[:1])] + [random_boxes(rng, 2)]) for t in truths
    ]
    novelties = [rng.random(len(each)) for each in guesses]

    def entries(per_image, novelties):
        return [
            {"image_id": image, "category_id": 1, "bbox": [*box[:2], *(box[2:] - box[:2])], "score": 1 - novelty}
            for image, (found, each) in enumerate(zip(per_image, novelties, strict=True))
            for box, novelty in zip(found, each, strict=True)
        ]

    with contextlib.redirect_stdout(io.StringIO()):
        coco, labels = COCO(), entries(truths, [np.zeros(len(each)) for each in truths])
        coco.dataset = {"info": {}, "images": [{"id": n} for n in range(5)], "categories": [{"id": 1}]}
        coco.dataset["annotations"] = [each | {"id": n, "iscrowd": 0, "area": 1} for n, each in enumerate(labels, 1)]
        coco.createIndex()
        oracle = COCOeval(coco, coco.loadRes(entries(guesses, novelties)), "bbox")
        oracle.params.iouThrs, oracle.params.recThrs = np.array([0.5, 0.7]), np.linspace(0, 1, 11)
        oracle.evaluate()
        oracle.accumulate()
    for index, least in enumerate((0.5, 0.7)):
        found = np.concatenate(
            [metrics.match(boxes.iou(g, t), n, least) for g, t, n in zip(guesses, truths, novelties, strict=True)]
        )
        ours = metrics.average_precision(np.concatenate(novelties), found, np.ones((1, len(found))), np.array([13]))
        assert ours[0] == pytest.approx(oracle.eval["precision"][index, :, 0, 0, -1].mean())


def test_risk_and_coverage_by_hand():
    coverage, risk = metrics.risk_coverage(np.array([3, 1, 2, 2.0]), np.array([True, False, True, False]))
    assert (coverage.tolist(), risk.tolist()) == ([0.25, 0.75, 1], [0, 1 / 3, 0.5])


@given(seeds)
def test_overlap_and_suppression_equal_torchvision(seed):
    rng = np.random.default_rng(seed)
    found, strength, classes = random_boxes(rng, 25), rng.random(25) + 0.01, rng.integers(2, size=25)
    assert boxes.iou(found, found[:4]) == pytest.approx(
        ops.box_iou(torch.tensor(found), torch.tensor(found[:4])).numpy()
    )
    kept = ops.batched_nms(*map(torch.tensor, (found, strength, classes)), 0.3)
    assert boxes.suppress(found, strength, classes, 0.3).tolist() == kept.tolist()


def test_mahalanobis_equals_pytorch_ood():
    from pytorch_ood.detector import Mahalanobis

    rng = np.random.default_rng(0)
    classes = rng.integers(3, size=400)
    features, others = rng.normal(size=(400, 6)) @ rng.normal(size=(6, 6)) + classes[:, None], rng.normal(0, 3, (50, 6))
    oracle = Mahalanobis(None).fit_features(torch.tensor(features).float(), torch.tensor(classes))
    theirs = oracle.predict_features(torch.tensor(others).float()).numpy()
    ours = scores.mahalanobis(others, baseline_scores.fit_mahalanobis(features, classes, ridge=0))
    assert ours / theirs == pytest.approx(np.full(50, ours[0] / theirs[0]), rel=2e-3)  # they scale Σ otherwise


def test_the_svm_score_ranks_as_scikit_learns_distance():
    rng = np.random.default_rng(0)
    features, others = rng.normal(size=(200, 5)), rng.normal(0, 1.5, (50, 5))
    theirs = -OneClassSVM(nu=0.1, tol=1e-4).fit(features).decision_function(others)
    assert spearmanr(scores.one_class_svm(others, baseline_scores.fit_svm(features, 0.1)), theirs)[0] > 0.999


def test_entropy_and_mutual_information_equal_scipy():
    samples = np.random.default_rng(0).normal(0, 3, (20, 10, 3))
    total = entropy(softmax(samples).mean(1), axis=1)
    assert scores.predicted_entropy(samples, {}) == pytest.approx(total)
    assert scores.mutual_information(samples, {}) == pytest.approx(total - entropy(softmax(samples), axis=2).mean(1))


def test_softmax_still_ranks_where_its_chance_rounds_to_one():
    novelty = scores.max_softmax(np.array([[0, 1], [0, 50], [0, 60]], np.float32), {})
    assert novelty[0] > novelty[1] > novelty[2]


@pytest.mark.parametrize("size", [10, 19, 200])
def test_the_conformal_threshold_keeps_its_rate(size):
    draws = np.random.default_rng(size).normal(size=(4000, size + 1))
    flagged = np.mean([p_value(np.sort(each[1:]), each[:1])[0] <= 0.05 for each in draws])
    assert flagged == pytest.approx(int(0.05 * (size + 1)) / (size + 1), abs=0.012)
