"""Reading settings and scenario files into validated models."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from drivewatch.errors import UserError, explain

MOST_BYTES = 1_000_000
MOST_DEPTH = 500
"""The most dots in a dotted key. The parser's time and memory grow with the square of that number."""


class Table(BaseModel):
    """The base class of a TOML table's model. It rejects unknown keys and numbers that are not finite."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


T = TypeVar("T", bound=Table)


def read_toml(path: Path) -> dict[str, Any]:
    """Parses a TOML file. Raises UserError if it is invalid, too large or nested too deeply."""
    if not path.exists():
        raise UserError(f"{path} does not exist")
    with path.open("rb") as file:
        data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise UserError(f"{path} is larger than {MOST_BYTES // 1000} kB, which is the limit for a TOML file")
    if any(line.partition(b"=")[0].count(b".") > MOST_DEPTH for line in data.splitlines() if b"#" not in line[:1]):
        raise UserError(f"{path} is nested too deeply")
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except RecursionError as error:
        raise UserError(f"{path} is nested too deeply") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except ValueError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from error


def validate(model: type[T], fields: dict[str, Any], origin: object) -> T:
    """Builds a model from fields. Raises a UserError that names `origin` if they are invalid."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise UserError(f"{origin}: {explain(error)}") from error
