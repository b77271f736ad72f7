"""Filter arrays, against dense matrices that share no code with them."""

from pathlib import Path

import numpy as np
import pytest

from snapcube import Pipeline, SnapcubeError
from snapcube.backends import like, to_host
from snapcube.cameras import open_camera
from snapcube.models.prior import Prior
from snapcube.optics import optics_from_arrays, render
from snapcube.optics.filter_array.operator import MosaicState
from snapcube.optics.filter_array.optics import FilterArrayOptics
from snapcube.optics.measurement import Measurement
from snapcube.solvers.linear import LinearSolver
from truth import capture, decibels, mosaic_planes

PATTERNS = [(1, 2), (2, 3), (4, 4), (5, 5), (7, 3)]


def random_array(pattern, bands=4, seed=0):
    response = np.random.default_rng(seed).random((pattern[0] * pattern[1], bands)) + 0.1
    return FilterArrayOptics(np.linspace(450, 650, bands), response / bands, 0.02, pattern)


def with_filters(pattern, nm):
    peaks = np.linspace(nm[0], nm[-1], pattern[0] * pattern[1])[:, None]
    response = np.exp(-(((nm - peaks) / max(np.ptp(nm) / len(peaks), 10)) ** 2)) + 0.01
    return FilterArrayOptics(nm, response / response.sum(1).max(), 0.004, pattern)


def prior_of(optics):
    return optics.image_prior(Prior.load().on_grid(optics.wavelengths_nm))


@pytest.mark.parametrize("pattern", PATTERNS)
def test_each_pixel_reads_its_own_filter_and_the_adjoint_fits(pattern, prototype):
    optics, rng = random_array(pattern), np.random.default_rng(1)
    frame = 4 * pattern[0], 6 * pattern[1]
    operator = optics.operator(np.eye(4), frame, prototype=prototype)
    scenes = rng.random((2, 4, *operator.scene_shape), np.float32)
    views = to_host(operator.forward(like(scenes, prototype)))
    expected = mosaic_planes(optics, operator.crop(scenes[1]))
    np.testing.assert_allclose(views[1], expected, atol=1e-5)
    np.testing.assert_allclose(render(optics, operator.crop(scenes[1])), expected, atol=1e-5)
    others = rng.random(views.shape, np.float32)
    back = to_host(operator.adjoint(like(others, prototype)))
    assert np.vdot(views, others) == pytest.approx(np.vdot(scenes, back), rel=1e-4)


def test_the_proximal_step_and_the_posterior_are_those_of_dense_algebra(prototype):
    optics, rng, shape = random_array((2, 3), 3), np.random.default_rng(2), (10, 15)
    mixing = rng.normal(size=(3, 3))

    def covariance(down, across):
        power = 0.01 / (0.3 + np.sin(np.pi * down) ** 2 + np.sin(np.pi * across) ** 2)
        return power[..., None, None] * (mixing @ mixing.T)

    units = np.eye(3 * 150).reshape(-1, 3, *shape)
    forward = np.array([mosaic_planes(optics, unit).ravel() for unit in units]).T
    spectra = covariance(*np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij"))
    spread = np.fft.ifft2(np.einsum("yxkl,nlyx->nkyx", spectra, np.fft.fft2(units)))
    spread = spread.real.reshape(len(units), -1)
    gain = spread @ forward.T @ np.linalg.inv(forward @ spread @ forward.T + 0.02**2 * np.eye(150))
    mean, views = rng.random((3, *shape), np.float32), rng.random((6, 5, 5), np.float32)
    expected = mean.ravel() + gain @ (views.ravel() - forward @ mean.ravel())

    operator = optics.operator(np.eye(3), (2, 3), prototype=prototype)
    assert operator.scene_shape == shape
    state = MosaicState(like(views, prototype), like(0 * views, prototype))
    found = to_host(operator.proximal(covariance)(like(mean, prototype), state)[0])
    np.testing.assert_allclose(found.ravel(), expected, atol=2e-3)

    prior = type("Statistics", (), {"basis": np.eye(3), "covariance": staticmethod(covariance)})
    left = np.diag(spread - gain @ forward @ spread).reshape(3, -1).mean(1)
    np.testing.assert_allclose(np.diag(optics.posterior(prior).error.sum(0)), left, rtol=0.1)


@pytest.mark.parametrize("pattern", [(2, 3), (5, 5)])
def test_the_filter_is_alike_in_any_library_in_batches_and_at_half_resolution(pattern, prototype):
    optics = with_filters(pattern, np.arange(460.0, 601, 10))
    views = np.stack([capture(optics, (60, 90), seed)[0] for seed in (0, 0)])
    prior = prior_of(optics)
    (whole,) = optics.wiener(prior)(views[0])
    full, half = map(to_host, optics.wiener(prior, full_res=1)(like(views, prototype)))
    assert (full.shape, half.shape) == ((2, 1, 60, 90), (2, 11, 30, 45))
    # The blocks differ, and with them how far the taps reach.
    np.testing.assert_allclose(full[1], whole[:1], atol=0.1)
    assert np.abs(half[1] - whole[1:].reshape(11, 30, 2, 45, 2).mean((2, 4))).mean() < 2e-3


@pytest.mark.parametrize(
    ("pattern", "nm", "is_like_a_model"),
    [((3, 2), (500, 900), False), ((2, 2), (450, 650), False), ((6, 5), (660, 980), True)],
)
def test_any_pattern_and_range_beats_interpolating_each_filter(pattern, nm, is_like_a_model):
    optics = with_filters(pattern, np.arange(nm[0], nm[1] + 1, 10.0))
    views, truth = capture(optics, (96, 100))
    blocks = np.kron(views / optics.white_levels[:, None, None], np.ones(pattern))
    peaks = np.linspace(*nm, len(views))
    lines = [np.interp(optics.wavelengths_nm, peaks, unit) for unit in np.eye(len(views))]
    plain = decibels(np.tensordot(np.transpose(lines), blocks, 1), truth)
    linear, default = (Pipeline(optics, name).reconstruct(views) for name in ("linear", None))
    assert decibels(default.data, truth) >= decibels(linear.data, truth) > plain + 2
    assert default.info["method"] == "network" or not is_like_a_model
    for cube in (linear, default):
        assert 0.15 < np.square(cube.data - truth).sum(0).mean() / cube.uncertainty.mean() < 5


def test_tv_explains_the_frame_and_finds_the_colours():
    (views, truth), pipeline = capture("vis_4x4", (64, 64), seed=3), Pipeline("vis_4x4", "tv")
    cube = pipeline.reconstruct(views)
    assert pipeline.residual(cube, views) < 0.03
    assert decibels(cube.data, truth) > decibels(truth.mean(0, keepdims=True), truth) + 6


def test_tiles_do_not_show():
    optics = open_camera("nir_5x5").optics
    measurement = Measurement(capture(optics, (100, 160))[0])
    whole, tiled = (
        LinearSolver(optics, Prior.load(), side).solve(measurement).coefficients
        for side in (999, 70)
    )
    assert np.abs(whole - tiled).max() < 0.02 * whole.max()


@pytest.mark.parametrize("method", ["linear", "network"])
def test_curves_that_are_off_print_no_pattern(method):
    optics, rng = open_camera("nir_5x5").optics, np.random.default_rng(0)
    scene = np.linspace(0.2, 0.6, 100) * np.ones((30, 100, 1))
    views = mosaic_planes(optics, scene) * rng.normal(1, 0.05, (25, 1, 1))
    shares = (Pipeline(optics, method).reconstruct(views).data / scene)[:, 20:80, 20:80]
    by_place = shares.reshape(30, 12, 5, 12, 5).mean((1, 3))
    assert by_place.std((1, 2)).mean() < 0.003


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"pattern": [2, 2]}, r"needs a response of shape \(4, 4\)"),
        ({"pattern": [9, 9]}, "2 to 64 filters"),
        ({"pattern": [2.5, 3]}, "two whole numbers"),
    ],
)
def test_a_wrong_optics_file_is_refused(changes, cause):
    arrays = random_array((2, 3)).to_arrays()
    del arrays["kind"]
    assert optics_from_arrays(arrays).pattern == (2, 3)
    with pytest.raises(SnapcubeError, match=cause):
        optics_from_arrays(arrays | changes)


def test_the_first_stored_calibration_opens():
    camera = open_camera(Path(__file__).parents[2] / "fixtures" / "version-5-filter-array.calib")
    calibration = camera.calibration()
    assert (calibration.layout.pattern, calibration.cube_shape) == ((2, 3), (9, 13))
    raw = np.tile(np.float32([[100, 200, 300], [400, 500, 600]]), (5, 5)) + 10
    views = Pipeline(camera, "linear").measure(np.roll(raw, (1, 2), (0, 1))).views
    np.testing.assert_allclose(views.mean((1, 2)), np.arange(1, 7) / 10, rtol=1e-5)
