"""Novelty scores: the thesis's nine, and the combined default. Higher is likelier to be an error."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import numpy as np

from drivewatch.arrays import Array
from drivewatch.errors import UserError
from drivewatch.object_bundle import ObjectManifest, Task
from drivewatch_monitor.objects import signals
from drivewatch_monitor.objects.detector_output import DetectorOutput, log_odds_against, softmax

Fitted = Mapping[str, Array]
COMBINED, SOFTMAX = "combined", "softmax"


def max_softmax(logits: Array, fitted: Fitted) -> Array:
    """Returns a score that ranks as −maxᶜ P(c | x)."""
    return log_odds_against(logits, logits.argmax(1))


def mahalanobis(features: Array, fitted: Fitted) -> Array:
    """Returns minᶜ (f − μᶜ)ᵀ Σ⁻¹ (f − μᶜ). `means` are whitened already."""
    whitened = features @ fitted["whitening"]
    return np.asarray(np.square(whitened[:, None] - fitted["means"]).sum(2).min(1))


def one_class_svm(features: Array, fitted: Fitted) -> Array:
    """Returns −log Σᵢ αᵢ exp(−γ ‖f − sᵢ‖²), which ranks as the distance beyond the separating plane."""
    support = fitted["support"]
    distances = np.square(features).sum(1)[:, None] - 2 * features @ support.T + np.square(support).sum(1)
    terms = np.log(fitted["weights"]) - fitted["gamma"] * distances
    top = terms.max(1)
    return np.asarray(-top - np.log(np.exp(terms - top[:, None]).sum(1)))


def _entropy(probabilities: Array) -> Array:
    return np.asarray(-(probabilities * np.log(probabilities + 1e-300)).sum(-1))


def predicted_entropy(samples: Array, fitted: Fitted) -> Array:
    """Returns H[E P(y | x, θ)], over the dropout masks θ."""
    return _entropy(softmax(samples).mean(1))


def mutual_information(samples: Array, fitted: Fitted) -> Array:
    """Returns H[E P(y | x, θ)] − E H[P(y | x, θ)]."""
    return np.asarray(predicted_entropy(samples, fitted) - _entropy(softmax(samples)).mean(1))


def combined(rows: Array, fitted: Fitted) -> Array:
    """Returns the log odds of an error, from a network with one hidden layer over the signals."""
    standard = ((rows - fitted["centre"]) / fitted["spread"]).clip(-4, 4)
    hidden = np.tanh(standard @ fitted["inner"] + fitted["inner_bias"])
    return np.asarray(standard @ fitted["direct"] + hidden @ fitted["outer"] + fitted["bias"])


@dataclass(frozen=True)
class Score:
    """A novelty score: a formula, and the part of the detector's output that it reads."""

    title: str
    formula: Callable[[Array, Fitted], Array]
    part: str
    """The detector's output that the formula reads."""
    perturbs: bool = False
    """It reads a second pass over an image that was nudged along a gradient, so it needs torch."""

    def source(self, fitted: Fitted) -> str:
        """Returns the name of the output that the formula reads, which for `early` is the tuned layer."""
        return f"early{int(fitted['layer'])}" if self.part == "early" else self.part

    def parts(self, fitted: Fitted, outputs: Collection[str]) -> tuple[str, ...]:
        """Returns the names of the detector's outputs that the score needs."""
        return signals.parts(outputs) if self.part == "signals" else (self.source(fitted),)

    def __call__(self, output: DetectorOutput, task: Task, fitted: Fitted) -> Array:
        rows = (
            signals.signals(output, task)
            if self.part == "signals"
            else output[self.source(fitted)][output.subjects(task)]
        )
        return self.formula(rows, fitted)


SCORES = {
    SOFTMAX: Score("Max softmax", max_softmax, "logits"),
    "odin": Score("ODIN", max_softmax, "logits", perturbs=True),
    "mahalanobis": Score("Mahalanobis", mahalanobis, "features"),
    "mahalanobis-perturbed": Score("Mahalanobis, perturbed", mahalanobis, "features", perturbs=True),
    "svm-fc": Score("SVM, fc", one_class_svm, "fc"),
    "svm-conv": Score("SVM, conv", one_class_svm, "rpn"),
    "svm-early": Score("SVM, early layer", one_class_svm, "early"),
    "entropy": Score("Predicted entropy", predicted_entropy, "dropout"),
    "mutual-information": Score("Mutual information", mutual_information, "dropout"),
    COMBINED: Score("Combined (default)", combined, "signals"),
}


def check_known(name: str) -> None:
    """Raises UserError unless there is a score of this name."""
    if name not in SCORES:
        raise UserError(f"there is no score '{name}'; choose from {', '.join(SCORES)}")


def check_fitted(name: str, manifest: ObjectManifest) -> None:
    """Raises UserError unless the bundle has fitted this score."""
    check_known(name)
    if name in manifest.refused:
        raise UserError(f"this detector cannot give the score '{name}': {manifest.refused[name]}")
    if name not in manifest.scores:
        raise UserError(f"the score '{name}' was not fitted; this bundle has {', '.join(manifest.scores)}")


def fitted_part(arrays: Mapping[str, Array], task: Task, name: str) -> dict[str, Array]:
    """Returns the stored arrays of one task and score, without the prefix of their keys."""
    prefix = f"{task}.{name}."
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
