"""Which of a cube's bands stand for a wavelength, and what they are worth."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from snapcube.analysis.expressions import Band
from snapcube.core.errors import SnapcubeError

SLACK_NM = 0.5  # people round wavelengths
FARTHEST_NM = 20.0  # from a band; a straight line says little about what lies further off

# Entries of a cube's `info` that list bands whose values are a guess, with the cause and remedy.
_GUESSES = {
    "unlit_bands_nm": "the lamp barely lights; use a lamp with a broader spectrum",
    "unknown_bands_nm": "the model can only guess; train one for that range",
}


def measured_bands(grid: np.ndarray, info: Mapping[str, Any] | None) -> np.ndarray:
    """(B,) bool: false for the bands that the cube marks as a guess."""
    return ~np.any([_listed(grid, info, key) for key in _GUESSES], axis=0)


def way_to_reflectance(info: Mapping[str, Any] | None) -> str:
    """Another program's file does not say what it holds, so it is read as radiance."""
    if info is None or "method" in info:
        return "take a white reference, and switch reflectance on"
    return 'divide it by a white, or if that has been done, set its quantity to "reflectance"'


def weights_of(band: Band, grid: np.ndarray, info: Mapping[str, Any] | None) -> np.ndarray:
    """(B,) weights: even ones over a range's bands, or those that interpolate a wavelength."""
    if band.first_nm < grid[0] - SLACK_NM or band.last_nm > grid[-1] + SLACK_NM:
        raise SnapcubeError(
            f"needs {band}, outside this cube's {grid[0]:g} to {grid[-1]:g} nm; choose an index "
            "within that range"
        )
    inside = (grid > band.first_nm - 1e-3) & (grid < band.last_nm + 1e-3)
    weights = inside / inside.sum() if inside.any() else _interpolating(band, grid)
    for key, cause in _GUESSES.items():
        if weights[_listed(grid, info, key)].sum() >= 0.5:
            raise SnapcubeError(f"needs {band}, which {cause}, or choose another index")
    return weights.astype(np.float32)


def band_samples(known: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """(B, n) wavelengths, over which a spectrum that is known at `known` is averaged for each band.

    That interpolates, and where the spectrum is the finer, takes all that falls in a band.
    """
    if min(len(known), len(grid)) < 2:
        return grid[:, None]
    widening = (np.gradient(grid) - np.interp(grid, known, np.gradient(known))).clip(0)
    return grid[:, None] + widening[:, None] * (np.linspace(-0.5, 0.5, 33) if widening.any() else 0)


def _interpolating(band: Band, grid: np.ndarray) -> np.ndarray:
    nm = (band.first_nm + band.last_nm) / 2
    if abs((nearest := grid[np.abs(grid - nm).argmin()]) - nm) > FARTHEST_NM:
        raise SnapcubeError(
            f"needs {band}, and this cube's nearest band is at {nearest:g} nm; write an expression "
            "over its own bands"
        )
    places = np.arange(len(grid))
    return (1 - np.abs(places - np.interp(nm, grid, places))).clip(0)


def _listed(grid: np.ndarray, info: Mapping[str, Any] | None, key: str) -> np.ndarray:
    listed = np.asarray((info or {}).get(key, ()), float)
    return (np.abs(grid[:, None] - listed) < 0.01).any(1)
