"""The predicted error of the linear estimate, against that of scenes drawn from the prior."""

from dataclasses import replace

import numpy as np
import pytest

from snapcube.cameras import open_camera
from snapcube.models.prior import RINGS, Prior
from snapcube.optics.fourier import frequencies
from truth import direct_views

SIDE = 96


def fine_prior():
    """Scenes without wide features, of which a small frame would hold too few."""
    prior = Prior.load()
    rings = prior.ring_covariances[np.maximum(np.arange(len(RINGS)), 10)]
    return replace(prior, ring_covariances=rings)


def gaussian_scene(prior, side, rng):
    roots = np.linalg.cholesky(prior.covariance(*frequencies((side, side))).astype(float))
    white = np.fft.rfft2(rng.standard_normal((prior.rank, side, side)))
    return np.fft.irfft2(np.einsum("yxkl,lyx->kyx", roots, white), (side, side))


@pytest.mark.parametrize(
    ("camera", "noise"), [("array", 1), ("array", 8), ("lens", 1), ("rgb", 1), ("cassi", 1)]
)
def test_each_bands_error_is_that_of_the_linear_estimate(camera, noise):
    optics, prior = open_camera(camera).optics.with_noise_scale(noise), fine_prior()
    rng = np.random.default_rng(0)
    scene = np.tensordot(prior.basis, gaussian_scene(prior, SIDE + 2 * optics.reach, rng), 1)
    optics = optics.sized((SIDE, SIDE))
    views, truth = direct_views(optics, scene)
    views += optics.floored_noise[:, None, None] * rng.standard_normal(views.shape, np.float32)
    found = np.tensordot(prior.basis, optics.wiener(prior)(views)[0], 1)
    errors = np.square(found - truth)[:, 24:-24, 32:-32].mean((1, 2))
    predicted = np.diag(prior.basis @ optics.posterior(prior).error.sum(0) @ prior.basis.T)
    np.testing.assert_allclose(predicted, errors, rtol=0.45)
    assert predicted.sum() == pytest.approx(errors.sum(), rel=0.25)


@pytest.mark.parametrize("camera", ["array", "lens_rgb", "rgb"])
def test_the_projection_leaves_nothing_that_an_even_field_would_show(camera):
    optics, prior = open_camera(camera).optics, Prior.load()
    seen = optics.throughput @ prior.basis
    left = seen @ optics.posterior(prior).projection
    assert np.abs(left).max() < 0.05 * np.abs(seen).max()
