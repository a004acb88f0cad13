"""The paths that commands and functions are given, and checks of their outputs before the long work."""

from collections.abc import Iterable
from pathlib import Path

from drivewatch.errors import UserError

PathLike = str | Path


def as_paths(paths: Iterable[PathLike]) -> list[Path]:
    """Returns a list of paths. One path by itself counts as a list of one, and not as its letters."""
    return [Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths]


def refuse_input(output: Path, inputs: Iterable[Path | None]) -> None:
    """Raises if writing there would change or delete something that the command reads, under any of its names."""
    for path in filter(None, inputs):
        if path.resolve().is_relative_to(output.resolve()) or (
            path.exists() and output.exists() and path.samefile(output)
        ):
            verb = "reads" if path.exists() else "would next time read"
            raise UserError(f"{output} cannot be written, since this command {verb} {path}; choose another name")


def check_output(path: Path | None, replace: bool, suffixes: tuple[str, ...], inputs: Iterable[Path | None]) -> None:
    """Raises unless a report or an export may be written there, and makes its folder."""
    if path is None:
        return
    if path.suffix.lower() not in suffixes:
        raise UserError(f"{path} must end in {' or '.join(suffixes)}")
    refuse_input(path, inputs)
    if path.is_dir() or (path.exists() and not replace):
        raise UserError(f"{path} already exists; choose another name, or pass --replace")
    path.parent.mkdir(parents=True, exist_ok=True)


def check_new_folder(folder: Path) -> None:
    """Raises unless a folder is empty, or does not exist yet."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists and is not an empty folder; choose another")
