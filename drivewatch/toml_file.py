"""Reading settings and scenario files into validated models."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from drivewatch.errors import UserError, explain


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


T = TypeVar("T", bound=Table)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from error


def validate(model: type[T], fields: dict[str, Any], origin: object) -> T:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise UserError(f"{origin}: {explain(error)}") from error
