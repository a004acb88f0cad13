"""Fitting the thesis's scores on the training images' right answers, and tuning them on held-out ones."""

from collections.abc import Iterable, Iterator

import numpy as np
from sklearn.svm import OneClassSVM

from drivewatch.arrays import Array
from drivewatch.object_bundle import Task
from drivewatch_monitor.objects.metrics import separation
from drivewatch_monitor.objects.scores import Fitted, Score, one_class_svm
from drivewatch_monitor.stats.whitening import whitening_matrix
from drivewatch_monitor.training.objects.instrumented import InstrumentedDetector
from drivewatch_monitor.training.objects.outcomes import outcomes
from drivewatch_monitor.training.objects.perturbation import EPSILONS, perturbed_novelty
from drivewatch_monitor.training.objects.tables import Table, View

NUS = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3)
RIDGE = 1e-3


def fit_mahalanobis(features: Array, classes: Array, ridge: float = RIDGE) -> dict[str, Array]:
    """Fits class means and one tied covariance. The ridge keeps it invertible where some features are constant."""
    labels, class_indices = np.unique(classes, return_inverse=True)
    means = np.array([features[classes == label].mean(0, dtype=np.float64) for label in labels])
    deviations = features - means[class_indices]
    whitening = whitening_matrix(deviations, ridge * np.square(deviations).mean() + 1e-12)
    return {"whitening": whitening.astype(np.float32), "means": (means @ whitening).astype(np.float32)}


def fit_svm(features: Array, nu: float) -> dict[str, Array]:
    gamma = 1 / (features.shape[1] * features.var() + 1e-12)
    svm = OneClassSVM(nu=nu, gamma=gamma, tol=1e-3 * nu).fit(features)
    arrays = {"support": svm.support_vectors_, "weights": svm.dual_coef_[0], "gamma": gamma, "nu": nu}
    return {name: np.asarray(value, np.float32) for name, value in arrays.items()}


def _best_by_auroc(novelties: Iterable[Array], wrong: Array) -> int:
    """Returns the index of the candidate with the highest AUROC.

    Where the held-out images hold no error to tune on, that is the first.
    """
    return int(np.argmax([np.nan_to_num(separation(novelty, wrong)["auroc"][0]) for novelty in novelties]))


def tune_svm(score: Score, right: Table, held_out: Table) -> dict[str, Array]:
    """Fits one-class SVMs over ν, and for the early-layer score over the layers too, and returns the best."""
    candidates = [
        fit_svm(right[part], nu)
        | ({"layer": np.array(int(part.removeprefix("early")))} if score.part == "early" else {})
        for part in right
        if part.rstrip("0123456789") == score.part
        for nu in NUS
    ]
    return candidates[
        _best_by_auroc((one_class_svm(held_out[score.source(each)], each) for each in candidates), held_out["wrong"])
    ]


def tune_epsilon(
    instrumented: InstrumentedDetector, views: Iterator[View], task: Task, score: Score, fitted: Fitted
) -> float:
    """Returns the size of perturbation, ε, that gives the highest AUROC.

    ε = 0 is left out of the thesis's 21 values: it would repeat the score that has no perturbation.
    """
    novelties, wrong = [], []
    for view in views:
        output = instrumented.detect(view.image)
        result = outcomes(output, task, view.truth, np.random.default_rng(0))
        passes = np.array(list(perturbed_novelty(instrumented, view.image, output, task, score, fitted, EPSILONS[1:])))
        novelties.append(passes[:, result.counted])
        wrong.append(result.wrong[result.counted])
    return float(EPSILONS[1 + _best_by_auroc(np.hstack(novelties), np.concatenate(wrong))])
