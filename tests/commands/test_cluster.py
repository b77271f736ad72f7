"""`snapcube reconstruct --scheduler`, on a cluster of two processes on the loopback interface."""

import os
import pickle
import shutil
import signal
import socket
from pathlib import Path
from types import SimpleNamespace

import dask.config
import numpy as np
import pytest
from distributed import Client, LocalCluster

from commands.harness import assert_same_cubes, mark_cubes, marks, record, snapcube
from snapcube import Pipeline
from snapcube import cluster as clustering
from snapcube.models import Model
from snapcube.sources import Frame, files


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Its workers have another current folder than the tests, so no relative path leads there."""
    with (
        dask.config.set(temporary_directory=str(tmp_path_factory.mktemp("dask"))),
        LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def on_cluster(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield lambda *arguments: snapcube("reconstruct", *arguments, "--scheduler", address(client))
    plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert "snapcube" not in str(plugins), "a job leaves nothing on the workers"


def address(client):
    return client.scheduler.address


def before_each_read(monkeypatch, action):
    read = files.read_recorded_frame
    monkeypatch.setattr(files, "read_recorded_frame", lambda p: action(int(p.stem)) or read(p))


def test_the_cubes_are_the_same_and_each_worker_builds_once(client, on_cluster, monkeypatch):
    def count_builds(dask_worker):
        from snapcube.cluster import Job

        build, dask_worker.builds = Job._build, []
        Job._build = lambda job: dask_worker.builds.append(1) or build(job)

    card = record("take", 16, shape=(160, 160)).white_patch
    shutil.copytree(Model.bundled("array").folder, "model")
    options = "take", "--model", "model", "--white-patch", card, "--reflectance", "--residual"
    assert snapcube("reconstruct", *options, "-o", "here") is None
    client.run(count_builds)
    ahead = []
    before_each_read(
        monkeypatch, lambda n: ahead.append(n - len(list(Path().glob("cubes/0*[0-9].hdr"))))
    )
    assert on_cluster(*options) is None
    assert_same_cubes("cubes", "here")
    assert list(client.run(lambda dask_worker: dask_worker.builds).values()) == [[1], [1]]
    assert max(ahead) <= 2 * clustering.FRAMES_A_WORKER


def test_sampling_gives_the_same_cubes_and_resumes_on_a_cluster(on_cluster):
    record("take", 3, "lens", (32, 32))
    options = "take", "-m", "guided", "--steps", 2, "--samples", 2, "--seed", 3, "--format", "npz"
    assert snapcube("reconstruct", *options, "-o", "here") is None
    Path("cubes").mkdir()
    shutil.copy("here/000000001.npz", "cubes")
    assert on_cluster(*options, "--resume") is None
    assert_same_cubes("cubes", "here")


def test_a_worker_sends_back_the_flags_and_maps(tmp_path, monkeypatch):
    mark_cubes(monkeypatch, lambda frame: ["blocked"])
    job = clustering.Job(Pipeline("array", "linear"), "cpu", None, with_residual=False)
    job.setup(worker := SimpleNamespace(local_directory=tmp_path))
    cube = pickle.loads(pickle.dumps(job.solve(Frame(np.full((64, 64), 900, "u2"), 0, 0.0))))
    job.teardown(worker)
    np.testing.assert_equal(cube.maps, marks((32, 32)))
    assert cube.flags == {"blocked"}


def test_a_bad_frame_is_named_and_the_frames_before_it_are_kept(on_cluster):
    record("take", 4)
    np.save("nan.npy", np.full((64, 64), np.nan))
    assert "nan: " in on_cluster("take", "nan.npy", "-c", "array", "-m", "linear", "-o", "first")
    Path("take/frames/000000003.tif").write_text("damaged")
    assert "000000003.tif" in on_cluster("take", "-m", "linear", "-o", "second")
    assert [len(list(Path(folder).glob("*[0-9].hdr"))) for folder in ("first", "second")] == [4, 3]


def test_a_worker_that_is_killed_midway_loses_no_frame(client, on_cluster, tmp_path):
    def die_over_a_frame(grave):
        from snapcube.cluster import Job

        def solve(job, frame, solve=Job.solve):
            if frame.index == 6 and not grave.exists():
                grave.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return solve(job, frame)

        Job.solve = solve

    record("take", 14)
    assert snapcube("reconstruct", "take", "-m", "linear", "-o", "here") is None
    workers = set(client.run(die_over_a_frame, tmp_path / "grave"))
    assert on_cluster("take", "-m", "linear") is None
    assert len(workers - set(client.nthreads())) == 1
    assert_same_cubes("cubes", "here")
    client.wait_for_workers(2)  # its replacement


def test_a_scheduler_that_does_not_answer_is_one_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record("take", 1)
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        for place in (f"127.0.0.1:{deaf.getsockname()[1]}", "nonsense://127.0.0.1"):
            said = snapcube("reconstruct", "take", "-m", "linear", "--scheduler", place)
            assert "cannot reach a Dask scheduler" in said and "\n" not in said
