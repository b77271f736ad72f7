"""The kernels of `host`, for any library that follows the array API.

None of them reads a value back, so a GPU never waits for the host within a frame.
"""

import operator
from functools import reduce

import numpy as np
from array_api_compat import device

from snapcube.backends import Array, WarpMap, gather, kernels, like, namespace

_SHARPNESS = -0.75  # OpenCV's choice among Keys' cubics

_Taps = list[tuple[Array, Array]]  # the index and weight of each sample along one axis


def rfft2(images: Array, shape: tuple[int, int]) -> Array:
    return namespace(images).fft.rfftn(images, s=shape, axes=(-2, -1))


def irfft2(spectra: Array, shape: tuple[int, int]) -> Array:
    return namespace(spectra).fft.irfftn(spectra, s=shape, axes=(-2, -1))


def row_spectra(images: Array, width: int) -> Array:
    return namespace(images).fft.rfft(images, n=width)


def row_images(spectra: Array, width: int) -> Array:
    return namespace(spectra).fft.irfft(spectra, n=width)


def mix(matrices: Array, vectors: Array) -> Array:
    mixed = matrices[:, 0, ...] * vectors[..., :1, :, :]
    for index in range(1, matrices.shape[1]):
        mixed = mixed + matrices[:, index, ...] * vectors[..., index : index + 1, :, :]
    return mixed


class Convolution:
    def __init__(self, taps: np.ndarray, prototype: Array) -> None:
        self._canvas = taps.shape[-2], taps.shape[-1]
        self._spectra = like(np.fft.rfft2(taps).astype(np.complex64), prototype)

    def __call__(self, images: Array) -> Array:
        fast = kernels(images)
        return fast.irfft2(fast.rfft2(images, self._canvas) * self._spectra, self._canvas)


def pad_edges(images: Array, rows: tuple[int, int], columns: tuple[int, int]) -> Array:
    xp = namespace(images)
    for axis, (before, after) in ((-2, rows), (-1, columns)):
        size = images.shape[axis]
        indices = xp.arange(-before, size + after, device=device(images))
        images = xp.take(images, xp.clip(indices, 0, size - 1), axis=images.ndim + axis)
    return images


def shrink(images: Array, factor: int) -> Array:
    xp, (*count, height, width) = namespace(images), images.shape
    bins = xp.reshape(images, (*count, height // factor, factor, width // factor, factor))
    return xp.mean(xp.astype(bins, xp.float32), axis=(-3, -1))


def enlarge(images: Array, factor: int) -> Array:
    xp, rows = namespace(images), images.ndim - 2
    for axis in (rows, rows + 1):
        size = images.shape[axis]
        places = xp.arange(size * factor, dtype=xp.float32, device=device(images))
        places = xp.clip((places + 0.5) / factor - 0.5, 0.0, size - 1.0)
        lower = xp.astype(places, xp.int64)
        first, second = (
            xp.take(images, xp.clip(lower + n, 0, size - 1), axis=axis) for n in (0, 1)
        )
        weights = places - xp.floor(places)
        images = first + (second - first) * (weights[:, None] if axis == rows else weights)
    return images


def stack_enlarged(large: Array, small: Array) -> Array:
    return namespace(large).concat([large, enlarge(small, large.shape[1] // small.shape[1])])


def blend_enlarged(large: Array, gains: Array, offsets: Array) -> Array:
    factor = large.shape[1] // gains.shape[1]
    return large * enlarge(gains, factor) + enlarge(offsets, factor)


def mix_planes(matrix: Array, images: Array) -> Array:
    return namespace(images).tensordot(matrix, images, axes=1)


def box_mean(images: Array) -> Array:
    padded = pad_edges(images, (1, 1), (1, 1))
    rows = padded[..., :-2, :] + padded[..., 1:-1, :] + padded[..., 2:, :]
    return (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9


def displace(images: Array, parallax: Array, baselines: Array, cubic: bool = False) -> Array:
    xp, (count, height, width) = namespace(images), images.shape
    x, y = (xp.arange(size, dtype=xp.float32, device=device(images)) for size in (width, height))
    columns = _taps(x + parallax * baselines[:, 0, None, None], width, cubic)
    rows = _taps(y[:, None] + parallax * baselines[:, 1, None, None], height, cubic)
    first = xp.arange(count, device=device(images))[:, None, None] * height
    return _interpolated(images, [((first + row) * width, down) for row, down in rows], columns)


def plane_sweep(features: Array, shifts: Array) -> Array:
    xp, (count, views, height, width) = namespace(features), features.shape
    x, y = (xp.arange(0, size, 2, device=device(features)) for size in (width, height))
    first = xp.arange(count * views, device=device(features)) * height
    first, costs = xp.reshape(first, (count, views, 1, 1)), []
    for shift in xp.unstack(xp.astype(shifts, xp.int64)):
        column, row = x + shift[:, 0, None, None], y[:, None] + shift[:, 1, None, None]
        inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
        index = (first + xp.clip(row, 0, height - 1)) * width + xp.clip(column, 0, width - 1)
        means = xp.mean(gather(features, index) * xp.astype(inside, xp.float32), axis=1)
        costs.append(means[-1, ...] - xp.sum(means[:-1, ...] ** 2, axis=0))
    return xp.stack(costs)


def flat_field(counts: Array, dark: Array, gain: Array, floor: float, out: Array) -> Array:
    xp = namespace(counts)
    signal = xp.astype(counts, xp.float32) - dark
    out[...] = signal * xp.astype(signal > floor, xp.float32) * gain
    return xp.max(signal) > 0.5


def keep_if(flag: Array, images: Array) -> Array:
    return images * namespace(images).astype(flag, images.dtype)


class Scatter:
    """The array API cannot assign to indices, so this gathers from the image and the values."""

    def __init__(self, targets: np.ndarray, shape: tuple[int, ...], prototype: Array) -> None:
        order = np.arange(shape[0] * shape[1], dtype=np.int32)
        order[targets] = order.size + np.arange(targets.size)
        self._order = like(order, prototype)

    def __call__(self, image: Array, values: Array) -> Array:
        xp = namespace(image)
        pool = xp.concat([xp.reshape(image, (-1,)), values])
        return xp.reshape(xp.take(pool, self._order), image.shape)


class Warp:
    """Sixteen gathers, from indices and weights that are worked out once."""

    def __init__(self, mapping: WarpMap, source_shape: tuple[int, ...], prototype: Array) -> None:
        height, width = source_shape
        places = like(mapping.places().astype(np.float32), prototype)
        x, y = places[..., 0], places[..., 1]
        self._rows = [(row * width, weight) for row, weight in _taps(y, height, cubic=True)]
        self._columns = _taps(x, width, cubic=True)
        self._inside = (y > -1) & (y < height) & (x > -1) & (x < width)

    def __call__(self, image: Array, out: Array) -> None:
        out[...] = _interpolated(image, self._rows, self._columns)

    def spread(self, mask: Array) -> Array:
        taps = (gather(mask, row + column) for row, _ in self._rows for column, _ in self._columns)
        return reduce(operator.or_, taps) & self._inside


def _taps(places: Array, size: int, cubic: bool) -> _Taps:
    xp, taps = namespace(places), []
    for step in (-1, 0, 1, 2) if cubic else (0, 1):
        index = xp.floor(places) + step
        weight = _cubic(xp.abs(places - index)) if cubic else 1 - xp.abs(places - index)
        taps.append((xp.astype(xp.clip(index, 0.0, size - 1.0), xp.int32), weight))
    return taps


def _interpolated(images: Array, rows: _Taps, columns: _Taps) -> Array:
    """The indices in `rows` are the flat ones of each row's first pixel."""
    return sum(
        down * sum(across * gather(images, row + column) for column, across in columns)
        for row, down in rows
    )


def _cubic(distance: Array) -> Array:
    a, d = _SHARPNESS, distance
    near, far = ((a + 2) * d - a - 3) * d**2 + 1, a * (d - 1) * (d - 2) ** 2
    return namespace(d).where(d <= 1, near, far)
