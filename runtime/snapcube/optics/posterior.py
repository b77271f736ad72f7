"""What a camera leaves unknown: the error of the best linear estimate, from fine to coarse."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from snapcube.optics.operator import Statistics

if TYPE_CHECKING:
    from snapcube.optics.base import Optics

SCALES = 1, 4, 16, 64  # pixels; each stands for two octaves of spatial frequency
# Views that nearly repeat each other would otherwise amplify every small error without bound.
MISMATCH = 0.01
_RINGS_PER_SCALE, _ANGLES = 4, 6
_MASK_ITERATIONS = 8


class Posterior(NamedTuple):
    """Covariances of one pixel's coefficients, (len(SCALES), K, K). They add up over the scales."""

    prior: np.ndarray
    unseen: np.ndarray  # the error that grows with the scene
    noise: np.ndarray  # the error that does not
    projection: np.ndarray  # (K, K), onto what the camera cannot see of a wide area's spectrum

    @property
    def error(self) -> np.ndarray:
        return self.unseen + self.noise

    def noise_features(self, basis: np.ndarray) -> np.ndarray:
        """In place of `features`: `projection`, then logs of standard deviations. Two rows are the
        noise's, at the finest scale and in all. Two are the `unseen` error's and the noise's,
        summed over the bands of a (B, K) basis."""
        noise = np.diagonal(self.noise, axis1=1, axis2=2)
        sums = [(basis @ part.sum(0) * basis).sum() for part in (self.unseen, self.noise)]
        variances = np.vstack([noise[0], noise.sum(0), np.outer(sums, np.ones(len(noise.T)))])
        return np.vstack([self.projection, np.log(variances.clip(1e-8)) / 2]).astype(np.float32)

    def features(self) -> np.ndarray:
        """(K + len(SCALES), K), for a network: `projection`, then the log of each error's share."""
        error, prior = (np.diagonal(part, axis1=1, axis2=2) for part in (self.error, self.prior))
        shares = (error / (prior + 1e-30)).clip(1e-5, 1)
        return np.vstack([self.projection, np.log(shares) / 4]).astype(np.float32)


def linear_posterior(optics: "Optics", prior: Statistics) -> Posterior:
    """Exact without a mask. A mask's pattern scatters each frequency over all the others, where it
    acts as noise and as a weak measurement of every one; those two are iterated to a balance."""
    down, across, areas = sampled_frequencies()
    taps = optics.taps(prior.basis)
    rows, columns = (
        np.exp(-2j * np.pi * cycles[:, None] * np.arange(size))
        for cycles, size in zip((down, across), taps.shape[-2:], strict=True)
    )
    transfer = np.einsum("ckyf,fy->fck", taps @ columns.T, rows)
    adjoint = transfer.conj().swapaxes(1, 2)
    scene = prior.covariance(down, across).astype(float)
    mask = np.ones(1) if optics.mask is None else optics.mask
    direct, scattered, noise = mask.mean() ** 2, mask.var(), optics.floored_noise.astype(float) ** 2

    def in_views(covariance: np.ndarray) -> np.ndarray:
        return np.einsum("fck,fkc->fc", transfer @ covariance, adjoint).real

    def precision(variances: np.ndarray) -> np.ndarray:
        return adjoint @ (transfer / variances[..., None])

    identity, error = np.eye(scene.shape[-1]), scene
    for _ in range(_MASK_ITERATIONS if scattered else 1):
        crosstalk = scattered * in_views(np.tensordot(areas, error, 1))
        variances = noise + crosstalk + MISMATCH**2 * direct * in_views(scene)
        spread = np.tensordot(areas, precision(variances + direct * in_views(error)), 1).real
        known = direct * precision(variances) + scattered * spread
        projection = np.linalg.inv(identity + scene @ known)
        error = projection @ scene
    noisy = direct * precision(variances**2 / noise)
    noisy = error @ (noisy + scattered * spread * np.mean(noise / variances)) @ error
    return gathered(scene, projection, noisy)


def gathered(scene: np.ndarray, projection: np.ndarray, noisy: np.ndarray) -> Posterior:
    """From (K, K) matrices at each of the `sampled_frequencies`."""
    areas = sampled_frequencies()[2]

    def by_scale(values: np.ndarray) -> np.ndarray:
        weighted = areas[:, None, None] * values.real
        sums = weighted.reshape(len(SCALES), -1, *scene.shape[1:]).sum(1)
        return (sums + sums.swapaxes(1, 2)) / 2

    widest = projection.real[-_RINGS_PER_SCALE * _ANGLES :].mean(0)
    return Posterior(by_scale(scene), by_scale(projection @ scene - noisy), by_scale(noisy), widest)


def sampled_frequencies() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cycles per pixel down and across, from fine to coarse, and the area that each stands for."""
    rings = np.arange(len(SCALES) * _RINGS_PER_SCALE)[:, None]
    outer = 4.0 ** (-rings / _RINGS_PER_SCALE) / np.sqrt(np.pi)  # the first encloses an area of 1
    areas = -np.diff(np.pi * outer**2, axis=0, append=0) / _ANGLES
    turns = np.exp(1j * np.pi * (np.arange(_ANGLES) + 0.618 * rings) / _ANGLES)
    places = (outer * 4.0 ** (-0.5 / _RINGS_PER_SCALE) * turns).ravel()
    return places.imag, places.real, np.repeat(areas, _ANGLES)
