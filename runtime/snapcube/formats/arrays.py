"""Named arrays in NumPy, MATLAB and HDF5 files. Sizes are checked first; nothing is unpickled."""

import io
import math
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from snapcube.errors import SnapcubeError
from snapcube.formats.matlab5 import check_variables

MAX_BYTES = 4 << 30
"""The most that is read into memory at once. A 31×2048×2048 float64 cube takes 1 GiB."""

# Past this size, the project's own archives may be no more than so many times their file.
_ALWAYS_UNPACKED_BYTES, _MOST_EXPANSION = 256 << 20, 100
_NPY_HEADER_BYTES = 1 << 14

ARRAY_SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5")

_MATLAB_TYPES = {"double": "float64", "single": "float32", "logical": "bool"} | {
    name: name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")
}


@dataclass(frozen=True)
class StoredArray:
    """An array that has not been read yet."""

    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[], np.ndarray]
    load_plane: Callable[[int], np.ndarray] | None = None
    """Reads one 2-D plane of a stack, where the format allows that."""
    from_matlab: bool = False
    """MATLAB stacks planes along the last axis, the others along the first."""

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def read_arrays(
    path: str | Path, required: Sequence[str] = (), max_bytes: int = MAX_BYTES
) -> dict[str, np.ndarray]:
    """Read every array of an .npz, .npy, MATLAB (v5 or v7.3) or HDF5 file, whatever its suffix.

    An .npy file's array is named after the file's stem, and an HDF5 dataset "group/name".
    A list of numbers that is an attribute of the file or of a dataset counts as an array in it.
    MATLAB arrays have MATLAB's axis order; its text, cells and structs are left out.
    """
    path = Path(path)
    with reading(path), open_arrays(path) as stored:
        if missing := [name for name in required if name not in stored]:
            raise SnapcubeError(f"{path} lacks {', '.join(missing)}")
        check_size(path, sum(array.nbytes for array in stored.values()), max_bytes)
        return {name: array.load() for name, array in stored.items()}


def save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with path.open("wb") as file:  # given a name, NumPy would add its own suffix
        np.savez(file, **arrays)


def read_npz(
    path: Path, required: Sequence[str] = (), max_bytes: int = MAX_BYTES
) -> dict[str, np.ndarray]:
    """`read_arrays` for the project's own files, which are always .npz archives."""
    with reading(path), path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise SnapcubeError(f"cannot read {path}; is it whole, and an .npz?")
        with zipfile.ZipFile(file) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > max(_ALWAYS_UNPACKED_BYTES, _MOST_EXPANSION * path.stat().st_size):
            raise SnapcubeError(
                f"{path} unpacks to {unpacked >> 20:,} MiB, over {_MOST_EXPANSION} times its size; "
                "if that is right, save it uncompressed"
            )
    return read_arrays(path, required, max_bytes)


def check_size(path: Path, nbytes: int, max_bytes: int = MAX_BYTES) -> None:
    if nbytes > max_bytes:
        raise SnapcubeError(
            f"{path} holds {nbytes / 2**20:,.0f} MiB of arrays, over the limit of "
            f"{max_bytes / 2**20:,.0f} MiB; split it into smaller files"
        )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a decoder raises on a damaged file into a `SnapcubeError`."""
    try:
        yield
    except SnapcubeError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise SnapcubeError(f"cannot read {path} ({error.strerror}); check the path") from error
    except Exception as error:  # decoders raise anything, from IndexError to zlib.error
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise SnapcubeError(
            f"cannot read {path} ({cause}); it is cut short or damaged, so copy or save it again"
        ) from error


@contextmanager
def open_arrays(path: Path) -> Iterator[dict[str, StoredArray]]:
    """List a file's arrays from their headers alone. Use it inside `reading(path)`."""
    with path.open("rb") as file:
        start = file.read(128)
    with ExitStack() as resources:
        if start.startswith(b"\x93NUMPY"):
            yield _list_npy(path)
        elif start.startswith(b"PK"):
            yield _list_npz(path, resources.enter_context(zipfile.ZipFile(path)))
        elif start[124:] in (b"\x00\x01IM", b"\x01\x00MI"):
            yield _list_matlab5(path)
        elif (from_matlab := start.startswith(b"MATLAB 7.3")) or start.startswith(b"\x89HDF"):
            import h5py

            file = resources.enter_context(h5py.File(path, "r", locking=False))
            yield _list_matlab73(file) if from_matlab else _list_hdf5(file)
        else:
            raise SnapcubeError(
                f"cannot read {path}: its content is in no known format; is it whole, "
                "and the right file?"
            )


def _npy_header(path: Path, file: Any, size: int) -> tuple[tuple[int, ...], np.dtype]:
    # NumPy would read as long a header as the file claims, before refusing it.
    npy, file = np.lib.format, io.BytesIO(file.read(_NPY_HEADER_BYTES))
    old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise SnapcubeError(
            f"{path} holds pickled Python objects, which are never loaded; save plain arrays"
        )
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > size - file.tell():
        raise ValueError(f"too few bytes for an array of shape {shape}")
    return shape, dtype


def _list_npy(path: Path) -> dict[str, StoredArray]:
    with path.open("rb") as file:
        shape, dtype = _npy_header(path, file, path.stat().st_size)

    def load_plane(index: int) -> np.ndarray:
        return np.array(np.load(path, mmap_mode="r")[index])

    return {path.stem: StoredArray(shape, dtype, partial(np.load, path), load_plane)}


def _list_npz(path: Path, archive: zipfile.ZipFile) -> dict[str, StoredArray]:
    def load(member: zipfile.ZipInfo) -> np.ndarray:
        with archive.open(member) as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    arrays = {}
    for member in archive.infolist():
        if member.filename.endswith(".npy"):
            with archive.open(member) as file:
                shape, dtype = _npy_header(path, file, member.file_size)
            arrays[member.filename[:-4]] = StoredArray(shape, dtype, partial(load, member))
    return arrays


def _list_matlab5(path: Path) -> dict[str, StoredArray]:
    import scipy.io

    def load(name: str, dtype: np.dtype) -> np.ndarray:
        array = scipy.io.loadmat(path, appendmat=False, variable_names=[name])[name]
        # MATLAB stores whole-numbered doubles in the smallest integer type that holds them.
        return np.asarray(array, None if np.iscomplexobj(array) else dtype)

    check_variables(path)
    arrays = {}
    for name, shape, matlab_class in scipy.io.whosmat(path, appendmat=False):
        if matlab_class in _MATLAB_TYPES and not name.startswith("__"):
            dtype = np.dtype(_MATLAB_TYPES[matlab_class])
            arrays[name] = StoredArray(shape, dtype, partial(load, name, dtype), from_matlab=True)
    return arrays


def _datasets(file: Any) -> dict[str, Any]:
    """Plain arrays that lie in this very file: HDF5 can also point into any other."""
    import h5py

    items: dict[str, Any] = {}
    file.visititems(items.__setitem__)
    return {
        name: item
        for name, item in items.items()
        if isinstance(item, h5py.Dataset)
        and item.shape is not None
        and not (item.dtype.hasobject or item.external or item.is_virtual)
    }


def _list_hdf5(file: Any) -> dict[str, StoredArray]:
    datasets = _datasets(file)
    arrays = {
        name: StoredArray(item.shape, item.dtype, partial(np.asarray, item), item.__getitem__)
        for name, item in datasets.items()
    }
    for prefix, item in [("", file), *((f"{name}/", item) for name, item in datasets.items())]:
        for name in item.attrs:  # wavelengths are often kept as one
            kept = item.attrs.get_id(name)
            if len(kept.shape or ()) == 1 and kept.dtype.kind in "fiu":
                load = partial(item.attrs.__getitem__, name)
                arrays.setdefault(prefix + name, StoredArray(kept.shape, kept.dtype, load))
    return arrays


def _list_matlab73(file: Any) -> dict[str, StoredArray]:
    def load(item: Any, dtype: np.dtype, index: Any = ...) -> np.ndarray:
        array = item[index].T  # MATLAB is column-major, so HDF5 sees its axes reversed
        if array.dtype.names:
            return array["real"] + 1j * array["imag"]
        return np.asarray(array, dtype)

    arrays = {}
    for name, item in _datasets(file).items():
        matlab_class = np.bytes_(item.attrs.get("MATLAB_class", b"")).decode()
        if matlab_class in _MATLAB_TYPES and "/" not in name and "MATLAB_empty" not in item.attrs:
            dtype = np.dtype(_MATLAB_TYPES[matlab_class])
            loader = partial(load, item, dtype)
            arrays[name] = StoredArray(item.shape[::-1], dtype, loader, loader, from_matlab=True)
    return arrays
