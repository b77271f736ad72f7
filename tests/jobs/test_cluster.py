"""`snapcube reconstruct --scheduler`, on a cluster of two processes on the loopback interface."""

import os
import pickle
import shutil
import signal
import socket
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import dask.config
import numpy as np
import pytest
from distributed import Client, LocalCluster

from commands.harness import (
    array_calibration,
    assert_same_cubes,
    contents,
    greys,
    level,
    mark_cubes,
    marks,
    record,
    record_frames,
    snapcube,
    warmed,
)
from snapcube import Pipeline
from snapcube.jobs import cluster as clustering
from snapcube.jobs.setups import Setup
from snapcube.models.folder import Model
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
        from snapcube.jobs.cluster import Job

        build, dask_worker.builds = Job._build, []
        Job._build = lambda job: dask_worker.builds.append(1) or build(job)

    lights = np.random.default_rng(0).uniform(0.3, 0.6, (11, 8, 8)).repeat(4, 1).repeat(4, 2)
    record_frames("take", array_calibration(), greys(array_calibration(), 0.8, *lights))
    card = "8,8,12,12"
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


def test_maps_and_tables_are_the_same_and_in_the_order_of_the_frames(on_cluster):
    record_frames("take", array_calibration(), greys(array_calibration(), 0.2, 0.3, 0.4, 0.5))
    options = "take", "-m", "linear", "--format", "none", "--index", "R650 / R500"
    options += "--region", "a=8,8,4,4", "--mark-class", "wall=12,12,8,8"
    assert snapcube("reconstruct", *options, "-o", "here") is None
    assert on_cluster(*options) is None
    here, there = ({p.parts[1:]: v for p, v in contents(f).items()} for f in ("here", "cubes"))
    assert here == there and len(here) == 4 * 3 + 3


def test_sampling_gives_the_same_cubes_and_resumes_on_a_cluster(on_cluster):
    record("take", 3, "lens", (32, 32))
    options = "take", "-m", "guided", "--steps", 2, "--samples", 2, "--seed", 3, "--format", "npz"
    assert snapcube("reconstruct", *options, "-o", "here") is None
    Path("cubes").mkdir()
    shutil.copy("here/000000001.npz", "cubes")
    assert on_cluster(*options, "--resume") is None
    assert_same_cubes("cubes", "here")


def test_each_recording_brings_its_calibration_and_gets_the_dark(on_cluster):
    first = array_calibration()
    for name, calibration in ("a", first), ("b", replace(first, scale=first.scale / 2)):
        record_frames(name, calibration, greys(calibration, 0.4, 0.4))
    assert on_cluster("a", "b", "-m", "linear", "--format", "npz") is None
    assert list(map(level, Path("cubes").iterdir())) == pytest.approx([0.4] * 4, rel=0.05)

    warm = warmed(first, 200)
    np.save("dark.npy", [frame.raw for frame in greys(warm, 0, 0)])
    record_frames("warm", first, greys(warm, 0.1))
    assert on_cluster("warm", "-m", "linear", "--dark", "dark.npy", "-o", "warm.npz") is None
    assert level("warm.npz") == pytest.approx(0.1, rel=0.05)


def test_a_worker_sends_back_the_flags_and_maps(tmp_path, monkeypatch):
    mark_cubes(monkeypatch, lambda frame: ["blocked"])
    job = clustering.Job(Setup(Pipeline("array", "linear"), None, {}), "cpu")
    job.setup(worker := SimpleNamespace(local_directory=tmp_path))
    task = Frame(np.full((64, 64), 900, "u2"), 0, 0.0), {"made_with": {"residual": False}}
    cube = pickle.loads(pickle.dumps(job.solve(*task)))
    job.teardown(worker)
    np.testing.assert_equal(cube.maps, marks((32, 32)) | {"uncertainty": cube.uncertainty})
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
        from snapcube.jobs.cluster import Job

        def solve(job, frame, info, solve=Job.solve):
            if frame.index == 6 and not grave.exists():
                grave.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return solve(job, frame, info)

        Job.solve = solve

    record_frames(
        "take", array_calibration(), greys(array_calibration(), *np.linspace(0.1, 0.8, 10))
    )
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


def test_a_job_that_loses_its_scheduler_says_how_far_it_came(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record("take", 6)
    where = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    settings = {"temporary_directory": str(tmp_path), "distributed.comm.timeouts.connect": "0.2s"}
    with (
        dask.config.set(settings),
        LocalCluster(
            n_workers=1, processes=False, scheduler_kwargs={"dashboard": False}, **where
        ) as cluster,
    ):
        before_each_read(monkeypatch, lambda n: n == 4 and cluster.sync(cluster.scheduler.close))
        place = cluster.scheduler.address
        said = snapcube(
            "reconstruct", "take", "-m", "linear", "--format", "npz", "--scheduler", place
        )
    assert "lost the cluster's scheduler" in said and "--resume" in said
    assert f"; {len(list(Path('cubes').iterdir()))} of 6 frames are done" in said
