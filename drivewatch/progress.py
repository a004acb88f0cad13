"""The interface through which a long task reports its progress, without knowing where that is shown."""

from collections.abc import Iterable, Iterator
from typing import Protocol, TypeVar

T = TypeVar("T")


class ProgressBar(Protocol):
    """Passes items through, and shows how many of `total` have gone by."""

    def __call__(self, items: Iterable[T], label: str, total: int) -> Iterator[T]: ...


def no_progress(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    """Passes items through, and shows nothing."""
    return iter(items)
