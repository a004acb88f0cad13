"""The `objects` folder of a bundle: a detector, its scores and a verifier, with a manifest of their own."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from drivewatch.bundle import check_replaceable, read_files, read_manifest, write_folder
from drivewatch.errors import UserError
from drivewatch.manifest import OBJECTS, Section

DETECTOR_MODEL, DETECTOR_WEIGHTS, SCORE_ARRAYS = "detector.onnx", "detector.safetensors", "scores.npz"
PROPOSER_MODEL, CLASSIFIER_MODEL = VERIFIER_FILES = ("verifier-proposer.onnx", "verifier-classifier.onnx")
RUNNING_FILES = (DETECTOR_MODEL, SCORE_ARRAYS)
FILES = (*RUNNING_FILES, DETECTOR_WEIGHTS)
Task = Literal["fp", "fn"]
TASKS: tuple[Task, ...] = ("fp", "fn")
UNSCORED = -1


class DetectorSpec(Section):
    """Describes an object detector: its architecture, classes and input size."""

    architecture: str
    classes: dict[str, list[str]] = Field(description="Each class, with the names that stand for it")
    outputs: list[int] = Field(description="The class of each output; -1 for the background and for those not scored")
    short_side: int = Field(description="An image is scaled until a side reaches this, or `long_side`")
    long_side: int
    steps: int = Field(0, description="Of training; 0 for a detector that came trained")
    origin: str = ""


class VerifierSpec(Section):
    """Describes a verifier: how long it trained, and the thresholds that the held-out images gave it."""

    steps: int
    least_support: float
    miss_confidence: float
    recognised: float = Field(0.0, description="The share of held-out objects that it supports at even odds")


class ObjectManifest(Section):
    """Describes a bundle's object checker: its detector, its fitted scores and the hashes of its files."""

    format_version: int = 2
    detector: DetectorSpec
    verifier: VerifierSpec | None = None
    seed: int
    wrongly_flagged: float
    scores: dict[str, dict[Task, dict[str, float]]] = Field(description="Those fitted, with their tuned values")
    refused: dict[str, str] = Field(description="Scores that this detector cannot support, with the reason")
    counts: dict[str, int]
    sha256: dict[str, str] = {}


@dataclass(frozen=True)
class ObjectBundle:
    """The manifest and files of a bundle's object checker."""

    manifest: ObjectManifest
    files: dict[str, bytes]


def has_objects(bundle: Path) -> bool:
    """Says whether the bundle has an object checker."""
    return (bundle / OBJECTS).is_dir()


def require_objects(bundle: Path) -> None:
    """Raises UserError unless the bundle has an object checker."""
    if not has_objects(bundle):
        raise UserError(f"{bundle} holds no object detector; add one with `drivewatch objects fit`")


def load_objects(bundle: Path, names: tuple[str, ...] = FILES) -> ObjectBundle:
    """Loads the object checker's manifest, its verifier and the named files. Raises UserError if any is damaged."""
    require_objects(bundle)
    manifest = read_manifest(bundle / OBJECTS, ObjectManifest)
    names += VERIFIER_FILES if manifest.verifier else ()
    return ObjectBundle(manifest, read_files(bundle / OBJECTS, names, manifest.sha256))


def check_objects_destination(bundle: Path, replace: bool) -> None:
    """Raises UserError if saving an object checker into this bundle would fail or lose something."""
    check_replaceable(bundle / OBJECTS, replace, "an object detector")


def save_objects(objects: ObjectBundle, bundle: Path, replace: bool = False) -> None:
    """Writes the object checker into the bundle's `objects` folder."""
    check_objects_destination(bundle, replace)
    write_folder(bundle / OBJECTS, objects.manifest, objects.files)
