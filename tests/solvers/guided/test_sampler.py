import array_api_strict
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from snapcube import Pipeline, SnapcubeError, read_cube
from snapcube.devices import Device
from snapcube.models.folder import Model
from snapcube.optics.measurement import Measurement
from snapcube.solvers.guided import GuidedSolver
from snapcube.solvers.sampling import Sampling
from solvers.guided import toys

OPTICS = toys.camera()
VIEWS = toys.photograph(OPTICS, toys.blocks(20, 27))
QUICK = {
    "fourier": {"steps": 4},
    "gradient": {"guidance": "gradient", "steps": 4, "loops": 2},
    "none": {"guidance": "none", "steps": 4},
}
each_guidance = pytest.mark.parametrize("quick", QUICK.values(), ids=QUICK)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return toys.model_folder(tmp_path_factory.mktemp("model"))


def pipeline(model, prototype=toys.HOST, calls=None, **options):
    device = toys.torch_device(toys.GaussianDenoiser(), prototype, calls)
    return Pipeline(OPTICS, model=model, device=device, **options)


def solver(model, **options):
    device = toys.torch_device(toys.GaussianDenoiser())
    return GuidedSolver(OPTICS, Model.open(model), device, Sampling(**options), 0)


def misfit(cube, views):
    inner = views[:, toys.REACH : -toys.REACH, toys.REACH : -toys.REACH]
    return toys.relative_error(toys.photograph(OPTICS, cube.data), inner)


def test_guidance_makes_the_cube_explain_the_measurement(model):
    cubes = {
        name: pipeline(model, samples=1, **quick | {"steps": 10}).reconstruct(VIEWS)
        for name, quick in QUICK.items()
    }
    misfits = {name: misfit(cube, VIEWS) for name, cube in cubes.items()}
    assert misfits["fourier"] < 0.024
    assert misfits["gradient"] < 0.7 * misfits["none"]


def test_fourier_guidance_leaves_unexplained_only_what_it_takes_for_noise(tmp_path):
    trusting = toys.model_folder(tmp_path, noise_scale=0.1)
    assert misfit(pipeline(trusting, samples=1, steps=4).reconstruct(VIEWS), VIEWS) < 0.002


def test_the_default_is_four_samples_of_fourier_with_no_backward_pass(model, tmp_path):
    calls = []
    cube = pipeline(model, calls=calls).reconstruct(VIEWS)
    assert {inputs for inputs, _, _ in calls} == {3}
    # Nine passes, on 3×4 patches and, between those, on 4×5 that straddle their seams.
    assert sum(count for _, count, _ in calls) == 4 * (5 * 12 + 4 * 20)
    cube.save(tmp_path / "cube.npz")
    assert cube.uncertainty.min() > 0
    assert np.array_equal(read_cube(tmp_path / "cube.npz").uncertainty, cube.uncertainty)


def test_uncertainty_is_the_variance_of_the_samples_summed_over_bands(model):
    cubes = [pipeline(model, samples=n, steps=3).reconstruct(VIEWS) for n in (1, 2, 3)]
    sums = [n * cube.coefficients for n, cube in enumerate(cubes, start=1)]
    samples = np.diff(sums, axis=0, prepend=0)
    assert cubes[0].uncertainty.min() > 0  # one sample has no variance, so the optics give it
    assert cubes[2].uncertainty == pytest.approx(samples.var(0, ddof=1).sum(0), abs=1e-5)


@each_guidance
def test_the_seed_decides_the_cube_and_the_batch_does_not(model, quick):
    calls = []
    cube = pipeline(model, samples=3, **quick).reconstruct(VIEWS)
    for batch in (1, 5, 30):
        calls.clear()
        other = pipeline(model, calls=calls, samples=3, batch=batch, **quick).reconstruct(VIEWS)
        assert max(count for _, count, _ in calls) in range(min(batch, 24), batch + 1)
        assert toys.relative_error(other.data, cube.data) < 1e-4
        assert toys.relative_error(other.uncertainty, cube.uncertainty) < 1e-3
    reseeded = pipeline(model, samples=3, seed=1, **quick)
    assert toys.relative_error(reseeded.reconstruct(VIEWS).data, cube.data) > 0.003
    assert np.array_equal(reseeded.reconstruct(VIEWS).data, reseeded.reconstruct(VIEWS).data)


@each_guidance
def test_exposure_scales_the_cube_and_black_stays_black(model, quick):
    run = pipeline(model, samples=2, **quick).reconstruct
    bright, dim, black = run(VIEWS), run(VIEWS / 1024), run(0 * VIEWS)
    assert toys.relative_error(1024 * dim.data, bright.data) < 1e-4
    assert toys.relative_error(1024**2 * dim.uncertainty, bright.uncertainty) < 1e-4
    assert not black.coefficients.any() and not black.uncertainty.any()


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 21), st.integers(1, 21), st.integers(2, 8), st.sampled_from(list(QUICK)))
def test_any_size_and_stride(model, height, width, stride, guidance):
    views = toys.photograph(OPTICS, np.full((toys.BANDS, height + 4, width + 4), 0.5))
    options = QUICK[guidance] | {"samples": 2, "stride": stride, "batch": 512}
    cube = pipeline(model, **options).reconstruct(views)
    assert cube.shape == (toys.BANDS, height, width)
    assert np.isfinite(cube.uncertainty).all()
    assert cube.data.mean() == pytest.approx(0.5, rel=0.15)


@each_guidance
def test_black_and_saturated_patches_stay_plausible(model, quick):
    scene = toys.blocks(40, 40)
    scene[:, :20, :20], scene[:, 22:42, 22:42] = 0, 3
    views = toys.photograph(OPTICS, scene)
    measurement = Measurement(views.clip(max=1.5), views < 1.5, views >= 1.5)
    solution = solver(model, samples=2, **quick).solve(measurement)
    assert np.isfinite(solution.coefficients).all() and np.isfinite(solution.uncertainty).all()
    assert np.abs(solution.coefficients[:, :12, :12]).mean() < 0.02
    assert 1 < solution.coefficients[:, 24:36, 24:36].mean() < 6


@pytest.mark.parametrize(("guidance", "stride"), [("fourier", 8), ("fourier", 5), ("none", 8)])
def test_tiles_do_not_show(model, guidance, stride):
    measurement = Measurement(toys.photograph(OPTICS, toys.blocks(70, 45)))
    options = QUICK[guidance] | {"samples": 2, "stride": stride, "batch": 512}
    whole, tiled = solver(model, **options), solver(model, **options)
    tiled.denoiser.longest_tile = 40
    expected, found = (each.solve(measurement).coefficients for each in (whole, tiled))
    assert 0 < toys.relative_error(found, expected) < 0.02


@each_guidance
def test_progress_is_reported_and_an_interrupt_leaves_the_pipeline_usable(model, quick):
    heard = []

    def progress(done):
        heard.append(done)
        if len(heard) == 3:
            raise KeyboardInterrupt

    interrupted = pipeline(model, progress=progress, samples=3, **quick)
    with pytest.raises(KeyboardInterrupt):
        interrupted.reconstruct(VIEWS)
    cube = interrupted.reconstruct(VIEWS)
    assert heard[3:] == sorted(set(heard[3:])) and heard[3] < 0.1 and heard[-1] == 1
    assert np.array_equal(cube.data, pipeline(model, samples=3, **quick).reconstruct(VIEWS).data)


@each_guidance
@pytest.mark.parametrize("library", [torch, array_api_strict], ids=["torch", "strict"])
def test_other_array_libraries_give_the_same_cube(model, quick, library):
    options = quick | {"samples": 2, "stride": 6, "steps": 2, "batch": 64}
    expected = pipeline(model, **options).reconstruct(VIEWS)
    found = pipeline(model, library.empty(0, dtype=library.float32), **options).reconstruct(VIEWS)
    assert toys.relative_error(found.data, expected.data) < 2e-3
    assert toys.relative_error(found.uncertainty, expected.uncertainty) < 1e-2


@pytest.mark.parametrize("predicts", ["clean", "velocity"])
def test_a_denoiser_may_predict_something_other_than_noise(model, tmp_path, predicts):
    device = toys.torch_device(toys.GaussianDenoiser(predicts=predicts))
    other = toys.model_folder(tmp_path, predicts=predicts)
    found = Pipeline(OPTICS, model=other, device=device, **QUICK["gradient"]).reconstruct(VIEWS)
    expected = pipeline(model, **QUICK["gradient"]).reconstruct(VIEWS)
    assert toys.relative_error(found.data, expected.data) < 5e-3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stride": 9}, "from 2 to 8, not 9"),
        ({"stride": 1}, "from 2 to 8, not 1"),
        ({"steps": 0}, "steps"),
        ({"guidance": "strong"}, "fourier"),
        ({"loops": 3}, "only gradient guidance"),
        ({"guidance": "gradient"}, "no graph for its gradient"),
    ],
)
def test_bad_options_are_named(tmp_path, options, message):
    with pytest.raises(SnapcubeError, match=message):
        pipeline(toys.model_folder(tmp_path, vjp_graph=None), **options)


def test_a_denoiser_of_another_shape_is_refused(model):
    device = Device("cpu", "", toys.HOST, lambda _: lambda noisy, *_: [noisy[:, :1]])
    with pytest.raises(SnapcubeError, match="gives shape"):
        Pipeline(OPTICS, model=model, device=device).reconstruct(VIEWS)
