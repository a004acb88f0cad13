"""NumPy arrays, and the `.npz` files in which bundles keep them."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def arrays_to_bytes(arrays: Mapping[str, ArrayLike]) -> bytes:
    """Serializes named arrays, compressed and without pickle."""
    file = io.BytesIO()
    np.savez_compressed(file, allow_pickle=False, **arrays)
    return file.getvalue()


def arrays_from_bytes(data: bytes) -> dict[str, Array]:
    """Reads what `arrays_to_bytes` wrote."""
    return dict(np.load(io.BytesIO(data)))
