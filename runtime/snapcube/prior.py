"""What scenes are like before anything is measured: a spectral basis and its statistics."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import scipy.fft

from snapcube.formats.arrays import read_npz
from snapcube.optics.fourier import frequencies
from snapcube.resampling import resampling_matrix

BUNDLED_FILE = Path(__file__).parent / "bundled" / "prior.npz"
RINGS = np.geomspace(0.002, 0.7, 16)  # cycles per pixel
_EDGE_RING = 10  # about 0.1 cycles per pixel
_COLOUR_BOOST = 1.5  # most edges are faint shading, but the strong ones are coloured
_GRID_SLACK_NM = 10.0  # how far a spectrum's end value may be held


@dataclass(frozen=True, eq=False)
class Prior:
    wavelengths_nm: np.ndarray  # (B,)
    basis: np.ndarray  # (B, K), strongest first; a spectrum is basis @ coefficients
    ring_covariances: np.ndarray  # (len(RINGS), K, K), of the coefficients

    @classmethod
    def load(cls, path: Path = BUNDLED_FILE) -> "Prior":
        arrays = read_npz(path, required=("wavelengths_nm", "basis", "ring_covariances"))
        return cls(arrays["wavelengths_nm"], arrays["basis"], arrays["ring_covariances"])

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
        basis = np.linalg.eigh(moments)[1][:, ::-1][:, :rank]
        basis *= np.sign(basis.sum(0))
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

    def covers(self, wavelengths_nm: np.ndarray) -> bool:
        first, last = self.wavelengths_nm[[0, -1]]
        return bool(
            first - _GRID_SLACK_NM <= wavelengths_nm[0]
            and wavelengths_nm[-1] <= last + _GRID_SLACK_NM
        )

    def on_grid(self, wavelengths_nm: np.ndarray) -> "Prior":
        """Sample the basis elsewhere. Stretched over a range it lacks, it still means "smooth"."""
        known = self.wavelengths_nm
        if not self.covers(wavelengths_nm):
            known = np.interp(known, known[[0, -1]], wavelengths_nm[[0, -1]])
        basis = resampling_matrix(known, wavelengths_nm) @ self.basis
        return replace(self, wavelengths_nm=wavelengths_nm, basis=basis)

    def covariance(self, down: np.ndarray, across: np.ndarray) -> np.ndarray:
        """The (..., K, K) covariance at these spatial frequencies."""
        position = _ring_position(down, across)
        inner = position.astype(int).clip(max=len(RINGS) - 2)
        outward = (position - inner)[..., None, None]
        rings = self.ring_covariances
        return rings[inner] * (1 - outward) + rings[inner + 1] * outward


def _ring_position(down: np.ndarray, across: np.ndarray) -> np.ndarray:
    radius = np.hypot(down, across).clip(RINGS[0])
    return np.interp(np.log(radius), np.log(RINGS), np.arange(len(RINGS)))
