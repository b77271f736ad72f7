"""Spectra to sRGB, through the CIE 1931 2° observer."""

from functools import cache, lru_cache

import numpy as np

from snapcube.backends import Array, like, namespace
from snapcube.core.resampling import resampling_matrix

_FINE_NM = np.arange(360, 831)
_PRIMARIES_NM = np.array([640, 550, 460])
_CODE_STEPS = 16_383  # enough that the table is within a tenth of an 8-bit code, even near black


def has_true_colour(wavelengths_nm: np.ndarray) -> bool:
    """Whether the grid reaches from blue to red. Any other grid is shown in false colour."""
    return bool(wavelengths_nm[0] <= 490 and wavelengths_nm[-1] >= 590)


def display_bands(wavelengths_nm: np.ndarray) -> np.ndarray:
    """The indices of the three bands that come nearest to a picture's red, green and blue."""
    return np.abs(_as_seen(wavelengths_nm) - _PRIMARIES_NM[:, None]).argmin(1)


def _as_seen(wavelengths_nm: np.ndarray) -> np.ndarray:
    """False colour shows the first band as violet, and the last as deep red."""
    if has_true_colour(wavelengths_nm):
        return wavelengths_nm
    return np.interp(wavelengths_nm, wavelengths_nm[[0, -1]], (420, 660))


def srgb_matrix(wavelengths_nm: np.ndarray, quantity: str = "radiance") -> np.ndarray:
    """(3, B) float32 weights from a spectrum to linear sRGB. A spectrum of ones has luminance 1.

    Radiance keeps the colour of its light, so D65 is neutral. Reflectance is lit by D65, so a
    flat spectrum is neutral. Past the ends of the grid, a spectrum holds its end values.
    """
    return _srgb_matrix(tuple(np.asarray(wavelengths_nm, float)), quantity).copy()


@lru_cache(maxsize=16)
def _srgb_matrix(wavelengths_nm: tuple[float, ...], quantity: str) -> np.ndarray:
    from coloraide.cmfs import CIE_1931_2DEG
    from coloraide.illuminants import D65
    from coloraide.spaces.srgb_linear import XYZ_TO_RGB

    grid = np.array(wavelengths_nm)
    false_colour, grid = not has_true_colour(grid), _as_seen(grid)
    observer = np.array([CIE_1931_2DEG[nm] for nm in _FINE_NM.tolist()]).T
    if quantity == "reflectance" or false_colour:
        observer *= np.interp(_FINE_NM, list(D65.keys()), list(D65.values()))
    to_xyz = observer @ resampling_matrix(grid, _FINE_NM) / observer[1].sum()
    return (np.array(XYZ_TO_RGB) @ to_xyz).astype(np.float32)


def encode_srgb(linear: np.ndarray) -> np.ndarray:
    """Apply sRGB's transfer curve to values in [0, 1]."""
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def srgb_codes(linear: Array) -> Array:
    """Linear sRGB to 8-bit codes, clipped, on the array's own device."""
    xp = namespace(linear)
    steps = xp.clip(xp.reshape(linear, (-1,)) * _CODE_STEPS, 0.0, float(_CODE_STEPS))
    return xp.reshape(
        xp.take(like(_code_table(), linear), xp.astype(steps, xp.int64)), linear.shape
    )


@cache
def _code_table() -> np.ndarray:
    centres = (np.arange(_CODE_STEPS + 1) + 0.5) / _CODE_STEPS
    return np.rint(255 * encode_srgb(centres)).astype(np.uint8)
