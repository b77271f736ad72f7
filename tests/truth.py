"""Small cameras, and a forward model and metric that share no code with the product."""

import numpy as np
from scipy.signal import fftconvolve

from snapcube.cameras import open_camera
from snapcube.optics import CodedOptics, lens_optics
from snapcube.synthetic.scenes import generate_scene

NM = np.arange(400.0, 701.0, 10)


def random_optics(views, bands, size, seed=0, sigma=0.01):
    rng = np.random.default_rng(seed)
    psf = rng.random((views, bands, size, size)) ** 6
    response = rng.random((views, bands)) + 0.05
    nm = np.linspace(429, 699, bands)
    return lens_optics(nm, response / bands, psf / psf.sum((2, 3), keepdims=True), np.array(sigma))


def random_coded(shape, bands, step, seed=0, sigma=0.01):
    rng = np.random.default_rng(seed)
    response = (rng.random((1, bands)) + 0.5) / bands
    mask = rng.random(shape) * (rng.random(shape) < 0.7)
    return CodedOptics(np.linspace(429, 699, bands), response, np.array(sigma), mask, step)


def sheared_view(optics, scene):
    (bands, height, width), step = scene.shape, optics.step
    mask = np.pad(optics.mask, ((0, height), (0, width)), "wrap")[:height, :width]
    view = np.zeros((1, height, width + abs(step) * (bands - 1)), np.float32)
    for band in range(bands):
        left = step * band if step > 0 else -step * (bands - 1 - band)
        view[0, :, left : left + width] += optics.response[0, band] * mask * scene[band]
    return view


def mosaic_planes(optics, scene):
    """A cell that the scene cuts short is completed from its edge."""
    (rows, columns), (height, width) = optics.pattern, scene.shape[1:]
    scene = np.pad(scene, ((0, 0), (0, -height % rows), (0, -width % columns)), "edge")
    places = zip(optics.response, np.ndindex(rows, columns), strict=True)
    planes = [np.tensordot(curve, scene[:, y::rows, x::columns], 1) for curve, (y, x) in places]
    return np.array(planes, np.float32)


def direct_views(optics, scene):
    """Noise-free views of a (B, H, W) scene, and the part of it that they frame."""
    if isinstance(optics, CodedOptics):
        return sheared_view(optics, scene), scene
    if optics.kind == "filter_array":
        return mosaic_planes(optics, scene), scene
    kernels = (optics.psf * optics.response[..., None, None]).astype(float)
    reach = optics.reach
    views = np.stack([fftconvolve(scene, k, "full", axes=(1, 2)).sum(0) for k in kernels])
    height, width = (side - 2 * reach for side in scene.shape[1:])
    views = views[:, 2 * reach : 2 * reach + height, 2 * reach : 2 * reach + width]
    return views.astype(np.float32), scene[:, reach : reach + height, reach : reach + width]


def capture(camera, shape, seed=0):
    """Noisy views of a generated scene, and its truth."""
    optics, rng = open_camera(camera).optics, np.random.default_rng(seed)
    size = tuple(side + 2 * optics.reach for side in shape)
    views, truth = direct_views(optics, generate_scene(size, optics.wavelengths_nm, rng))
    noise = optics.noise_sigma[:, None, None] * rng.standard_normal(views.shape, np.float32)
    return views + noise, truth


def decibels(estimate, truth):
    return float(np.mean(-10 * np.log10(np.mean((estimate - truth) ** 2, (1, 2)) + 1e-20)))
