"""The array API for CuPy, without the calls that make the host wait or that a graph cannot hold."""

from collections.abc import Sequence
from typing import Any

import array_api_compat.cupy as standard
import cupy

from snapcube.backends import Array

_FEW = 8


def __getattr__(name: str) -> Any:
    return getattr(standard, name)


def clip(x: Array, /, min: float | None = None, max: float | None = None) -> Array:
    """The standard's wrapper assigns through masks, and reads their counts back."""
    return cupy.clip(x, min, max)


def sign(x: Array, /) -> Array:
    """The standard's wrapper assigns through a mask here too."""
    return cupy.sign(x)


def concat(arrays: Sequence[Array], /, *, axis: int = 0) -> Array:
    """For more than a few arrays, CuPy would upload a table of their addresses."""
    if len(arrays) > _FEW:
        groups = (arrays[start : start + _FEW] for start in range(0, len(arrays), _FEW))
        return concat([concat(group, axis=axis) for group in groups], axis=axis)
    return cupy.concatenate(arrays, axis)


def tensordot(first: Array, second: Array, /, *, axes: Any = 2) -> Array:
    """CuPy refuses cuBLAS while a graph is recorded. A small matrix does as well without it."""
    if axes != 1 or first.ndim != 2:
        return cupy.tensordot(first, second, axes)
    columns = first.T.reshape(*first.shape[::-1], *[1] * (second.ndim - 1))
    return sum(columns[n] * second[n] for n in range(len(columns)))
