"""Derive the bundled prior for 400 to 1000 nm: python -m snapcube_export.fit_infrared_prior

Its spectra come from the bundled generator, so run `fit_reflectances` first.
"""

import numpy as np

from snapcube.models.prior import INFRARED_FILE, Prior, principal_axes
from snapcube.synthetic.spectra import random_lights, random_reflectances

NM = np.arange(400, 1001, 10, dtype=np.float32)
SAMPLES, RANK = 30_000, 32  # a camera's pipeline keeps the axes that suit its own bands
_LIT_SHARE = 0.5  # the rest are reflectances, which is what a white reference leaves
_RIDGE, _ROUNDS = 1e-4, 12


def random_spectra(rng: np.random.Generator) -> np.ndarray:
    spectra, lit = random_reflectances(SAMPLES, NM, rng), round(_LIT_SHARE * SAMPLES)
    spectra[:lit] *= random_lights(lit, NM, rng)
    return spectra.astype(float)


def robust_moments(spectra: np.ndarray) -> np.ndarray:
    """Tyler's estimate, which ignores brightness and gives odd spectra less say.

    In the plain moments, the few that are lit by narrow LEDs would put ripples into every leaf.
    """
    moments = ridge = _RIDGE * np.eye(spectra.shape[1])
    for _ in range(_ROUNDS):
        distances = (spectra @ np.linalg.inv(moments + ridge) * spectra).sum(1)
        moments = (spectra.T / distances) @ spectra
        moments /= np.trace(moments)
    return moments


def with_spatial_statistics(moments: np.ndarray, visible: Prior) -> Prior:
    """At each spatial frequency, brightness has the power in a band that it has in `visible`, and
    colour gains on brightness as it does there."""
    basis = principal_axes(moments, RANK)
    variances = np.diag(basis.T @ moments @ basis)
    brightness = visible.ring_covariances[:, 0, 0]
    colour = np.trace(visible.ring_covariances, axis1=1, axis2=2) / brightness - 1
    powers = np.outer(brightness * colour / colour[0], variances / variances[0])
    powers[:, 0] = brightness
    covariances = powers[:, None] * np.eye(RANK) * len(NM) / len(visible.wavelengths_nm)
    return Prior(NM, basis.astype(np.float32), covariances.astype(np.float32))


if __name__ == "__main__":
    drawn = random_spectra(np.random.default_rng(0))
    with_spatial_statistics(robust_moments(drawn), Prior.load()).save(INFRARED_FILE)
