"""Cubes whose bands are known without the code under test."""

import numpy as np

from snapcube import Cube

NM = np.arange(400, 1001, 10)


def known_cube(shape=(9, 14), rank=5, seed=0, nm=NM, on=np.asarray, **facts):
    """The cube, and its bands in float64. Some are clipped at 0, and the first row is not valid."""
    rng = np.random.default_rng(seed)
    basis = np.cos(np.linspace(0, np.pi, len(nm))[:, None] * np.arange(rank)).astype("f4")
    planes = rng.normal(0, 0.3 / rank**0.5, (rank, *shape)).astype("f4")
    planes[0] += 0.35
    valid = np.indices(shape)[0] > 0
    facts = {"quantity": "reflectance", "valid": on(valid)} | facts
    bands = np.einsum("bk,kyx->byx", basis.astype(float), planes)
    assert (bands < 0).any()
    return Cube(on(planes), basis, nm, **facts), bands.clip(0)


def at(bands, nm, grid=NM):
    return np.apply_along_axis(lambda spectrum: np.interp(nm, grid, spectrum), 0, bands)


def angles(bands, spectra):
    """(classes, H, W) degrees."""
    products = np.einsum("cb,byx->cyx", spectra, bands)
    lengths = np.linalg.norm(spectra, axis=1)[:, None, None] * np.linalg.norm(bands, axis=0)
    with np.errstate(invalid="ignore"):
        return np.degrees(np.arccos((products / lengths).clip(-1, 1)))


def assert_labels(labels, degrees, limit, valid):
    """A pixel within rounding of a tie or of the limit may go either way."""
    ranked = np.sort(np.concatenate([degrees, np.full_like(degrees[:1], limit)]), axis=0)
    is_clear = ~(ranked[1] - ranked[0] < 0.01)
    expected = np.where(valid & (degrees.min(0) <= limit), degrees.argmin(0), -1)
    assert is_clear.mean() > 0.9
    np.testing.assert_array_equal(labels[is_clear], expected[is_clear])
