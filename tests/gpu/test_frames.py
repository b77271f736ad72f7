"""What a frame asks of the GPU, as the double counts it; and graphs that cannot be recorded."""

import numpy as np
import pytest

from gpu.cases import GUIDED, frames, label, learned, with_glint
from snapcube import Pipeline
from snapcube.backends import graph_runner, like, uploaded
from snapcube.core.errors import OutOfMemory
from snapcube.devices import Device


@pytest.mark.parametrize(("camera", "options"), list(learned()), ids=label)
def test_a_warm_frame_is_one_graph_with_no_wait_and_no_other_upload(counts, camera, options):
    pipeline = Pipeline(camera, device="cuda", **options)
    for frame in map(with_glint, frames(camera)[:3]):
        counts.clear()
        pipeline.process(frame)
    assert (counts["replays"], counts["waits"], counts["uploads"]) == (1, 0, 0)
    assert counts["launches"] <= 10  # copies into the graph, and of the cube and its maps out of it


def test_a_stream_that_iterates_waits_once_a_frame(counts):
    for _ in Pipeline("lens", "tv", device="cuda").stream([frames("lens")[0]] * 4):
        last = dict(counts)
        counts.clear()
    assert (last["replays"], last["waits"], last.get("uploads", 0)) == (2, 1, 0)


@pytest.mark.parametrize("guidance", ["fourier", "gradient"])
def test_the_papers_sampler_is_recorded_with_its_noise(counts, cupy, guidance, tmp_path):
    pytest.importorskip("torch")
    from solvers.guided import toys

    model, optics, scene = toys.model_folder(tmp_path), toys.camera(), toys.blocks(12, 17)
    options = GUIDED | {"guidance": guidance, "loops": 1 if guidance == "gradient" else None}

    def pipeline(prototype):
        device = Device("", "", prototype, lambda _: lambda noisy, *others: [0.9 * noisy])
        return Pipeline(optics, model=model, device=device, **options)

    on_gpu, on_cpu = pipeline(cupy.empty(0, np.float32)), pipeline(toys.HOST)
    for level in (1, 2, 3):
        views = toys.photograph(optics, scene**level)
        counts.clear()
        cube = on_gpu.reconstruct(views)
    assert (counts["replays"], counts["waits"], counts["uploads"]) == (1, 0, 0)
    assert toys.relative_error(cube.data, on_cpu.reconstruct(views).data) < 1e-2


def _reads_back(values):
    return values * float(values.max())


def _changes_each_time(values, calls=iter(range(99))):  # noqa: B008
    return values + next(calls)


@pytest.mark.parametrize("work", [_reads_back, _changes_each_time])
def test_work_that_cannot_be_a_graph_goes_on_without_one(counts, cupy, work, caplog):
    run = graph_runner(cupy.empty(0))
    for level in (1, 2, 3, 4):
        result = run(work, cupy.full(3, level, np.float32)).get()
    assert caplog.text.count("without a CUDA graph") == 1
    assert result[0] == (16 if work is _reads_back else 4 + 4)


def test_a_graph_keeps_its_constants_even_if_they_are_written_to(cupy):
    def work(values):
        total = like(np.ones(3, np.float32), values)
        total += values
        return total

    run = graph_runner(cupy.empty(0))
    results = [run(work, cupy.full(3, level, np.float32)) for level in range(5)]
    assert [result.get()[0] for result in results] == [1, 2, 3, 4, 5]


def test_uploads_take_turns_in_two_buffers(cupy):
    places = []
    for level in range(6):
        with uploaded(np.full((7, 11), level, np.uint16), cupy.empty(0)) as there:
            assert (there.get() == level).all()
            places.append(there.data.ptr)
    assert len(set(places)) == 2 and places[0] == places[2] != places[1]


def test_without_pycuda_cupy_gives_the_page_locked_memory(cupy, monkeypatch):
    from snapcube.backends.cuda import streams

    monkeypatch.setattr(streams, "find_spec", lambda name: None)
    with streams.Streams().uploaded(np.arange(5.0)) as there:
        assert (there + 1).get().tolist() == [1, 2, 3, 4, 5]


def test_too_little_memory_has_a_remedy(counts, cupy):
    for error in (cupy.cuda.memory.OutOfMemoryError, RuntimeError("CUFFT_ALLOC_FAILED")):
        with (
            pytest.raises(OutOfMemory, match="too little memory"),
            uploaded(np.ones(3), cupy.empty(0)),
        ):
            raise error
    with pytest.raises(RuntimeError), uploaded(np.ones(3), cupy.empty(0)):
        raise RuntimeError("CUFFT_EXEC_FAILED")
