"""A plane holds one pixel of each cell, so as many frequencies as there are filters look alike."""

import numpy as np

from snapcube.optics.base import Optics
from snapcube.optics.operator import Covariance, Statistics
from snapcube.optics.posterior import Posterior, gathered, sampled_frequencies
from snapcube.optics.tiling import Shape


def mosaic_covariance(
    seen: np.ndarray, pattern: Shape, covariance: Covariance, down: np.ndarray, across: np.ndarray
) -> np.ndarray:
    """(..., C, C): of the planes' spectra, each with the phase of its own pixels taken off.

    `seen` is what each filter reads of each coefficient. Frequencies are in cycles per pixel.
    """
    places, total = np.indices(pattern).reshape(2, -1), 0
    for alias in (places / np.reshape(pattern, (2, 1))).T:
        wrapped = ((f + a + 0.5) % 1 - 0.5 for f, a in zip((down, across), alias, strict=True))
        phases = np.exp(2j * np.pi * alias @ places)
        total = total + seen @ covariance(*wrapped) @ seen.T * np.outer(phases, phases.conj())
    shape = np.broadcast_shapes(down.shape, across.shape)
    return np.broadcast_to(total / len(seen), (*shape, len(seen), len(seen)))


def aliased_posterior(optics: Optics, prior: Statistics) -> Posterior:
    down, across, _ = sampled_frequencies()
    seen, scene = optics.throughput.astype(float) @ prior.basis, prior.covariance(down, across)
    noise = np.diag(optics.floored_noise.astype(float) ** 2)
    measured = mosaic_covariance(seen, optics.pattern, prior.covariance, down, across) + noise
    gain = scene @ seen.T @ np.linalg.inv(measured) / optics.channels
    projection = np.eye(scene.shape[-1]) - gain @ seen
    noisy = optics.channels * gain @ noise @ gain.conj().swapaxes(1, 2)
    return gathered(scene, projection, noisy)
