"""How the light on a white target varies over the field."""

import cv2
import numpy as np
from numpy.polynomial import polynomial

from snapcube.core.errors import SnapcubeError
from snapcube.core.region import Region
from snapcube.cube import BARELY_LIT

_WHOLE = 0.75  # of each side: a patch that spans this much is a white of the whole field
_FAINTEST = 0.02  # of the brightest place
_MOST_UNEVEN = 0.2  # RMS logarithm, beyond the falloff of a lamp
_FITTED_PIXELS = 10_007
_QUADRATIC = np.add.outer(range(3), range(3)) <= 2
_BRIGHTNESS_BLUR_PX, _COLOUR_BLUR_PX = 1.5, 8.0  # they keep the white's noise out of every cube
_LEAST_COLOURING = 0.02


def spans_field(region: Region, shape: tuple[int, ...]) -> bool:
    return region.height >= _WHOLE * shape[0] and region.width >= _WHOLE * shape[1]


def check_even(brightness: np.ndarray, valid: np.ndarray, name: str) -> None:
    """Refuse a patch that has more in it than a card. Both maps are cut to the patch."""
    blurred = cv2.blur(brightness, (3, 3))
    found, fitted = (
        np.log((each / blurred.max()).clip(BARELY_LIT))[valid]
        for each in (blurred, falloff_of(blurred, valid))
    )
    if len(found) > 16 and (found - fitted).std() > _MOST_UNEVEN:
        raise SnapcubeError(
            f"{name} is not evenly white; fill it with the card, clear of shadows and "
            "reflections, or give a region that lies wholly on the card"
        )


def brightness_map(brightness: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """(H, W), with a mean of 1 where it is `measured`."""
    smooth = _smoothed(brightness, measured, _BRIGHTNESS_BLUR_PX)
    smooth = smooth.clip(_FAINTEST * smooth.max())
    return smooth / smooth[measured].mean()


def colour_maps(views: np.ndarray, measured: np.ndarray) -> np.ndarray | None:
    """(C, H, W): each view's share of the light, over its usual one. None if that is even."""
    if len(views) == 1:
        return None
    smooth = np.array([_smoothed(view, measured, _COLOUR_BLUR_PX) for view in views])
    smooth = smooth.clip(_FAINTEST * smooth.max())
    smooth /= smooth[:, measured].mean(1)[:, None, None]
    shares = smooth / smooth.mean(0)
    return shares if np.percentile(np.abs(shares - 1), 99) > _LEAST_COLOURING else None


def _smoothed(image: np.ndarray, measured: np.ndarray, sigma: float) -> np.ndarray:
    """Only what the falloff leaves is blurred, so slopes hold to the border, and fill gaps."""
    falloff = falloff_of(image, measured).clip(_FAINTEST * image.max(), 2 * image.max())
    rest, weight = (
        cv2.GaussianBlur((each * measured).astype(np.float32), (0, 0), sigma) + 1e-4
        for each in (image / falloff, 1.0)
    )
    return falloff * rest / weight


def falloff_of(image: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """The closest pool of light: a quadratic in logarithms, fitted where there is some."""
    peak = max(image[measured].max(initial=0), 1e-30)
    rows, columns = np.nonzero(measured & (image > BARELY_LIT * peak))
    if not len(rows):
        return np.full_like(image, peak)
    rows, columns = (each[:: len(each) // _FITTED_PIXELS + 1] for each in (rows, columns))
    down, across = (np.linspace(-1, 1, side) for side in image.shape)
    terms = polynomial.polyvander2d(down[rows], across[columns], (2, 2))
    logs = np.log(image[rows, columns] / peak)
    weights = np.linalg.lstsq(terms * _QUADRATIC.ravel(), logs, rcond=None)[0].reshape(3, 3)
    return (peak * np.exp(polynomial.polygrid2d(down, across, weights).clip(-30, 30))).astype("f4")
