"""Charts of even patches. Users judge a camera by one, and only its edges show their colours."""

import numpy as np
from torch import Tensor, device

from snapcube.synthetic.spectra import random_reflectances
from snapcube_export.training.tensors import upload

_SURFACES, _OUTDOOR_SHARE = 1500, 0.1
_GREY_SHARE, _FOLIAGE_SHARE = 0.15, 0.15
_RED_EDGE_SHIFTS_NM = 0, 10, 20, 30, 40


def surface_library(nm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(count, B) reflectances, with more greys and foliage than the generator gives."""
    surfaces = random_reflectances(_SURFACES, nm, rng, None if nm[-1] > 750 else _OUTDOOR_SHARE)
    greys = np.geomspace(0.03, 1, int(_GREY_SHARE * _SURFACES))[:, None] * np.ones(len(nm))
    foliage = _foliage(nm, rng)
    picks = rng.integers(len(foliage), size=int(_FOLIAGE_SHARE * _SURFACES))
    return np.vstack([surfaces, greys, foliage[picks]]).astype(np.float32)


def _foliage(nm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The less chlorophyll a leaf has, the earlier its red edge rises."""
    wide, leaves = np.arange(400.0, 1001, 10), []
    spectra = random_reflectances(400, wide, rng)
    blue, green, red, infrared = spectra[:, np.searchsorted(wide, (480, 550, 670, 760))].T
    for leaf in spectra[(green > 1.2 * np.maximum(blue, red)) & (infrared > 2.5 * red)]:
        shifts = np.outer(_RED_EDGE_SHIFTS_NM, np.interp(nm, (640, 700, 760, 850), (0, 1, 1, 0)))
        leaves.append(np.interp(nm + shifts, wide, leaf))
    return np.vstack(leaves)


def random_chart(size: int, library: np.ndarray, rng: np.random.Generator, where: device) -> Tensor:
    """(B, size, size) reflectances: a grid of patches on an even ground."""
    pitch = np.exp(rng.uniform(np.log(14), np.log(80)))
    gap, softness = rng.uniform(1.5, 0.35 * pitch), rng.uniform(0.8, 2.2)
    turn = np.exp(1j * rng.choice([0, rng.normal(0, 0.03), rng.uniform(0, 2)]))
    y, x = np.indices((size, size), np.float32)
    places = (x + 1j * y) * turn / pitch + complex(*rng.random(2))
    cells, within = np.divmod(np.stack([places.real, places.imag]), 1)
    depth = (np.minimum(within, 1 - within) * pitch - gap / 2) / softness
    cover = (depth + 0.5).clip(0, 1).prod(0).astype(np.float32)
    patches = library[rng.integers(len(library), size=256)]
    patches[rng.random(len(patches)) < rng.choice([0, 0.3])] = np.nan
    ground = library[rng.integers(len(library))] if rng.random() < 0.3 else np.ones(len(library.T))
    ground = np.float32(np.exp(rng.uniform(-4.6, -0.3))) * ground.astype(np.float32)
    steps = upload(np.nan_to_num(patches - ground).T, where)
    labels = upload((cells[0] % 16 * 16 + cells[1] % 16).astype(np.int64), where)
    return steps[:, labels] * upload(cover, where) + upload(ground[:, None, None], where)
