"""A bundle is a folder of fitted models and arrays, with a manifest that vouches for each file."""

import hashlib
import json
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from drivewatch.errors import UserError, explain
from drivewatch.manifest import FORMAT_VERSION, Manifest

MANIFEST = "manifest.json"
SCENE_MODEL = "scene.onnx"
SCENE_CALIBRATION = "scene-calibration.npz"
CONTROLLER_MODEL = "controller.onnx"


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    files: dict[str, bytes]


def load_bundle(folder: Path) -> Bundle:
    path = folder / MANIFEST
    if not path.is_file():
        raise UserError(f"{folder} is not a bundle: it has no {MANIFEST}")
    try:
        fields = json.loads(path.read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise UserError(f"{folder} has bundle format {fields['format_version']}; it needs a newer drivewatch")
        manifest = Manifest.model_validate(fields)
    except ValidationError as error:
        raise UserError(f"{path} is damaged: {explain(error)}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged: {error}") from error
    files = {}
    for name in (SCENE_MODEL, SCENE_CALIBRATION, *([CONTROLLER_MODEL] if manifest.controller else [])):
        if not (folder / name).is_file():
            raise UserError(f"{folder / name} is missing from its bundle")
        files[name] = (folder / name).read_bytes()
        if hashlib.sha256(files[name]).hexdigest() != manifest.sha256.get(name):
            raise UserError(f"{folder / name} is damaged: it does not match the hash in {MANIFEST}")
    return Bundle(manifest, files)


def check_destination(folder: Path, replace: bool) -> None:
    """Refuse a place where saving would fail or lose something. Call it before the long work, too."""
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        if not (folder / MANIFEST).is_file():
            raise UserError(f"{folder} exists and is not a bundle; choose another --out")
        if not replace:
            raise UserError(f"{folder} already holds a bundle; choose another --out, or pass --replace")
        ours = {MANIFEST, SCENE_MODEL, SCENE_CALIBRATION, CONTROLLER_MODEL}
        if others := sorted(path.name for path in folder.iterdir() if path.name not in ours):
            raise UserError(f"replacing {folder} would delete {', '.join(others)}; choose another --out")
    parent = folder.resolve().parent
    parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=parent).close()


def save_bundle(bundle: Bundle, folder: Path, replace: bool = False) -> None:
    """Write beside the destination and rename, so that the bundle appears whole or not at all."""
    check_destination(folder, replace)
    folder = folder.resolve()
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in bundle.files.items()}
    manifest = bundle.manifest.model_copy(update={"sha256": hashes}).model_dump_json(indent=1) + "\n"
    scratch = Path(tempfile.mkdtemp(prefix=f".{folder.name}-", dir=folder.parent))
    new, old = scratch / "new", scratch / "old"
    try:
        new.mkdir()
        for name, data in {**bundle.files, MANIFEST: manifest.encode()}.items():
            (new / name).write_bytes(data)
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        shutil.rmtree(scratch)
