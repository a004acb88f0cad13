"""What a person sees in the terminal: plain text, and progress bars."""

import math
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

T = TypeVar("T")


def plain_console(stderr: bool = False) -> Console:
    """Returns a console that takes nothing for markup, so that users' file and factor names stay text."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def track(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    """Yields the items and shows progress: a bar on a terminal, or a line for every fifth of the work in a log."""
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
