"""What a person sees in the terminal: progress, notes and tables."""

import io
import math
import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

T = TypeVar("T")


def plain_console(stderr: bool = False) -> Console:
    """Users' file and factor names stay text: nothing in them is taken for markup."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def track(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    """A bar on a terminal, and a line for every fifth of the work in a log."""
    console = plain_console(stderr=True)
    if console.is_terminal:
        columns = (TextColumn("{task.description:22}", markup=False), BarColumn(), MofNCompleteColumn())
        with Progress(*columns, TimeRemainingColumn(elapsed_when_finished=True), console=console) as progress:
            yield from progress.track(items, total, description=label)
        return
    for done, item in enumerate(items, start=1):
        yield item
        if done % math.ceil(total / 5) == 0 or done == total:
            console.print(f"{label}: {done}/{total}")


def say(note: str) -> None:
    print(note, file=sys.stderr, flush=True)


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        say(note)


def shown(value: float | None, form: str = "g") -> str:
    return "-" if value is None else format(value, form)


def table(header: list[str], rows: Iterable[Iterable[object]]) -> Table:
    made = Table(box=box.SIMPLE_HEAD)
    for name in header:
        made.add_column(Text(name), overflow="fold")
    for row in rows:
        made.add_row(*(Text(str(cell)) for cell in row))
    return made


def as_text(parts: Iterable[str | Table], columns: int = 120) -> str:
    """The same in a terminal, a pipe and a file."""
    console = Console(
        file=(file := io.StringIO()), width=columns, markup=False, highlight=False, emoji=False, color_system=None
    )
    for part in parts:
        console.print(part)
    return "\n".join(line.rstrip() for line in file.getvalue().splitlines())
