"""What turns a reference's values into the radiance that this camera saw."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from snapcube.core.black_body import black_body
from snapcube.core.errors import SnapcubeError
from snapcube.frontend.placement import pixel_grid
from snapcube.optics import Optics

# Standard deviations of logarithms, before the frame is seen.
_TILT, _RIPPLE, _SHADING = 1.0, 0.3, 0.15
_RIPPLE_NM = 60.0
_PRECISION = 0.02  # of a region's level, in a reconstruction
_INDEPENDENT = 100  # values at most: neighbouring regions share their errors
_SHADOW = 0.2  # of a view's mean: darker regions are too noisy to compare by their ratio
_FEWEST_PIXELS = 64
_WORST_MISFIT, _MOST_UNEVEN = 0.12, 4


class Lighting(NamedTuple):
    spectrum: np.ndarray  # (B,) with the scale
    shading: np.ndarray  # (H, W), 1 in the middle of what was fitted
    doubt: float  # the relative standard error of a spectrum that was fitted

    def on(self, bands: np.ndarray) -> np.ndarray:
        return bands * self.spectrum[:, None, None] * self.shading


def fit_lighting(
    bands: np.ndarray,
    seen: np.ndarray,
    labels: np.ndarray,
    optics: Optics,
    light: np.ndarray | None,
) -> Lighting:
    """A scale and a gentle shading; and with no `light`, a smooth one.

    `seen` is (C, H, W): what each view measures of each pixel, by its throughput. The
    (B, H, W) `bands` are compared with it in the regions that `labels` number.
    """
    inside, throughput, nm = labels >= 0, optics.throughput, optics.wavelengths_nm
    if np.count_nonzero(inside) < _FEWEST_PIXELS:
        raise SnapcubeError(
            "next to no pixel that has a truth is valid; shorten the exposure if it is clipped"
        )
    regions = np.unique(labels[inside], return_inverse=True)[1]

    def means(planes: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(regions, p[inside]) for p in planes]) / np.bincount(regions)

    slopes = _shading_terms(inside)
    known, levels, places = means(bands), means(seen), means(slopes)
    colours = _light_terms(nm) if light is None else np.zeros((len(nm), 0))
    base = np.ones(len(nm)) if light is None else light
    if not (levels.any() and (total := ((throughput * base) @ known).sum())):
        raise SnapcubeError("the frame or the truth is black where they overlap; light the scene")
    base = base * levels.sum() / total
    floor = _SHADOW * levels.mean(1, keepdims=True) + 1e-30
    weight = min(1, _INDEPENDENT / levels.size) ** 0.5 / _PRECISION

    def parts(terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scale, colour, shading = np.split(terms, [1, 1 + colours.shape[1]])
        return base * np.exp(scale + colours @ colour), shading

    def misfits(terms: np.ndarray) -> np.ndarray:
        spectrum, shading = parts(terms)
        expected = (throughput * spectrum) @ known * np.exp(shading @ places)
        return np.log((expected + floor) / (levels + floor))

    def residuals(terms: np.ndarray) -> np.ndarray:
        # Far misfits count for less, since things may have moved.
        softened = np.arcsinh(misfits(terms).ravel() / (2 * _PRECISION)) * 2 * _PRECISION
        return np.r_[weight * softened, terms[1:]]

    fit = least_squares(residuals, np.zeros(1 + colours.shape[1] + len(slopes)))
    if (misfit := np.quantile(np.abs(misfits(fit.x)).max(0), 0.6)) > _WORST_MISFIT:
        raise SnapcubeError(
            f"the truth and the frame differ by {misfit:.0%} in what the views measure; check the "
            "wavelengths, whether it is radiance or reflectance, the light, and a chart's order"
        )
    spectrum, shading = (part.astype(np.float32) for part in parts(fit.x))
    if np.ptp(shading @ places) > np.log(_MOST_UNEVEN):
        raise SnapcubeError(
            f"the frame fits the truth only if its light varies over {_MOST_UNEVEN} times across "
            "the scene; light it evenly, and check a chart's order"
        )
    doubt = _doubt(colours, fit.jac, spectrum) if light is None else 0.0
    return Lighting(spectrum, np.exp(np.tensordot(shading, slopes, 1)), doubt)


def _shading_terms(inside: np.ndarray) -> np.ndarray:
    """(5, H, W): a quadratic over the part that is fitted, and held beyond it."""
    grid = pixel_grid(inside.shape)
    low, high = grid[inside].min(0), grid[inside].max(0)
    x, y = np.moveaxis((2 * grid - low - high) / (high - low + 1), 2, 0).clip(-1, 1)
    return _SHADING * np.array([x, y, x * x / 2, x * y / 2, y * y / 2], np.float32)


def _light_terms(nm: np.ndarray) -> np.ndarray:
    """(B, n): the logarithm of a light is warmer or cooler, with broad ripples."""
    tilt = np.log(black_body(nm, 3000) / black_body(nm, 6000))
    peaks = np.arange(nm[0] - _RIPPLE_NM, nm[-1] + 2 * _RIPPLE_NM, _RIPPLE_NM)
    ripples = np.exp(-(((nm[:, None] - peaks) / _RIPPLE_NM) ** 2))
    return np.c_[_TILT * (tilt - tilt.mean()), _RIPPLE * ripples]


def _doubt(colours: np.ndarray, jacobian: np.ndarray, spectrum: np.ndarray) -> float:
    terms = np.c_[np.ones(len(colours)), colours]
    covariance = np.linalg.inv(jacobian.T @ jacobian)[: terms.shape[1], : terms.shape[1]]
    variances = ((terms @ covariance) * terms).sum(1)
    return float(np.average(variances, weights=(spectrum / spectrum.max()) ** 2) ** 0.5)
