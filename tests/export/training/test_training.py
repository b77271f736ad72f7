"""Train, export, load back and run each network, for a few steps."""

import shutil
from dataclasses import replace
from unittest.mock import ANY

import numpy as np
import onnx
import pytest
from PIL import Image

from snapcube import Pipeline, SnapcubeError
from snapcube.cameras import open_camera
from snapcube.commands import main
from snapcube.models.folder import Model
from truth import capture, decibels, random_coded, random_optics

torch = pytest.importorskip("torch")

from safetensors.numpy import load_file  # noqa: E402

from snapcube_export.networks.exporting import export_network  # noqa: E402
from snapcube_export.training.architectures import load_network  # noqa: E402
from snapcube_export.training.cameras import add_noise, vary_optics  # noqa: E402
from snapcube_export.training.checkpoint import Checkpoint, export_checkpoint  # noqa: E402
from snapcube_export.training.loop import Budget  # noqa: E402
from snapcube_export.training.run import Plan, train  # noqa: E402

OPTICS = random_optics(4, 14, 5)  # 429 to 699 nm: nothing may assume the bundled grid
MASKED = random_coded((37, 50), 14, 1)
TINY = {"widths": [32, 32], "down": [1, 1], "up": [1, 0]}


def score(pipeline):
    pairs = [capture(pipeline.camera, (64, 64), seed) for seed in range(3)]
    return np.mean([decibels(pipeline.reconstruct(views).data, truth) for views, truth in pairs])


def stored_names(model):
    """What an earlier release looks for in a model of format 1."""
    architecture = model.manifest.architecture
    graph = onnx.load(model.folder / "network.onnx", load_external_data=False).graph
    weights = load_file(model.folder / "weights.safetensors")
    return {architecture.name, *architecture.options, *weights, *(i.name for i in graph.input)}


def test_an_interrupted_run_resumes_and_learns(tmp_path):
    plan, steps = Plan(OPTICS, tmp_path / "model", Budget(steps=150), options=TINY), []

    def report(done, step, loss):
        steps.append(step)
        if steps == list(range(1, 21)):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(plan, report)
    assert not plan.output.exists()
    untrained = export_checkpoint(Checkpoint.load(plan.checkpoint), tmp_path / "early")
    with pytest.raises(SnapcubeError, match="another camera or network"):
        train(replace(plan, camera=random_optics(4, 14, 5, seed=1)))
    model = train(plan, report)
    assert steps == list(range(1, 151))
    assert model.manifest.trained_on["steps"] == 150
    assert not plan.checkpoint.exists()
    before, after = (score(Pipeline(OPTICS, model=m.folder)) for m in (untrained, model))
    assert after > before + 0.2


@pytest.mark.parametrize(
    ("optics", "architecture", "options"),
    [
        (MASKED, "refiner", TINY),
        (MASKED, "multiresolution", {"width": 8}),
        (random_optics(3, 14, 5), "unrolled", TINY | {"stages": 2, "iterations": 2}),
        (random_optics(3, 14, 5), "recurrent", TINY | {"stages": 3, "iterations": 2}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_architecture_serves_another_kind_of_camera(tmp_path, optics, architecture, options):
    model = train(Plan(optics, tmp_path / "m", Budget(steps=3), None, architecture, options))
    views, truth = capture(optics, (37, 50))
    cube = Pipeline(optics, model=model.folder).reconstruct(views)
    assert cube.shape == truth.shape
    if architecture != "multiresolution":  # the others start from physics
        assert decibels(cube.data, truth) > decibels(0 * truth, truth) + 6


def test_a_kind_of_camera_with_no_recipe_trains_a_refiner(tmp_path, monkeypatch):
    def report(done, step, loss):
        raise KeyboardInterrupt  # before the export, which takes long

    monkeypatch.setattr(type(OPTICS), "default_model", "prism")
    plan = Plan(OPTICS, tmp_path / "m", Budget(steps=2), options=TINY, batch=1)
    with pytest.raises(KeyboardInterrupt):
        train(plan, report)
    run = Checkpoint.load(plan.checkpoint)
    assert (run.network.name, run.record.steps) == ("refiner", 1)


def test_the_papers_network_runs_through_the_same_pipeline(tmp_path):
    cubes = tmp_path / "cubes"
    cubes.mkdir()
    np.savez(cubes / "paint.npz", cube=capture(OPTICS, (80, 80))[1], nm=OPTICS.wavelengths_nm)
    plan = Plan(OPTICS, tmp_path / "m", Budget(steps=30), cubes, "multiresolution", {"width": 8})
    Image.linear_gradient("L").save(tmp_path / "sand.jpg")
    model = train(replace(plan, photos=tmp_path, batch=3))
    trained_on = model.manifest.trained_on
    assert (trained_on["scenes"], trained_on["photos"]) == (["paint"], ["sand.jpg"])
    recipe = {"seed": 0, "batch": 3, "rate": 0.001, "keep": 0, "mix": ANY}
    assert trained_on["recipe"] == recipe
    assert trained_on["cpu_hours"] < 0.1
    views = capture(OPTICS, (24, 48))[0]  # too small to be lined up first
    level = 2 * np.mean(views**4) ** 0.25
    with torch.no_grad():
        bands, rgb = load_network(model).eval()(torch.tensor(views / level)[None])
    assert rgb.shape == (1, 3, 24, 48)
    found = Pipeline(OPTICS, model=model.folder).reconstruct(views).data
    assert found.max() > 0.01
    np.testing.assert_allclose(found, bands[0].numpy() * level, atol=1e-4)


@pytest.mark.parametrize("camera", ["array", "lens", "rgb", "cassi"])
def test_the_command_goes_on_from_the_bundled_model(tmp_path, capsys, camera):
    with pytest.raises(SystemExit) as exit_:
        main(["train", "-c", camera, "-o", str(tmp_path / "mine"), "--steps", "2"])
    assert not exit_.value.code
    before, after = (float(line.split()[1]) for line in capsys.readouterr().out.splitlines()[:2])
    assert after == pytest.approx(before, abs=0.3)
    tuned, bundled = Model.open(tmp_path / "mine"), Model.bundled(camera)
    assert tuned.manifest.trained_on["before"] == bundled.manifest.trained_on
    assert tuned.manifest.checksums.keys() == bundled.manifest.checksums.keys()
    assert tuned.fingerprint != bundled.fingerprint
    assert stored_names(tuned) >= stored_names(bundled)
    assert not any(bytes(tmp_path.parent) in file.read_bytes() for file in tuned.folder.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o mine", "already exists"),
        ("-o mine --overwrite", "not a model, so it is not replaced"),
        ("-o new --architecture magic", "no architecture"),
        ("-o new --set widths", "KEY=VALUE"),
        # The names that models store are options too.
        (
            "-o new --set sharp=0 --set doubts=2 --set depth=3",
            "full_res: .*uncertainty: .*unknown key depth",
        ),
        ("-o new --start lens", "takes 1 views"),
        ("-o new --scenes nowhere", "nowhere"),
        ("-o new --photos nowhere", "holds the photographs"),
    ],
)
def test_a_mistake_is_named(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.txt").write_text("keep")
    shutil.copytree(Model.bundled("lens").folder, "lens")
    with pytest.raises(SystemExit, match=message):
        main(["train", "-c", "array", "--steps", "1", *arguments.split()])
    assert (tmp_path / "mine" / "notes.txt").read_text() == "keep"


def test_export_refuses_a_graph_that_differs_from_pytorch(tmp_path):
    network = load_network(Model.bundled("array"))
    network.unet.register_forward_hook(
        lambda _, given, levels: levels if torch.compiler.is_exporting() else [2 * levels[0]]
    )
    with pytest.raises(SnapcubeError, match="differs from PyTorch"):
        export_network(network, tmp_path / "model", {"kind": "array"})
    assert not list(tmp_path.iterdir())


def test_training_varies_the_optics_and_the_noise():
    optics, rng = open_camera("lens").optics, np.random.default_rng(0)
    varied = [vary_optics(optics, rng) for _ in range(8)]
    assert len({other.fingerprint for other in varied}) > 4
    for other in varied:
        np.testing.assert_allclose(other.psf.sum((2, 3)), 1, atol=1e-3)
    views = np.float32([0.02, 0.8])[None, :, None] * np.ones(4000, np.float32)
    dark, bright = add_noise(torch.tensor(views).expand(60, 1, 2, -1), optics, rng)[:, 0].std(2).T
    assert dark.median().item() == pytest.approx(optics.noise_sigma[0], rel=0.3)
    assert dark.max() > 3 * dark.min()
    assert (bright / dark).max() > 2  # photon noise
