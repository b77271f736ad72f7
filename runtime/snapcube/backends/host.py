"""NumPy's kernels: threaded float32 FFTs, and products that stay in cache."""

import numpy as np
import scipy.fft

_CACHED_VALUES = 16_384
_THREADED_VALUES = 200_000  # below this, waking threads costs more than it saves


def _workers(values: np.ndarray) -> int:
    return -1 if values.size > _THREADED_VALUES else 1


def rfft2(images: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Transform the last two axes, zero-padded to `shape`."""
    # One axis at a time, so that rows of padding are never transformed.
    rows = scipy.fft.rfft(images, shape[1], workers=_workers(images))
    return scipy.fft.fft(rows, shape[0], axis=-2, overwrite_x=True, workers=_workers(rows))


def irfft2(spectra: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Invert `rfft2`. May overwrite `spectra`."""
    rows = scipy.fft.ifft(spectra, axis=-2, overwrite_x=True, workers=_workers(spectra))
    return scipy.fft.irfft(rows, shape[1], workers=_workers(rows))


def mix(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """A matrix product at each position: (O, I, H, W) and (..., I, H, W) give (..., O, H, W)."""
    outputs, inputs, height, width = matrices.shape
    mixed = np.empty((*vectors.shape[:-3], outputs, height, width), vectors.dtype)
    rows = max(1, _CACHED_VALUES // (width * outputs))
    for top in range(0, height, rows):
        strip = np.s_[..., top : top + rows, :]
        weights, values, total = matrices[strip], vectors[strip], mixed[strip]
        np.multiply(weights[:, 0], values[..., :1, :, :], out=total)
        for index in range(1, inputs):
            total += weights[:, index] * values[..., index : index + 1, :, :]
    return mixed


def pad_edges(images: np.ndarray, rows: tuple[int, int], columns: tuple[int, int]) -> np.ndarray:
    """Repeat the outermost pixels, (before, after) times along each of the last two axes."""
    return np.pad(images, [(0, 0)] * (images.ndim - 2) + [rows, columns], mode="edge")
