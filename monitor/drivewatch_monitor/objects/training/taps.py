"""Reading a network's inner outputs as it runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn
from torch.utils.hooks import RemovableHandle


@contextmanager
def tapping(modules: dict[str, nn.Module]) -> Iterator[dict[str, Any]]:
    """The first output of each module."""
    outputs: dict[str, Any] = {}

    def tap(name: str, module: nn.Module) -> RemovableHandle:
        def keep(_: nn.Module, __: object, output: object) -> None:
            outputs.setdefault(name, output)

        return module.register_forward_hook(keep)

    handles = [tap(name, module) for name, module in modules.items()]
    try:
        yield outputs
    finally:
        for handle in handles:
            handle.remove()
