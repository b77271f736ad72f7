"""The denoiser that serves every camera."""

from functools import cache

import numpy as np
import pytest
from scipy.ndimage import uniform_filter

from snapcube import Pipeline, SnapcubeError
from snapcube.cameras import open_camera
from snapcube.models.folder import Model
from snapcube.models.prior import Prior
from snapcube.solvers.guided.conditional import ShapedNoise
from snapcube.solvers.guided.shared import SharedDenoiser
from truth import capture, decibels, direct_views

SHARED = Model.bundled("denoiser").folder
VIEWS, TRUTH = capture("lens", (56, 72), seed=1)


@cache
def sampled(**options):
    return Pipeline("lens", model=SHARED, **{"samples": 1} | options).reconstruct(VIEWS)


# It is the default only on the array. Elsewhere the bundled weights still trail the network.
@pytest.mark.parametrize(
    ("camera", "loss_db"),
    [("array", 0.1), ("cassi", 0.3), ("lens", 1), ("lens_rgb", 1), ("rgb", 1)],
)
def test_it_serves_every_camera(camera, loss_db):
    views, truth = capture(camera, (48, 64))
    guided, network = (Pipeline(camera, model=m).reconstruct(views) for m in (SHARED, None))
    assert guided.info["method"] == "guided"
    assert guided.info["second_model"] == network.info["model"]
    assert decibels(guided.data, truth) > decibels(network.data, truth) - loss_db


@pytest.mark.parametrize(
    "option",
    [
        {"steps": 2},
        {"stride": 32},
        {"seed": 1},
        {"samples": 3},
        {"guidance": "none", "steps": 3},
        {"guidance": "gradient", "steps": 3, "loops": 1},
    ],
    ids=str,
)
def test_every_option_has_an_effect(option):
    assert np.abs(sampled(**option).data - sampled().data).max() > 1e-3


def test_the_batch_has_none():
    np.testing.assert_allclose(sampled(samples=2, batch=1).data, sampled(samples=2).data, atol=1e-4)


def test_samples_agree_with_the_frame_and_differ_as_much_as_the_uncertainty_says():
    optics, mean = open_camera("lens").optics, sampled(samples=4)
    deviations = np.array([sampled(seed=seed).data - mean.data for seed in range(4)])
    spread = Model.open(SHARED).spread(optics).scale * np.square(deviations).sum(1).mean()
    assert 0.33 < spread / mean.uncertainty.mean() < 3
    seen, by_chance = (direct_views(optics, d)[0] for d in (deviations[0], deviations[0, ::-1]))
    assert np.std(seen) < np.std(by_chance) / 2
    assert decibels(mean.data, TRUTH) > np.mean(
        [decibels(mean.data + d, TRUTH) for d in deviations]
    )


def test_tiles_do_not_show(monkeypatch):
    views, truth = capture("rgb", (40, 300))
    whole = Pipeline("rgb", model=SHARED, samples=2).reconstruct(views).data
    monkeypatch.setattr(SharedDenoiser, "longest_tile", 256)
    tiled = Pipeline("rgb", model=SHARED, samples=2).reconstruct(views).data
    assert np.abs(tiled - whole).max() > 0
    assert decibels(tiled, whole) > decibels(whole, truth) + 12


def test_the_noise_has_the_covariance_and_the_scales_of_the_linear_error():
    prior, rng = Prior.load().whitened(6), np.random.default_rng(0)
    shares = {}
    for camera in ("lens", "cassi"):
        posterior = open_camera(camera).optics.posterior(prior)
        noise = ShapedNoise(posterior, prior.basis, np.empty(0))
        draws = noise(lambda _, size: rng.standard_normal((12, 6, *size), np.float32), (320, 320))
        errors = (noise.unit * draws)[..., 32:-32, 32:-32]
        found = np.cov(errors.swapaxes(0, 1).reshape(6, -1))
        expected = posterior.error.sum(0)
        expected /= np.trace(prior.basis @ expected @ prior.basis.T)
        assert np.linalg.norm(found - expected) < 0.25 * np.linalg.norm(expected)
        shares[camera] = uniform_filter(errors, (1, 1, 16, 16)).var() / errors.var()
    assert shares["lens"] > 0.6 > 0.3 > shares["cassi"]  # one lens errs in whole regions' colours


@pytest.mark.parametrize(
    ("camera", "cause"), [("array_nir", "it knows 400 to 700 nm"), ("vis_4x4", "not made for a")]
)
def test_a_camera_that_it_never_learned_is_refused(camera, cause):
    with pytest.raises(SnapcubeError, match=f"bundled denoiser: .*{cause}"):
        Pipeline(camera, "guided")
