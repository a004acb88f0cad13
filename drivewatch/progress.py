"""How long work reports its progress without knowing where it is shown."""

from collections.abc import Iterable, Iterator
from typing import Protocol, TypeVar

T = TypeVar("T")


class Track(Protocol):
    def __call__(self, items: Iterable[T], label: str, total: int) -> Iterator[T]: ...
