"""What the image on a filter array is like, which is what its cube shows."""

import numpy as np

from snapcube.optics.operator import Statistics

RANK = 12
_BLUR_PX = 0.5  # of a sharp lens
# Narrow filters see detail that broad priors leave out. This share of the power has it.
_ROUGH_SHARE, _ROUGH_NM = 0.0015, 10.0
# Many edges are level or upright, and the pattern's strongest aliases lie just that way.
_AXIS_BOOST, _AXIS_RADIANS = 3.0, 0.12
_TYPICAL_FREQUENCY = np.full(1, 0.01), np.full(1, 0.01)


def blurred_power(sigma_px: float, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """(..., 1, 1): the share of the power at these frequencies that a Gaussian blur leaves."""
    return np.exp(-((2 * np.pi * sigma_px * np.hypot(down, across)) ** 2))[..., None, None]


class ImagePrior:
    """A scene's prior behind a lens, along its principal axes over just these bands.

    Whatever the range, the first axis is then brightness and each later one has one more wave. So
    one network serves every range.
    """

    def __init__(self, scene: Statistics, wavelengths_nm: np.ndarray, rank: int) -> None:
        self._scene, self.wavelengths_nm, self.rank = scene, wavelengths_nm, rank
        bands = scene.basis.astype(float)
        self._gram = bands.T @ bands / len(bands)
        rough = np.exp(-np.abs(np.subtract.outer(wavelengths_nm, wavelengths_nm)) / _ROUGH_NM)
        self._mixing, self._rough = bands, _ROUGH_SHARE * rough
        axes = np.linalg.eigh(self.covariance(*_TYPICAL_FREQUENCY)[0])[1][:, ::-1][:, :rank]
        waves = np.cos(np.outer(np.linspace(0, np.pi, len(axes)), np.arange(axes.shape[1])))
        axes = axes * np.where((axes * waves).sum(0) < 0, -1, 1)
        axes = np.pad(axes, ((0, 0), (0, rank - axes.shape[1])))  # there may be fewer bands
        self.basis = axes.astype(np.float32)
        self._mixing, self._rough = axes.T @ bands, axes.T @ self._rough @ axes

    def covariance(self, down: np.ndarray, across: np.ndarray) -> np.ndarray:
        scene = self._scene.covariance(down, across)
        power = np.tensordot(scene, self._gram, 2)[..., None, None]
        turn = np.minimum(abs(down), abs(across)) / (np.hypot(down, across) + 1e-9)
        boost = 1 + _AXIS_BOOST * np.exp(-((turn / _AXIS_RADIANS) ** 2))[..., None, None]
        share = boost / (1 + _AXIS_BOOST * _AXIS_RADIANS) * blurred_power(_BLUR_PX, down, across)
        return share * (self._mixing @ scene @ self._mixing.T + power * self._rough)
