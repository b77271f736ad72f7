"""Every method gives on the GPU what it gives on the CPU: planning, recording and replaying."""

import threading

import numpy as np
import pytest

from gpu.cases import assert_same_quality, frames, label, learned, with_glint
from snapcube import Pipeline
from snapcube.devices import open_cuda
from snapcube.metrics import psnr
from snapcube.solvers.linear import LinearSolver
from snapcube.solvers.tv import TvSolver
from snapcube.sources.simulated import SimulatedSource


@pytest.fixture(autouse=True)
def graphs_never_fail(caplog):
    yield
    assert not [
        r.message for r in caplog.get_records("call") if "without a CUDA graph" in r.message
    ]


def compare(camera, device, some, **options):
    on_gpu, on_cpu = (Pipeline(camera, device=where, **options) for where in (device, "cpu"))
    cubes = [on_gpu.process(frame) for frame in some]  # all first: a later one must spoil none
    for cube, frame in zip(cubes, some, strict=True):
        assert_same_quality(cube, expected := on_cpu.process(frame), frame.truth)
    return cube, expected


@pytest.mark.parametrize(("camera", "method"), [("array", "linear"), ("lens", "tv")])
def test_methods_without_weights(cupy, camera, method):
    compare(camera, "cuda", frames(camera)[:3], method=method)


@pytest.mark.parametrize(("camera", "options"), list(learned()), ids=label)
def test_each_bundled_graph_on_each_engine(engine, camera, options, caplog, pytestconfig):
    is_slow = options["method"] == "guided" and camera not in ("lens", "array")
    if is_slow and engine.name != "TensorRT" and not pytestconfig.getoption("--gpu", False):
        pytest.skip("this engine runs the same denoiser's graphs for the lens")
    cube, expected = compare(camera, open_cuda(engine), frames(camera)[:3], **options)
    assert "not using" not in caplog.text  # FP16 passed its check
    if expected.uncertainty is not None:
        assert np.abs(cube.uncertainty - expected.uncertainty).mean() < (
            0.1 * expected.uncertainty.mean()
        )


@pytest.mark.parametrize("camera", ["array", "rgb", "cassi"])
def test_saturated_and_clean_frames_in_turn(cupy, camera):
    some = [each for frame in frames(camera)[:3] for each in (frame, with_glint(frame))]
    compare(camera, "cuda", some, method="linear")


def test_a_black_frame_is_black_in_a_replay(cupy):
    pipeline, lit = Pipeline("array", "linear", device="cuda"), frames("array")[:2]
    for frame in lit:
        assert pipeline.process(frame).data.any()
    assert not pipeline.process(np.zeros_like(lit[0].raw)).data.any()


@pytest.mark.parametrize("exposure", [1e-6, 1e5])
def test_exposure_only_scales_the_cube(engine, exposure):
    pipeline = Pipeline("array", device=open_cuda(engine))
    views = Pipeline("array", "linear", device="cpu").measure(frames("array")[0]).views
    scaled = pipeline.reconstruct(views * np.float32(exposure)).data / exposure
    assert psnr(scaled, pipeline.reconstruct(views).data) > 65


def test_a_stream_starts_from_the_last_frame_and_notices_a_cut(cupy):
    still = frames("lens")[0]
    other = next(iter(SimulatedSource("lens", still.raw.shape, seed=1, flat=True)))
    some = [still] * 4 + [other]
    on_gpu, on_cpu = (list(Pipeline("lens", "tv", device=d).stream(some)) for d in ("cuda", "cpu"))
    for found, expected, frame in zip(on_gpu, on_cpu, some, strict=True):
        assert_same_quality(found, expected, frame.truth)


def test_sizes_may_change_between_replays(cupy):
    on_gpu, on_cpu = (Pipeline("array", "linear", device=where) for where in ("cuda", "cpu"))
    frame = frames("array")[0]
    views = on_cpu.measure(frame).views[:, :20, :30]
    for _ in range(3):
        on_gpu.process(frame)
    assert psnr(on_gpu.reconstruct(views).data, on_cpu.reconstruct(views).data) > 80
    assert_same_quality(on_gpu.process(frame), on_cpu.process(frame), frame.truth)


@pytest.mark.parametrize(("solver", "shape"), [(LinearSolver, (21, 300)), (TvSolver, (9, 200))])
def test_tiles(cupy, solver, shape):
    from snapcube.cameras import open_camera
    from snapcube.models.prior import Prior
    from snapcube.optics.measurement import Measurement

    views = np.random.default_rng(0).random((1, *shape), np.float32)
    tiled = solver(open_camera("lens").optics, Prior.load(), 192)
    found, expected = (
        tiled.solve(Measurement(v)).coefficients for v in (cupy.asarray(views), views)
    )
    assert np.abs(found.get() - expected).mean() < 2e-3 * np.abs(expected).mean()


def test_other_threads_read_a_cube_and_its_preview(cupy):
    frame = frames("array")[0]
    on_gpu, on_cpu = (
        Pipeline("array", "linear", device=d, reflectance=True) for d in ("cuda", "cpu")
    )
    for pipeline in (on_gpu, on_cpu):
        pipeline.take_white(frame, "5,5,10,10")
    found, expected, read = on_gpu.process(frame), on_cpu.process(frame), []
    thread = threading.Thread(target=lambda: read.extend([found.rgb(), found.band(550)]))
    thread.start()
    thread.join()
    assert np.abs(read[0].astype(int) - expected.rgb()).mean() < 1
    assert np.abs(read[1] - expected.band(550)).mean() < 0.005 * expected.band(550).mean()


@pytest.mark.parametrize("library", ["cupy", "array_api_strict"])
def test_depth_and_a_glint_are_compensated_alike(request, library):
    from deep_scenes import ARRAY, SIDE, SQUARE, disc, noisy, photograph
    from snapcube.backends import to_host
    from snapcube.frontend.compensation import Compensation
    from snapcube.frontend.compensation.parallax import Apertures

    xp = request.getfixturevalue("cupy") if library == "cupy" else pytest.importorskip(library)
    glint = 25 * np.roll(disc(SIDE + 2 * ARRAY.reach, 3), 70, 1).astype(np.float32)
    views = noisy(ARRAY, photograph(ARRAY, SQUARE, -3, 6, extra=glint)[0]).clip(max=1.3)
    given = views, views < 1.3, views >= 1.3
    expected, found = (
        Compensation(ARRAY, Apertures((2, 2)))(*map(put, given)) for put in (np.array, xp.asarray)
    )
    assert np.ptp(expected.parallax) > 8
    assert np.abs(to_host(found.parallax) - expected.parallax).mean() < 0.05
    assert (to_host(found.valid) != expected.valid).mean() < 0.005
    assert psnr(to_host(found.views), expected.views) > 55


def test_a_dim_stream_is_averaged_alike(cupy):
    source = SimulatedSource("array", (160, 160), flat=True)
    source.set(exposure_us=300)
    still = [next(iter(source))] * 4
    on_gpu, on_cpu = (
        list(Pipeline("array", "linear", device=d).stream(still)) for d in ("cuda", "cpu")
    )
    assert_same_quality(on_gpu[-1], on_cpu[-1], still[0].truth)
    assert on_gpu[-1].flags == on_cpu[-1].flags
