"""Setting up `logging` for a command or a service."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import typer

from drivewatch.errors import UserError

VERBOSE_VARIABLE, FILE_VARIABLE = "DRIVEWATCH_VERBOSE", "DRIVEWATCH_LOG_FILE"
OUR_PACKAGES = ("", "_controller", "_evaluation", "_monitor", "_pipeline", "_services", "_sim")
LIFECYCLE_LOGGER = "drivewatch_services.live"
_LOG_LINE = re.compile(rb"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3} [A-Z]+ ")


def configure_logging(service: str, verbose: bool, file: Path | None, plain: bool) -> None:
    """Logs to standard error, and to a file if one is named. Services that this process starts do the same.

    With `plain`, the terminal gets messages without time, level and service, and no news of services starting.
    """
    full = logging.Formatter(f"%(asctime)s %(levelname)-7s {service}: %(message)s")
    terminal = logging.StreamHandler()
    if plain and not verbose:
        terminal.addFilter(_is_for_a_person)
    else:
        terminal.setFormatter(full)
    handlers: list[logging.Handler] = [terminal]
    if file:
        _check_log_file(file)
        handlers.append(logging.FileHandler(file, encoding="utf-8", errors="backslashreplace"))
        handlers[-1].setFormatter(full)
        os.environ[FILE_VARIABLE] = str(file.absolute())
    os.environ[VERBOSE_VARIABLE] = str(int(verbose))
    # Some libraries print their own messages, so only ours and the web server's are handled here.
    for name in ("uvicorn", *(f"drivewatch{suffix}" for suffix in OUR_PACKAGES)):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = list(handlers), False
        logger.setLevel(logging.WARNING if name == "uvicorn" else logging.DEBUG if verbose else logging.INFO)


@contextmanager
def failure_logged() -> Iterator[None]:
    """Adds the error that ends a command to the log file. Standard error gets it as the command exits."""
    try:
        yield
    except typer.Exit:
        raise
    except Exception as error:
        trace = None if isinstance(error, UserError | OSError) else sys.exc_info()
        record = logging.LogRecord(__name__, logging.ERROR, __file__, 0, "%s", (error,), trace)
        for handler in logging.getLogger("drivewatch").handlers:
            if isinstance(handler, logging.FileHandler):
                handler.handle(record)
        raise


def _is_for_a_person(record: logging.LogRecord) -> bool:
    """Leaves out what the launcher's own display shows already."""
    return record.levelno >= logging.ERROR or not record.name.startswith(LIFECYCLE_LOGGER)


def _check_log_file(file: Path) -> None:
    """Raises unless lines can be added to the file without spoiling something of the user's."""
    if file.suffix != ".log":
        raise UserError(f"{file} must end in .log")
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.exists():
        with file.open("rb") as existing:
            if (start := existing.read(64)) and not _LOG_LINE.match(start):
                raise UserError(f"{file} exists and is not a drivewatch log; choose another --log-file")
