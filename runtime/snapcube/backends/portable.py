"""The kernels of `host`, for any library that follows the array API."""

from array_api_compat import array_namespace, device

from snapcube.backends import Array


def rfft2(images: Array, shape: tuple[int, int]) -> Array:
    return array_namespace(images).fft.rfftn(images, s=shape, axes=(-2, -1))


def irfft2(spectra: Array, shape: tuple[int, int]) -> Array:
    return array_namespace(spectra).fft.irfftn(spectra, s=shape, axes=(-2, -1))


def mix(matrices: Array, vectors: Array) -> Array:
    mixed = matrices[:, 0, ...] * vectors[..., :1, :, :]
    for index in range(1, matrices.shape[1]):
        mixed = mixed + matrices[:, index, ...] * vectors[..., index : index + 1, :, :]
    return mixed


def pad_edges(images: Array, rows: tuple[int, int], columns: tuple[int, int]) -> Array:
    xp = array_namespace(images)
    for axis, (before, after) in ((-2, rows), (-1, columns)):
        size = images.shape[axis]
        indices = xp.arange(-before, size + after, device=device(images))
        images = xp.take(images, xp.clip(indices, 0, size - 1), axis=images.ndim + axis)
    return images
