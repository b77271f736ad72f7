"""What scenes are like before anything is measured: a spectral basis and its statistics."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import scipy.fft

from snapcube.core.resampling import resampling_matrix
from snapcube.optics.fourier import frequencies
from snapcube.storage.arrays import read_npz

BUNDLED_FILE = Path(__file__).parents[1] / "bundled" / "prior.npz"  # 400 to 700 nm
INFRARED_FILE = BUNDLED_FILE.with_name("prior_infrared.npz")  # 400 to 1000 nm
RINGS = np.geomspace(0.002, 0.7, 16)  # cycles per pixel
_EDGE_RING = 10  # about 0.1 cycles per pixel
_COLOUR_BOOST = 1.5  # most edges are faint shading, but the strong ones are coloured
_GRID_SLACK_NM = 10.0  # how far a spectrum's end value may be held
_DRIFT_NM = 300.0  # so far past its end, a spectrum may have changed by as much as its size
_RANK, _SPARE_RANK = 12, 4  # a basis holds at least the first, and the second more than the filters


@dataclass(frozen=True, eq=False)
class Prior:
    wavelengths_nm: np.ndarray  # (B,)
    basis: np.ndarray  # (B, K), strongest first; a spectrum is basis @ coefficients
    ring_covariances: np.ndarray  # (len(RINGS), K, K), of the coefficients

    wider: ClassVar[Path | None] = None  # the prior for cameras that see past this one

    @classmethod
    def load(cls, path: Path = BUNDLED_FILE) -> "Prior":
        arrays = read_npz(path, required=("wavelengths_nm", "basis", "ring_covariances"))
        kind = _Visible if path == BUNDLED_FILE else cls
        return kind(arrays["wavelengths_nm"], arrays["basis"], arrays["ring_covariances"])

    def save(self, path: Path) -> None:
        np.savez(path, **vars(self))

    @classmethod
    def fit(cls, cubes: Iterable[np.ndarray], wavelengths_nm: np.ndarray, rank: int) -> "Prior":
        """Estimate from (B, H, W) scenes that are about as bright as a well-exposed frame."""
        bands = len(wavelengths_nm)
        sums, counts = np.zeros((len(RINGS), bands, bands)), np.zeros(len(RINGS))
        moments = np.zeros((bands, bands))
        for cube in cubes:
            pixels = cube.reshape(bands, -1)
            moments += pixels @ pixels.T
            window = np.outer(*map(np.hanning, cube.shape[1:])).astype(np.float32)
            spectra = scipy.fft.rfft2(cube * window) / np.linalg.norm(window)
            rings = np.rint(_ring_position(*frequencies(cube.shape[1:])))
            for ring in np.unique(rings).astype(int):
                members = spectra[:, rings == ring]
                sums[ring] += (members @ members.conj().T).real
                counts[ring] += members.shape[1]
        basis = principal_axes(moments, rank)
        seen = counts > 0  # small scenes have no frequencies in some of the lowest rings
        filled = resampling_matrix(np.flatnonzero(seen), np.arange(len(RINGS)))
        covariances = np.tensordot(filled, sums[seen] / counts[seen, None, None], 1)
        covariances = basis.T @ covariances @ basis
        return cls(wavelengths_nm, basis.astype(np.float32), covariances.astype(np.float32))

    @property
    def rank(self) -> int:
        return self.basis.shape[1]

    def whitened(self, rank: int) -> "Prior":
        """A smaller basis in which a strong edge is as likely along one coefficient as another.

        The first vector is brightness, with a mean of 1.
        """
        edges = self.ring_covariances[_EDGE_RING, :rank, :rank].astype(float)
        variances, directions = np.linalg.eigh(edges)
        mixing = (directions * np.sqrt(variances.clip(1e-6 * variances[-1])))[:, ::-1]
        mixing /= (self.basis[:, :rank] @ mixing[:, 0]).mean()
        mixing[:, 1:] *= _COLOUR_BOOST
        unmix = np.linalg.inv(mixing)
        covariances = unmix @ self.ring_covariances[:, :rank, :rank] @ unmix.T
        basis = self.basis[:, :rank] @ mixing
        return Prior(self.wavelengths_nm, basis.astype(np.float32), covariances.astype(np.float32))

    def knows(self, wavelengths_nm: np.ndarray) -> np.ndarray:
        """Which of these bands lie in its range."""
        first, last = self.wavelengths_nm[[0, -1]]
        return np.abs(wavelengths_nm - wavelengths_nm.clip(first, last)) <= _GRID_SLACK_NM

    def covers(self, wavelengths_nm: np.ndarray) -> bool:
        return bool(self.knows(wavelengths_nm).all())

    def covering(self, wavelengths_nm: np.ndarray, filters: int = 0) -> "Prior":
        """This prior if it serves the bands and so many filters, and else one made for them."""
        rank = max(_RANK, filters + _SPARE_RANK)
        is_redder = wavelengths_nm[-1] > self.wavelengths_nm[-1] + _GRID_SLACK_NM
        if self.wider and (is_redder or filters > self.rank):
            return Prior.load(self.wider)._continued(wavelengths_nm, rank)
        return self if self.covers(wavelengths_nm) else self._continued(wavelengths_nm, rank)

    def on_grid(self, wavelengths_nm: np.ndarray, filters: int = 0) -> "Prior":
        """The `covering` prior, with its basis sampled at these wavelengths."""
        prior = self.covering(wavelengths_nm, filters)
        basis = resampling_matrix(prior.wavelengths_nm, wavelengths_nm) @ prior.basis
        return Prior(wavelengths_nm, basis, prior.ring_covariances)

    def _continued(self, wavelengths_nm: np.ndarray, rank: int) -> "Prior":
        """In the basis that suits these bands. Past either end, a spectrum is a random walk, so
        that what a camera measures there stays there."""
        sampled = resampling_matrix(self.wavelengths_nm, wavelengths_nm) @ self.basis.astype(float)
        beyond = wavelengths_nm - wavelengths_nm.clip(*self.wavelengths_nm[[0, -1]])
        shared = np.minimum.outer(abs(beyond), abs(beyond)) * (np.outer(beyond, beyond) > 0)
        rings = self.ring_covariances.astype(float)
        powers = np.einsum("bk,rkl,bl->r", self.basis, rings, self.basis) / len(self.basis)
        covariances = sampled @ rings @ sampled.T + powers[:, None, None] * shared / _DRIFT_NM
        basis = principal_axes(covariances[0], rank)
        covariances = basis.T @ covariances @ basis
        return Prior(wavelengths_nm, basis.astype(np.float32), covariances.astype(np.float32))

    def covariance(self, down: np.ndarray, across: np.ndarray) -> np.ndarray:
        """The (..., K, K) covariance at these spatial frequencies."""
        position = _ring_position(down, across)
        inner = position.astype(int).clip(max=len(RINGS) - 2)
        outward = (position - inner)[..., None, None]
        rings = self.ring_covariances
        return rings[inner] * (1 - outward) + rings[inner + 1] * outward


class _Visible(Prior):
    """The bundled prior. A model's own has no stand-in, as its network knows only that basis."""

    wider = INFRARED_FILE


def principal_axes(moments: np.ndarray, rank: int) -> np.ndarray:
    """(B, rank) orthonormal vectors, strongest first, from the (B, B) moments of spectra."""
    axes = np.linalg.eigh(moments)[1][:, ::-1][:, :rank]
    return axes * np.where(axes.sum(0) < 0, -1, 1)


def _ring_position(down: np.ndarray, across: np.ndarray) -> np.ndarray:
    radius = np.hypot(down, across).clip(RINGS[0])
    return np.interp(np.log(radius), np.log(RINGS), np.arange(len(RINGS)))
