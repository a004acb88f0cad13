"""Formatting figures and tables as plain text."""

import io
from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def formatted(value: float | None, form: str = "g") -> str:
    """Formats a number, or returns a dash for None."""
    return "-" if value is None else format(value, form)


def table(header: list[str], rows: Iterable[Iterable[object]]) -> Table:
    """Returns a table whose cells are plain text, never markup."""
    result = Table(box=box.SIMPLE_HEAD)
    for name in header:
        result.add_column(Text(name), overflow="fold")
    for row in rows:
        result.add_row(*(Text(str(cell)) for cell in row))
    return result


def as_text(parts: Iterable[str | Table], columns: int = 120) -> str:
    """Renders paragraphs and tables as text that is the same in a terminal, a pipe and a file."""
    file = io.StringIO()
    console = Console(file=file, width=columns, markup=False, highlight=False, emoji=False, color_system=None)
    for part in parts:
        console.print(part)
    return "\n".join(line.rstrip() for line in file.getvalue().splitlines())
