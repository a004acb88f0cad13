"""Errors that the user can act on."""

from pydantic import ValidationError


class UserError(Exception):
    """Bad input or set-up. The command line prints the message alone, without a traceback."""

    def naming(self, subject: str) -> str:
        """Returns the message, with the subject in front unless it is in there already."""
        return str(self) if subject in str(self) else f"{subject}: {self}"


def explain(error: ValidationError) -> str:
    """Describes a validation error in one line, naming each offending key by its dotted path."""
    lines = []
    for problem in error.errors():
        key = ".".join(str(part) for part in problem["loc"])
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            lines.append(f"unknown key '{key}'")
        else:
            lines.append(f"'{key}': {message}" if key else message)
    return "; ".join(lines)


class WeakExample(UserError):
    """An example clip looks too much like the nominal drives to teach its name."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


class NotChecked(UserError):
    """A set-up offers nothing to try a check on."""
