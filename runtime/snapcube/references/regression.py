"""The light on a white card, from one view, whose level does not show its colour.

The scene is taken as even surfaces under one light: the card, and others of smooth reflectance.
The views are then linear in the light, and in the reflectances, so one regression fits both.
A mask shows the light all over the card, and a diffractive lens at its edges.
"""

import cv2
import numpy as np
import scipy.fft

from snapcube.core.region import Region
from snapcube.core.resampling import resampling_matrix
from snapcube.optics import Optics
from snapcube.optics.fourier import fast_shape, frequencies, transfer
from snapcube.optics.measurement import Measurement
from snapcube.references.lamps import posterior_light, smooth_covariance
from snapcube.references.surroundings import Surfaces, around_card, find_surfaces
from snapcube.references.white import brightness_weights

_PASSES = 2  # the first search for surfaces may take a lamp's fringes for edges
_REWEIGHTINGS = 2
_MOST_BANDS = 64  # any more are interpolated
_RANK, _COLOURFULNESS = 6, 0.6  # of reflectances; the second is relative to their brightness
_DARKEST = 0.02  # of the card; no surface is surer to be black
_DAMPING = 0.03  # of the optics' transfer at zero frequency
_SHADING_PX, _SHADING_KEPT = 3.0, 0.1  # anything broader is mostly shading, and counts this much
_TAPER_PX, _LOCAL_PX, _STRIDE = 8, 1.5, 2
_CORRELATED_PX = 16  # so many pixels' errors count as one
_LEAST_ERROR = 1e-4  # of the card's brightness
_FEWEST_COLOURS = 1.5  # smooth changes of the light that the views must tell apart


def regressed_illuminant(
    optics: Optics, measurement: Measurement, noise: float, brightness: np.ndarray, region: Region
) -> np.ndarray | None:
    """(B,) with a peak of 1, or None if the views do not show it.

    `brightness` is any method's, and only says where to look. `noise` is relative to the optics'.
    """
    optics, part, card = around_card(optics, measurement, brightness, region)
    regression = _Regression(optics, part, card.shape)
    for _ in range(_PASSES):
        surfaces = find_surfaces(optics.tinted(regression.illuminant), part, noise, card)
        information = regression.fit(surfaces)
        if regression.colours_told(information) < _FEWEST_COLOURS:
            return None
    return regression.illuminant


class _Regression:
    """Spectra are on at most `_MOST_BANDS` wavelengths. The light is the card's radiance."""

    def __init__(self, optics: Optics, part: Measurement, shape: tuple[int, int]) -> None:
        self._optics, self._views, self._shape = optics, part.views, shape
        nm = optics.wavelengths_nm
        self._nm = nm[np.linspace(0, len(nm) - 1, min(len(nm), _MOST_BANDS)).round().astype(int)]
        self._to_bands = resampling_matrix(self._nm, nm)
        self._seen = brightness_weights(optics) @ self._to_bands
        self._bands = [optics.operator(band[:, None], shape) for band in self._to_bands.T]
        self._light = np.ones(len(self._nm))
        variances, axes = np.linalg.eigh(smooth_covariance(self._nm))
        self._smooth = (axes * np.sqrt(variances.clip(0)))[:, -_RANK:]
        assert part.valid is not None
        # An abrupt end to the views would be deblurred into stripes.
        framed = np.pad(part.valid, ((0, 0), (1, 1), (1, 1))).astype(np.uint8)
        depth = np.array([cv2.distanceTransform(each, cv2.DIST_L1, 3) for each in framed])
        self._taper = np.sin((depth[:, 1:-1, 1:-1] / _TAPER_PX).clip(0, 1) * np.pi / 2) ** 2

    @property
    def illuminant(self) -> np.ndarray:
        light = self._to_bands @ self._light
        return (light / light.max()).astype(np.float32)

    def colours_told(self, information: np.ndarray) -> float:
        """The fit's degrees of freedom, among smooth changes of the light."""
        changes = self._light[:, None] * self._colours()
        strengths = np.linalg.eigvalsh(changes.T @ information @ changes).clip(0)
        return float((strengths / (1 + strengths)).sum())

    def fit(self, surfaces: Surfaces) -> np.ndarray:
        """Improve the light. Returns its Fisher information, with the reflectances unknown."""
        self._light *= surfaces.level / (self._seen @ self._light)
        rows = self._deblurred(self._linearised(surfaces))
        changes = np.zeros(len(rows) - len(self._light) - 1)
        for _ in range(_REWEIGHTINGS):
            residual = np.tensordot(np.r_[self._light, changes, -1].astype(np.float32), rows, 1)
            weighted = rows * self._weights(residual, surfaces.level)
            information, changes = self._solve(weighted.reshape(len(rows), -1), surfaces.level)
        return information

    def _colours(self) -> np.ndarray:
        """Smooth factors on the light that leave its brightness as it is."""
        shares = self._seen * self._light
        return self._smooth - shares @ self._smooth / shares.sum()

    def _linearised(self, surfaces: Surfaces) -> np.ndarray:
        """The views of each band of the light, of each change to a surface, and as measured.

        A change is one standard deviation. A surface is about grey, and a dark one has little
        colour, which settles what a lens cannot see: the colour that the whole scene shares.
        """
        extend, greys = self._bands[0].extend, surfaces.greys
        labels = extend(surfaces.labels[None].astype(np.float32)).astype(int)
        shading = extend(surfaces.shading[None])
        image = np.r_[1, greys].astype(np.float32)[labels] * shading
        rows = [band.forward(image)[None] for band in self._bands]
        if len(greys):
            masks = (labels == np.arange(1, len(greys) + 1).reshape(-1, 1, 1, 1)) * shading
            spreads = _COLOURFULNESS * (greys + _DARKEST).astype(np.float32).reshape(-1, 1, 1, 1)
            changes = [(1, 1), *((colour, spreads) for colour in self._colours().T)]
            for factor, spread in changes:
                spectrum = self._to_bands @ (self._light * factor)
                operator = self._optics.operator(spectrum[:, None], self._shape)
                rows.append(operator.forward(masks) * spread)
        return np.concatenate([*rows, self._views[None]], dtype=np.float32)

    def _deblurred(self, views: np.ndarray) -> np.ndarray:
        """What the surfaces get wrong then stays where it is, and can be given less weight."""
        height, width = views.shape[-2:]
        shape = fast_shape((height, width))
        blur = transfer(self._optics.tinted(self.illuminant).white_psf, shape)
        down, across = frequencies(shape)
        squared = 2 * np.pi**2 * (down**2 + across**2)
        inverse = blur.conj() / (np.abs(blur) ** 2 + _DAMPING**2 * (1 + squared))
        inverse *= 1 - (1 - _SHADING_KEPT) * np.exp(-squared * _SHADING_PX**2)
        spectra = scipy.fft.rfft2(views * self._taper, shape) * inverse
        return scipy.fft.irfft2(spectra, shape)[..., :height:_STRIDE, :width:_STRIDE].copy()

    def _weights(self, residual: np.ndarray, level: float) -> np.ndarray:
        """One over the local error, so that texture and misplaced edges count for little."""
        local = np.array([cv2.GaussianBlur(r**2, (0, 0), _LOCAL_PX / _STRIDE) for r in residual])
        taper = self._taper[:, ::_STRIDE, ::_STRIDE]
        usual = np.median(local[taper >= taper.max() / 2]) + (_LEAST_ERROR * level) ** 2
        return (taper > 0) * _STRIDE / np.sqrt(_CORRELATED_PX * (local + usual))

    def _solve(self, rows: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
        """The reflectances are integrated out, which leaves a regression on the light alone."""
        rows = rows.astype(float)
        gram, bands = rows @ rows.T, len(self._nm)
        own, others = np.r_[:bands, -1], slice(bands, -1)
        precision = gram[others, others] + np.eye(len(gram) - len(own))
        explained = np.linalg.solve(precision, gram[others, own])
        reduced = gram[np.ix_(own, own)] - gram[own, others] @ explained
        information, projection = reduced[:-1, :-1], reduced[-1, :-1]
        self._light = posterior_light(self._nm, information, projection, self._seen / level)
        return information, explained @ np.r_[-self._light, 1]
