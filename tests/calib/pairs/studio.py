"""Pairs whose truth is known, made without the product's warps or forward model."""

from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

from snapcube import Pipeline
from snapcube.cameras import open_camera
from snapcube.synthetic.spectra import random_reflectances
from truth import NM, direct_views

SIDE = 112
LAMP = (np.exp(-(((NM - 680) / 230) ** 2)) * 0.8).astype(np.float32)
FINE_NM = np.arange(396.0, 706, 7)


@cache
def pipeline_for(camera):
    return Pipeline(open_camera(camera).optics, "linear", device="cpu")


@cache
def painting(seed=0):
    """(B, 2 * SIDE, 2 * SIDE) reflectances: boxes of paint."""
    rng, side = np.random.default_rng(seed), 2 * SIDE
    labels = np.zeros((side, side), int)
    for number, (x, y, w, h) in enumerate(
        rng.integers((-9, -9, 8, 8), (side, side, 40, 40), (300, 4))
    ):
        labels[max(y, 0) : max(y + h, 0), max(x, 0) : max(x + w, 0)] = number
    paints = (0.05 + 0.9 * random_reflectances(300, NM, rng)).astype(np.float32)
    return gaussian_filter(paints.T[:, labels], (0, 1.5, 1.5))


def halved(scene):
    return scene.reshape(len(scene), SIDE, 2, SIDE, 2).mean((2, 4))


def photograph(camera, radiance):
    optics = pipeline_for(camera).camera.optics
    padded = np.pad(radiance, ((0, 0), *[(optics.reach,) * 2] * 2), "reflect")
    views = direct_views(optics, padded)[0]
    noise = np.random.default_rng(0).standard_normal(views.shape, np.float32)
    return views + optics.noise_sigma[:, None, None] * noise


def scan(scene, shape=(150, 170), degrees=115.0, mirrored=True, stretch=1.0):
    """As another camera sees it, in its own bands and counts. It misses the scene's corners."""
    y, x = np.indices(shape) - (np.array(shape)[:, None, None] - 1) / 2
    places = (x / stretch * (-1 if mirrored else 1) + 1j * y) * np.exp(1j * np.radians(degrees))
    places = places * 190 / shape[0] / (1 + 0.1 * y / shape[0]) + (SIDE - 0.5) * (1 + 1j)
    seen = np.stack([map_coordinates(b, [places.imag, places.real], order=1) for b in scene])
    weights = np.stack([np.interp(FINE_NM, NM, row) for row in np.eye(len(NM))], 1)
    return 3000 * np.tensordot(weights, seen, 1).astype(np.float32)


def save_pair(folder, views, **cubes):
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "frame.npy", views)
    for name, cube in cubes.items():
        np.savez(folder / f"{name}.npz", cube=cube, nm=FINE_NM)
    return folder


def error_of(pair, truth):
    """Relative RMS, where it is scored."""
    return np.linalg.norm((pair.truth - truth)[:, pair.scored]) / np.linalg.norm(
        truth[:, pair.scored]
    )
