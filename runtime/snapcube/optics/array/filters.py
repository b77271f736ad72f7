"""Multi-aperture cameras made of catalogue parts: band-pass filters behind ordinary lenses."""

import numpy as np
from numpy.typing import ArrayLike

from snapcube.optics.array.optics import ArrayOptics

WIDEST_NM = np.arange(400, 1001, 10, dtype=np.float32)
FILTER_COUNTS = range(3, 26)
_SUBSAMPLES = np.linspace(-0.45, 0.45, 10)  # of a band's width, since a filter may be narrower
# What makers of field cameras choose from, and then some.
_USUAL_CENTRES = 444, 475, 531, 560, 650, 668, 705, 717, 735, 790, 840, 860, 940


def passbands(
    nm: np.ndarray, centres_nm: ArrayLike, widths_nm: ArrayLike, order: float = 4
) -> np.ndarray:
    """(C, B) super-Gaussians of these full widths at half maximum, averaged over each band."""
    fine = nm[:, None] + np.gradient(nm)[:, None] * _SUBSAMPLES
    centres, widths = (np.reshape(each, (-1, 1, 1)) for each in (centres_nm, widths_nm))
    return np.exp2(-(np.abs(2 * (fine - centres) / widths) ** order).clip(max=40)).mean(2)


def filtered_lenses(
    nm: np.ndarray, response: np.ndarray, psfs: np.ndarray, noise_sigma: ArrayLike
) -> ArrayOptics:
    """Each view has one (k, k) PSF for all its bands, and is exposed so that white reads 1."""
    psfs = psfs / psfs.sum((1, 2), keepdims=True)
    psf = np.broadcast_to(psfs[:, None], (*response.shape, *psfs.shape[1:]))
    return ArrayOptics(nm, response / response.sum(1)[:, None], psf, np.asarray(noise_sigma))


def five_band_camera() -> ArrayOptics:
    """The bundled `array_nir`: blue, green, red, red edge and near infrared, as drones carry."""
    nm = np.arange(420.0, 901, 10)
    response = passbands(nm, (475, 560, 668, 717, 840), (32, 27, 14, 12, 57))
    return filtered_lenses(nm, response, _spots(np.linspace(0.5, 0.65, 5), 5), 0.004)


def random_camera(rng: np.random.Generator) -> ArrayOptics:
    """With 3 to 25 filters in some part of `WIDEST_NM`, which is its grid."""
    count = int(np.exp(rng.uniform(*np.log([FILTER_COUNTS.start, FILTER_COUNTS.stop]))))
    noise = np.exp(rng.uniform(np.log(0.001), np.log(0.012)) + rng.normal(0, 0.2, count))
    return filtered_lenses(WIDEST_NM, _random_filters(count, rng), _random_psfs(count, rng), noise)


def _random_filters(count: int, rng: np.random.Generator) -> np.ndarray:
    nm, kind = WIDEST_NM, rng.random()
    if kind < 0.2:
        first, last = rng.uniform(410, 470), rng.uniform(620, 700)
    elif kind < 0.3:
        first, last = rng.uniform(600, 720), rng.uniform(850, 990)
    elif kind < 0.4:
        last = (first := rng.uniform(410, 800)) + rng.uniform(150, 990 - first)
    else:
        first, last = rng.uniform(410, 560), rng.uniform(780, 990)
    step = (last - first) / (count - 1)
    centres = np.linspace(first, last, count) + rng.normal(0, rng.uniform(0, 0.35) * step, count)
    if kind > 0.75 and count < len(_USUAL_CENTRES):
        # One from each stretch of the list, so that they spread as a maker's would.
        picks = [rng.choice(part) for part in np.array_split(_USUAL_CENTRES, count)]
        centres = picks + rng.normal(0, 6, count)
    centres = centres.clip(405, 995)
    widths = np.exp(
        rng.uniform(np.log(10), np.log(max(1.3 * step, 45))) + rng.normal(0, 0.25, count)
    )
    response = passbands(nm, centres, widths, rng.choice([2, 4, 8]))
    if rng.random() < 0.15:  # second peaks, and crosstalk
        seconds = passbands(nm, rng.uniform(first, last, count), widths, 2)
        response += rng.uniform(0, 0.5, (count, 1)) * seconds
        response += rng.uniform(0, 0.3) * response.mean(0)
    return response


def _random_psfs(count: int, rng: np.random.Generator) -> np.ndarray:
    """Mostly sharp. Some cameras are soft, and a few have the halo of a diffractive lens."""
    kind = rng.random()
    if kind < 0.3:
        return np.ones((count, 1, 1))
    sigmas = (rng.uniform(0.3, 0.8) if kind < 0.8 else rng.uniform(0.6, 1.5)) * np.exp(
        rng.normal(0, 0.15, count)
    )
    psfs = _spots(sigmas, 9 if kind < 0.9 else 17)
    if kind >= 0.9:
        psfs += rng.uniform(0.1, 1) * _spots(rng.uniform(2, 4, count), 17)
    return psfs


def _spots(sigmas: np.ndarray, side: int) -> np.ndarray:
    spots = np.exp(
        -0.5 * (np.hypot(*np.indices((side, side)) - side // 2) / sigmas[:, None, None]) ** 2
    )
    return spots / spots.sum((1, 2), keepdims=True)
