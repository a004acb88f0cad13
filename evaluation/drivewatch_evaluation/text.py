"""Formatting figures and tables as plain text."""

import io
from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def formatted(value: float | None, form: str = "g") -> str:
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
