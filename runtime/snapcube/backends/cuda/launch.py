"""Launching the kernels of a `.cu` file, which CuPy compiles on first use and caches."""

from functools import cache
from pathlib import Path
from typing import Any

import cupy
import numpy as np

_BLOCK = 32, 8
_C_TYPES = {int: np.int32, float: np.float32}


@cache
def _kernel(source: Path, name: str) -> Any:
    return _module(source).get_function(name)


@cache
def _module(source: Path) -> Any:
    return cupy.RawModule(code=source.read_text("utf-8"))


def launch(source: Path, name: str, extent: tuple[int, ...], *arguments: Any) -> None:
    """One thread for each of (planes, rows, columns). Kernels end with the rows and columns."""
    planes, rows, columns = extent
    grid = -(-columns // _BLOCK[0]), -(-rows // _BLOCK[1]), planes
    typed = (_C_TYPES.get(type(value), _same)(value) for value in (*arguments, rows, columns))
    _kernel(source, name)(grid, _BLOCK, tuple(typed))


def _same(value: Any) -> Any:
    return value
