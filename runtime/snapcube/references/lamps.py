"""The spectra of ordinary lamps, and their use as a prior."""

from functools import lru_cache

import numpy as np

from snapcube.colour import srgb_matrix
from snapcube.core.black_body import black_body

KELVIN = 1e6 / np.linspace(60, 410, 36)
_FINE_NM = np.arange(300.0, 1101)
# Each kind mixes three emitters to the colour of a black body. An emitter is a sum of Gaussians:
# (centre in nm, standard deviation in nm, height).
_Kinds = dict[str, tuple[list[tuple[float, float, float]], ...]]
_ORDINARY: _Kinds = {
    "LED": ([(450, 11, 1)], [(540, 42, 1)], [(612, 45, 1)]),
    "LED with a broad red": ([(452, 12, 1)], [(525, 38, 1)], [(628, 48, 1)]),
    "triphosphor tube": (
        [(405, 2, 3), (436, 2, 7), (452, 25, 1)],
        [(489, 6, 0.25), (545, 5, 1), (585, 7, 0.2)],
        [(612, 4, 1), (627, 20, 0.1), (708, 5, 0.1)],
    ),
    "halophosphate tube": (
        [(405, 2, 4), (436, 2, 9), (478, 52, 1)],
        [(546, 2, 3), (572, 35, 1), (620, 70, 0.15)],
        [(592, 36, 1), (640, 60, 0.2)],
    ),
}
# Too rare to be guessed from a few views' levels, but a mask or an edge shows their peaks.
_RARE: _Kinds = {
    "RGB LED": ([(458, 11, 1)], [(525, 17, 1)], [(630, 10, 1)]),
    "violet LED": ([(410, 9, 1), (460, 22, 0.6)], [(535, 42, 1)], [(635, 42, 1)]),
}
_GLOW = 0.005  # of a lamp's peak, at any wavelength
# How a real light differs from the nearest lamp here, as standard deviations. The first two are of
# each band's power: smoothly, and band by band. The others are of the mean power.
_SMOOTH_SPREAD, _BAND_SPREAD, _GAP_SPREAD, _OTHER_LAMPS = 0.15, 0.1, 0.03, 0.15
# Likewise, of what is like none of them, and over how many nm: a strange lamp, or a coloured card.
_STRANGE_SPREAD, _STRANGE_WIDTHS_NM = 0.7, (15, 45)
_SMOOTH_SHARE = 1 / 6  # of the range of wavelengths, over which a smooth spectrum changes


@lru_cache(maxsize=4)
def ordinary_lamps(wavelengths_nm: tuple[float, ...], with_rare: bool = False) -> np.ndarray:
    """(lamps, B): black bodies first, then each kind at the same colour temperatures."""
    thermal = black_body(_FINE_NM, KELVIN[:, None])
    lamps, to_rgb = [thermal], srgb_matrix(_FINE_NM)
    for kind in (_ORDINARY | _RARE if with_rare else _ORDINARY).values():
        emitters = np.array([sum(h * bell(_FINE_NM - nm, s) for nm, s, h in e) for e in kind])
        shares = np.linalg.solve(to_rgb @ emitters.T, to_rgb @ thermal.T).T.clip(0)
        lamps.append(shares @ emitters)
    fine = np.vstack(lamps)
    fine = fine / fine.max(1, keepdims=True) + _GLOW
    nm = np.array(wavelengths_nm)
    bands = bell(nm.clip(*_FINE_NM[[0, -1]])[:, None] - _FINE_NM, np.diff(nm).max(initial=4) / 2)
    return fine @ (bands / bands.sum(1, keepdims=True)).T


def bell(offsets: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-0.5 * (offsets / width) ** 2)


def smooth_covariance(nm: np.ndarray) -> np.ndarray:
    """(B, B), of a smooth spectrum whose variance is 1."""
    return bell(nm[:, None] - nm.astype(float), _SMOOTH_SHARE * max(np.ptp(nm), 1))


def posterior_light(
    nm: np.ndarray, information: np.ndarray, projection: np.ndarray, scaling: np.ndarray
) -> np.ndarray:
    """The (B,) mean, under a prior of one Gaussian about each lamp, with `scaling @ lamp` = 1.

    `information` and `projection` are XᵀX and Xᵀy of a regression on the bands, with unit noise.
    """
    lamps, identity = ordinary_lamps(tuple(nm), with_rare=True), np.eye(len(nm))
    lamps = lamps / (lamps @ scaling)[:, None]
    power = lamps.mean()
    relative = 1 + _SMOOTH_SPREAD**2 * smooth_covariance(nm) + _BAND_SPREAD**2 * identity
    shared = (_GAP_SPREAD * power) ** 2 * identity + _OTHER_LAMPS**2 * np.cov(lamps.T)
    covariances = relative * lamps[:, None] * lamps[..., None] + shared
    means, thermal = lamps, slice(0, len(KELVIN), 4)
    for width in _STRANGE_WIDTHS_NM:
        strange = (_STRANGE_SPREAD * power) ** 2 * bell(nm[:, None] - nm, width)
        means = np.vstack([means, lamps[thermal]])
        covariances = np.vstack([covariances, covariances[thermal] + strange])
    systems, pulls = covariances @ information + identity, projection - means @ information
    changes = np.linalg.solve(systems, covariances @ pulls[..., None])[..., 0]
    fits = (means * (projection + pulls) + pulls * changes).sum(1) - np.linalg.slogdet(systems)[1]
    odds = np.exp((fits - fits.max()) / 2)
    light = odds @ (means + changes) / odds.sum()
    return light.clip(_GLOW * np.abs(light).max())
