"""The array API for CuPy, without the calls that make the host wait or that a graph cannot hold."""

from typing import Any

import array_api_compat.cupy as standard
import cupy

from snapcube.backends import Array


def __getattr__(name: str) -> Any:
    return getattr(standard, name)


def clip(x: Array, /, min: float | None = None, max: float | None = None) -> Array:
    """The standard's wrapper assigns through masks, and reads their counts back."""
    return cupy.clip(x, min, max)


def tensordot(first: Array, second: Array, /, *, axes: Any = 2) -> Array:
    """CuPy refuses cuBLAS while a graph is recorded. A small matrix does as well without it."""
    if axes != 1 or first.ndim != 2:
        return standard.tensordot(first, second, axes=axes)
    columns = first.T.reshape(*first.shape[::-1], *[1] * (second.ndim - 1))
    return sum(columns[n] * second[n] for n in range(len(columns)))
