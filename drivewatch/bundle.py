"""Loading and saving bundles.

A bundle is a folder of fitted models and arrays. Its manifest holds a hash of each file, and a checksum of itself.
"""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from drivewatch.errors import UserError, explain
from drivewatch.manifest import FORMAT_VERSION, OBJECTS, STEERING_MODEL, Manifest, Section
from drivewatch.models import InputSpec, ModelPart

MANIFEST, CHECKSUM = "manifest.json", "checksum"
SCENE_MODEL = "scene.onnx"
SCENE_TRUNK = "scene-trunk.onnx"
SCENE_CALIBRATION = "scene-calibration.npz"
CONTROLLER_MODEL = "controller.onnx"
STEERING_CALIBRATION = "steering-calibration.npz"
NOMINAL_SHEET = "nominal.jpg"
CONTROLLER_INPUT = InputSpec((200, 66), rows=(0.38, 0.92), colour="yuv")
"""DAVE-II's input, as NVIDIA gives it: the road without the sky."""

M = TypeVar("M", bound=Section)


@dataclass(frozen=True)
class ScenePart(ModelPart):
    """The scene monitor's part of a bundle. `calibrate` replaces its calibration, and leaves its models alone."""

    trunk: bytes | None
    """The pretrained layers whose features `model` reads; None if `model` reads the image itself."""
    calibration: bytes


@dataclass(frozen=True)
class Bundle:
    """A bundle's manifest and files, and the parts that they make up."""

    manifest: Manifest
    files: dict[str, bytes]

    @property
    def scene(self) -> ScenePart:
        scene, files = self.manifest.scene, self.files
        spec = InputSpec(scene.view, masks=tuple(scene.masks))
        return ScenePart(files[SCENE_MODEL], spec, files.get(SCENE_TRUNK), files[SCENE_CALIBRATION])

    @property
    def controller(self) -> ModelPart | None:
        return ModelPart(self.files[CONTROLLER_MODEL], CONTROLLER_INPUT) if self.manifest.controller else None


def load_bundle(folder: Path) -> Bundle:
    """Loads a bundle's manifest, monitors and controller. Raises UserError if a file is missing or damaged."""
    if (folder / OBJECTS).is_dir() and not (folder / MANIFEST).exists():
        raise UserError(f"{folder} holds an object detector but no scene monitor; add one with `drivewatch fit`")
    manifest = read_manifest(folder, Manifest)
    names = [SCENE_MODEL, SCENE_CALIBRATION]
    if manifest.controller:
        names.append(CONTROLLER_MODEL)
    if manifest.steering:
        names += [STEERING_MODEL, STEERING_CALIBRATION]
    if manifest.scene.pretrained:
        names.append(SCENE_TRUNK)
    if NOMINAL_SHEET in manifest.sha256:
        names.append(NOMINAL_SHEET)
    return Bundle(manifest, read_files(folder, names, manifest.sha256))


def bundle_files(folder: Path) -> list[Path]:
    """Returns the paths of the files that make up the bundle in this folder."""
    parts = (folder, folder / OBJECTS)
    return [part / name for part in parts for name in (MANIFEST, *(_listed_files(part) or ()))]


def check_destination(folder: Path, replace: bool, objects_from: Path | None = None) -> None:
    """Raises UserError if saving a bundle to this folder would fail or lose something.

    Call it before fitting too, so that a bad destination is found early.
    """
    objects = folder / OBJECTS
    if (objects.exists() or objects.is_symlink()) and _listed_files(objects) is None:
        raise UserError(f"{objects} is not drivewatch's, and a bundle needs that name; choose another --out")
    check_replaceable(folder, replace, "a bundle", kept=[OBJECTS])
    if objects_from and (objects_from / OBJECTS).is_dir() and objects.exists():
        check_replaceable(objects, replace, "an object detector")


def save_bundle(bundle: Bundle, folder: Path, replace: bool = False, objects_from: Path | None = None) -> None:
    """Writes the bundle. It keeps the object checker that is at `folder`, unless the bundle `objects_from` has one."""
    check_destination(folder, replace, objects_from)
    write_folder(folder, bundle.manifest, bundle.files, objects_from)


def _listed_files(folder: Path) -> list[str] | None:
    """Returns the files that the folder's manifest lists, or None if it has no manifest that drivewatch wrote."""
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        return list(fields["sha256"]) if "format_version" in fields and "seed" in fields else None
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None


def _checksum(fields: object) -> str:
    """Hashes a manifest's values alone, so that other line ends or indentation change nothing."""
    return hashlib.sha256(json.dumps(fields).encode()).hexdigest()


def read_manifest(folder: Path, model: type[M]) -> M:
    """Reads the folder's manifest, and checks its format version, its checksum and its fields."""
    path = folder / MANIFEST
    if not path.is_file():
        if folder.exists():
            raise UserError(f"{folder} is not a bundle: it has no {MANIFEST}")
        raise UserError(
            f"{folder} is not a bundle: it does not exist. `drivewatch fit` or `drivewatch prepare` makes one"
        )
    try:
        fields = json.loads(path.read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise UserError(f"{folder} has bundle format {fields['format_version']}; it needs a newer drivewatch")
        checksum = fields.pop(CHECKSUM, None)
        if checksum is not None and checksum != _checksum(fields):
            raise UserError(f"{path} is damaged: it does not match its checksum")
        return model.model_validate(fields)
    except ValidationError as error:
        raise UserError(f"{path} is damaged: {explain(error)}") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise UserError(f"{path} is damaged: {error}") from error


def read_files(folder: Path, names: Iterable[str], sha256: dict[str, str]) -> dict[str, bytes]:
    """Reads the named files of a bundle, and checks each against its hash."""
    files = {}
    for name in names:
        if not (folder / name).is_file():
            raise UserError(f"{folder / name} is missing from its bundle")
        files[name] = (folder / name).read_bytes()
        if hashlib.sha256(files[name]).hexdigest() != sha256.get(name):
            raise UserError(f"{folder / name} is damaged: it does not match the hash in {MANIFEST}")
    return files


def check_replaceable(folder: Path, replace: bool, kind: str, kept: Collection[str] = ()) -> None:
    """Raises unless the folder holds nothing but what its own manifest lists, and the names in `kept`."""
    if folder.exists() and not (folder.is_dir() and all(path.name in kept for path in folder.iterdir())):
        if (listed := _listed_files(folder)) is None:
            raise UserError(f"{folder} exists and is not a bundle; choose another --out")
        if not replace:
            raise UserError(f"{folder} already holds {kind}; choose another --out, or pass --replace")
        if others := sorted({path.name for path in folder.iterdir()} - {MANIFEST, *kept, *listed}):
            raise UserError(f"replacing {folder} would delete {', '.join(others)}; choose another --out")
    parent = folder.resolve().parent
    parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=parent).close()


def write_folder(folder: Path, manifest: Section, files: dict[str, bytes], objects_from: Path | None = None) -> None:
    """Writes a manifest and its files to a folder, replacing what was there.

    It writes beside the destination and then renames, so that the folder appears whole or not at all. The object
    checker is copied from the bundle `objects_from` if that has one, and otherwise kept.
    """
    folder = folder.resolve()
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    fields = manifest.model_dump(mode="json") | {"sha256": hashes}
    text = json.dumps(fields | {CHECKSUM: _checksum(fields)}, indent=1) + "\n"
    staging = Path(tempfile.mkdtemp(prefix=f".{folder.name}-", dir=folder.parent))
    new, old = staging / "new", staging / "old"
    try:
        new.mkdir()
        for name, data in {**files, MANIFEST: text.encode()}.items():
            (new / name).write_bytes(data)
        for source in (objects_from, folder):
            if source and (source / OBJECTS).is_dir():
                shutil.copytree(source / OBJECTS, new / OBJECTS, symlinks=source == folder)
                break
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        shutil.rmtree(staging)
