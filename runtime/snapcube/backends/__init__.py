"""The array libraries that the maths runs on.

The maths uses the array API. One module per library supplies what that API lacks or does slowly.
"""

from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace, device, is_cupy_array, is_numpy_array, is_torch_array

Array: TypeAlias = Any  # NumPy, CuPy or PyTorch


def namespace(array: Array) -> Any:
    return np if is_numpy_array(array) and np.__version__ >= "2" else array_namespace(array)


def kernels(array: Array) -> Any:
    """The module with this array's FFTs and filters. `host` documents them."""
    return import_module(f"{__name__}.{'host' if is_numpy_array(array) else 'portable'}")


def like(values: np.ndarray, array: Array) -> Array:
    """Put host values in the library and on the device of `array`."""
    return namespace(array).asarray(values, device=device(array))


def to_host(array: Array) -> np.ndarray:
    """The values as a NumPy array. From a GPU, this waits for the work that makes them."""
    if is_numpy_array(array):
        return array
    if is_cupy_array(array):
        return array.get()
    return np.from_dlpack(array.detach().cpu() if is_torch_array(array) else array)
