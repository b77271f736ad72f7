"""Each method, on scenes rendered by direct convolution."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from snapcube import Pipeline
from snapcube.cameras import open_camera
from snapcube.devices import open_device
from snapcube.models.folder import Model
from snapcube.optics import CodedOptics, lens_optics
from snapcube.optics.measurement import Measurement
from snapcube.solvers.choice import choose
from truth import capture, decibels, direct_views

GUIDED = ["lens", "lens_rgb", "rgb", "cassi"]
LIVE = [(c, method) for c in ["array", *GUIDED] for method in ("linear", "tv", "network")]
EVERY = [*LIVE, *((camera, "guided") for camera in GUIDED)]
FOUR_LENSES, SIX_LENSES = (0, 1, 2, 3), (0, 1, 1, 2, 2, 3)
NEEDS_BETTER_WEIGHTS = pytest.mark.xfail(
    strict=True, raises=AssertionError, reason="the bundled model falls short of this"
)
pipeline = cache(Pipeline)


def score(chosen, shape=(96, 96), seeds=(0, 1, 2)):
    pairs = (capture(chosen.camera, shape, seed) for seed in seeds)
    return np.mean([decibels(chosen.reconstruct(views).data, truth) for views, truth in pairs])


@pytest.mark.parametrize(("camera", "linear_db"), [("array", 27), ("lens", 21)])
def test_each_method_beats_the_simpler_one(camera, linear_db):
    linear, tv, network = (score(pipeline(camera, m)) for m in ("linear", "tv", "network"))
    assert linear > linear_db
    assert tv > linear
    assert network > tv + 0.5


@pytest.mark.parametrize(("camera", "least_db"), [("lens_rgb", 23), ("rgb", 28), ("cassi", 24)])
def test_the_network_beats_both_methods_without_weights(camera, least_db):
    linear, tv, network = (score(pipeline(camera, m)) for m in ("linear", "tv", "network"))
    assert min(linear, tv) > least_db
    assert network > max(linear, tv) + 0.5


@cache
def error_and_uncertainty(camera):
    # Three plain channels cannot tell metamers apart, so they rank only the pixels of many scenes.
    pairs = [capture(camera, (96, 96), seed) for seed in range(6 if camera == "rgb" else 1)]
    cubes = [pipeline(camera, "guided").reconstruct(views) for views, _ in pairs]
    error = np.array([((c.data - p[1]) ** 2).sum(0) for c, p in zip(cubes, pairs, strict=True)])
    return error, np.array([cube.uncertainty for cube in cubes])


@pytest.mark.parametrize("camera", GUIDED)
def test_guided_is_as_good_as_the_network_and_knows_the_size_of_its_error(camera):
    assert score(pipeline(camera, "guided")) > score(pipeline(camera, "network")) - 0.3
    error, uncertainty = error_and_uncertainty(camera)
    assert 0.25 < uncertainty.mean() / error.mean() < 4


@pytest.mark.parametrize(
    ("camera", "ratio"),
    [
        ("lens", 3),
        ("lens_rgb", 3),
        ("cassi", 3),
        ("rgb", 2.8),  # it reaches 2.9, and brightness alone 2.6
        pytest.param("rgb", 3, marks=NEEDS_BETTER_WEIGHTS),
    ],
)
def test_the_uncertain_half_of_the_pixels_has_most_of_the_error(camera, ratio):
    error, uncertainty = error_and_uncertainty(camera)
    uncertain = uncertainty > np.median(uncertainty)
    assert error[uncertain].mean() > ratio * error[~uncertain].mean()


@pytest.mark.parametrize(("camera", "method"), EVERY)
def test_exposure_scales_the_cube_and_nothing_else(camera, method):
    views, _ = capture(camera, (40, 56))
    bright, dim = (pipeline(camera, method).reconstruct(views * k).data for k in (1, 1 / 64))
    np.testing.assert_allclose(64 * dim, bright, atol=1e-3)
    assert not pipeline(camera, method).reconstruct(0 * views).data.any()


@pytest.mark.parametrize("shape", [(1, 1), (3, 70), (33, 17)])
@pytest.mark.parametrize(("camera", "method"), EVERY)
def test_any_size_keeps_the_brightness(camera, method, shape):
    optics = open_camera(camera).optics
    if camera == "cassi":
        shape = max(shape[0], 4), max(shape[1], 4)  # the smallest mask
    views, _ = direct_views(optics, np.full((31, *np.add(shape, 2 * optics.reach)), 0.4))
    data = pipeline(camera, method).reconstruct(views).data
    assert data.shape == (31, *shape)
    assert data.mean() == pytest.approx(0.4, rel=0.15)


@pytest.mark.parametrize("method", ["linear", "tv", "network"])
def test_saturated_and_unseen_pixels_are_missing_data(method):
    optics = open_camera("array").optics
    views, truth = capture("array", (96, 96), seed=2)
    limit = np.quantile(views[1], 0.6)
    saturated = np.zeros(views.shape, bool)
    saturated[1] = views[1] > limit
    valid = ~saturated
    valid[2, :, :24] = False
    clipped = np.where(saturated, limit, views).astype(np.float32)
    clipped[2, :, :24] = views[2, :, 24:25]
    device = open_device("cpu")
    solver = choose(optics, method, None, device, 0, {}).solver(optics, device)
    unmasked, masked = (
        decibels(np.tensordot(solver.basis, solver.solve(given).coefficients, 1), truth)
        for given in (Measurement(clipped), Measurement(clipped, valid, saturated))
    )
    assert masked > unmasked + 2


@pytest.mark.parametrize("method", ["tv", "network"])
def test_a_stream_keeps_its_accuracy_and_a_cut_leaves_no_ghost(method):
    optics, device = open_camera("lens").optics, open_device("cpu")
    solver = choose(optics, method, None, device, 0, {}).solver(optics, device)
    views, truth = capture("lens", (96, 120), seed=1)
    memory, warm_frames = (), 0
    for frame in range(24):
        place = np.s_[:, :, frame // 2 : frame // 2 + 96]
        solution = solver.solve(Measurement(views[place]), memory)
        memory = solution.memory
        if frame % 8 == 7:
            alone = solver.solve(Measurement(views[place]))
            streamed, cold = (
                decibels(np.tensordot(solver.basis, one.coefficients, 1), truth[place])
                for one in (solution, alone)
            )
            assert streamed > cold - 0.7
            warm_frames += streamed != cold
    assert warm_frames
    other = capture("lens", (96, 96), seed=2)[0]
    partly = views[place].copy()
    partly[:, 30:60, 30:60] = other[:, 30:60, 30:60]
    for cut in (Measurement(other), Measurement(partly)):
        after = solver.solve(cut, memory).coefficients
        np.testing.assert_array_equal(after, solver.solve(cut).coefficients)


def test_views_that_nearly_repeat_each_other_do_not_blow_up():
    optics, order = open_camera("array").optics, [0, 1, 2, 3, 0, 1]
    response = np.concatenate([optics.response, optics.response[:2, ::-1]])
    six = lens_optics(optics.wavelengths_nm, response, optics.psf[order], np.array(0.001))
    assert score(Pipeline(six, "linear")) > 20


@cache
def scores_with_other_filters(lenses):
    """Of the default method, of `network` and of `linear`, on another grid of bands."""
    optics, bands = open_camera("array").optics, np.s_[3::2]
    nm, psf = optics.wavelengths_nm[bands], optics.psf[list(lenses)][:, bands]
    response = np.exp(-0.5 * ((nm - np.linspace(450, 670, len(lenses))[:, None]) / 35) ** 2)
    other = lens_optics(nm, response / response.sum(1, keepdims=True), psf, np.array(0.008))
    choices = {}, {"method": "network"}, {"method": "linear"}
    return [score(Pipeline(other, **choice)) for choice in choices]


@pytest.mark.parametrize(("lenses", "least_db"), [(FOUR_LENSES, 33.5), (SIX_LENSES, 32.5)])
def test_the_default_for_other_filters_is_the_better_method(lenses, least_db):
    default, learned, linear = scores_with_other_filters(lenses)
    assert default == max(learned, linear) > least_db


@pytest.mark.parametrize("lenses", [FOUR_LENSES, SIX_LENSES])
def test_the_network_beats_linear_on_other_filters(lenses):
    _, learned, linear = scores_with_other_filters(lenses)
    assert learned > linear + 0.5


@pytest.mark.parametrize("method", ["network", "guided"])
def test_a_printed_mask_on_28_uneven_bands_keeps_the_bundled_model(method):
    nm, rng = 1e3 / np.linspace(1e3 / 453.5, 1e3 / 648, 28), np.random.default_rng(0)
    mask = gaussian_filter(np.kron(rng.random((45, 60)) < 0.5, np.ones((2, 2))), 0.5)
    optics = CodedOptics(nm, np.full((1, 28), 1 / 14), np.array(0.003), mask, 2)
    chosen = Pipeline(optics, method)
    assert chosen.method == method
    assert score(chosen, mask.shape) > score(Pipeline(optics, "tv"), mask.shape)


@pytest.mark.parametrize("method", ["linear", "tv", "network"])
def test_a_coded_aperture_leaves_out_saturated_pixels(method):
    optics, device = open_camera("cassi").optics, open_device("cpu")
    views, truth = capture("cassi", (96, 96), seed=2)
    saturated = views > np.quantile(views, 0.9)
    clipped = np.where(saturated, views[~saturated].max(), views)
    solver = choose(optics, method, None, device, 0, {}).solver(optics, device)
    unmasked, masked = (
        decibels(np.tensordot(solver.basis, solver.solve(given).coefficients, 1), truth)
        for given in (Measurement(clipped), Measurement(clipped, ~saturated, saturated))
    )
    assert masked > unmasked + 0.5


@pytest.mark.parametrize("camera", ["lens", "cassi"])
def test_a_quieter_camera_is_no_worse(camera):
    optics = open_camera(camera).optics
    quiet = replace(optics, noise_sigma=optics.noise_sigma / 10)
    model = Model.bundled(camera).folder
    assert score(Pipeline(quiet, model=model)) > score(pipeline(camera, "network")) - 0.1


class Anonymous:
    """Optics, or their operator, that tell neither their kind nor their class."""

    def __init__(self, inner):
        self._inner = inner

    def __getattr__(self, name):
        assert name not in ("kind", "default_model"), f"a solver asked for the camera's {name}"
        found = getattr(self._inner, name)
        return (lambda *a, **k: Anonymous(found(*a, **k))) if name == "operator" else found


@pytest.mark.parametrize(
    ("camera", "method"),
    [("array", "network"), ("lens", "guided"), *(("cassi", m) for m in ("linear", "tv", "guided"))],
)
def test_no_solver_asks_what_kind_of_camera_it_serves(camera, method):
    optics, device = open_camera(camera).optics, open_device("cpu")
    choice, given = choose(optics, method, None, device, 0, {}), capture(camera, (16, 16))[0]
    named, anonymous = (
        choice.solver(each, device).solve(Measurement(given)).coefficients
        for each in (optics, Anonymous(optics))
    )
    np.testing.assert_array_equal(anonymous, named)
