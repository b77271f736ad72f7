"""Users' own cubes and pairs: what is held out, what training is shown, and what it reports."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snapcube import Pipeline, SnapcubeError
from snapcube.cameras import open_camera
from snapcube.core.frame import Frame
from snapcube.models.folder import Model
from snapcube.models.manifest import Spread
from snapcube_calib.pairs import Pair
from truth import NM, capture, direct_views, random_coded, random_optics

torch = pytest.importorskip("torch")

from snapcube_export.onnx.folder import amend_manifest  # noqa: E402
from snapcube_export.training import run, verdict  # noqa: E402
from snapcube_export.training.checkpoint import Checkpoint  # noqa: E402
from snapcube_export.training.data.examples import Examples  # noqa: E402
from snapcube_export.training.data.measured import MeasuredCrop  # noqa: E402
from snapcube_export.training.loop import Budget  # noqa: E402
from snapcube_export.training.scoring import score  # noqa: E402


def pair_through(optics, shape, seed=0):
    size = np.add(shape, 2 * optics.reach)
    scene = np.random.default_rng(seed).random((len(optics.wavelengths_nm), *size), np.float32)
    views, truth = direct_views(optics, scene)
    scored = np.zeros(shape, bool)
    scored[5:-5, 20:] = True
    return Pair(views, truth, scored, Frame(views, 0), False)


@given(st.integers(2, 40), st.none() | st.integers(0, 45))
@settings(max_examples=60, derandomize=True, deadline=None)
def test_no_scene_is_both_trained_on_and_held_out(total, count):
    examples = Examples(dict.fromkeys(map(str, range(total))))
    if count is not None and count >= total:
        with pytest.raises(SnapcubeError, match="leaves nothing"):
            examples.split(count, 0)
        return
    kept, out = examples.split(count, 0)
    assert sorted(kept.names + out.names) == sorted(examples.names)
    assert len(out.names) == (max(1, total // 5) if count is None else count)


def test_a_lone_cube_or_pair_holds_out_its_lowest_third():
    cube = np.arange(150.0)[None, :, None] * np.ones((2, 1, 60))
    kept, out = (next(iter(part.cubes.values())) for part in Examples({"a": cube}).split(None, 4))
    assert (kept.max(), out.min(), out.max()) == (99, 100, 149)
    pair = pair_through(random_optics(2, 4, 3), (40, 40))
    parts = Examples(pairs={"a": pair}).split(None, 1)
    kept, out = (next(iter(part.pairs.values())) for part in parts)
    assert np.array_equal(kept.scored ^ out.scored, pair.scored)
    assert out.scored.any() and not kept.truth[:, out.scored].any()


def test_a_crop_of_a_masked_frame_is_what_that_part_alone_would_give():
    optics = random_coded((60, 90), 6, 2)
    pair = pair_through(optics, (60, 90))
    for seed in range(4):
        crop = MeasuredCrop(pair, optics, 32, torch.empty(0), np.random.default_rng(seed), True)
        views, truth = (part[0].numpy() for part in crop.repeated(2))
        np.testing.assert_allclose(views, direct_views(crop.optics, truth)[0], atol=1e-5)


@pytest.mark.parametrize("architecture", ["refiner", "recurrent"])
def test_training_learns_from_real_pairs_where_they_have_a_truth(
    tmp_path, monkeypatch, architecture
):
    optics, shown = random_optics(4, 14, 5), []
    pair = pair_through(optics, (70, 50))
    pair = replace(pair, scored=pair.scored & (np.arange(70) < 30)[:, None])
    monkeypatch.setattr(Examples, "read", lambda *_: Examples(pairs={"a": pair, "b": pair}))
    monkeypatch.setattr("snapcube_export.training.tasks.base._REAL_SHARE", 1)
    repeated = MeasuredCrop.repeated
    monkeypatch.setattr(
        MeasuredCrop, "repeated", lambda *a: shown.append(repeated(*a)) or shown[-1]
    )

    def report(done, step, loss):
        assert np.isfinite(loss)
        raise KeyboardInterrupt  # before the export, which takes long

    tiny = {"widths": [32], "down": [1], "up": [1]}
    plan = run.Plan(optics, tmp_path / "m", Budget(steps=2), tmp_path, architecture, tiny, batch=1)
    with pytest.raises(KeyboardInterrupt):
        run.train(plan, report)
    views, truth = (part[0].numpy() for part in shown[0])
    np.testing.assert_array_equal(views[:, :70, :50], pair.views)
    assert np.isfinite(truth[0]).sum() == pair.scored.sum()
    trained = Checkpoint.load(plan.checkpoint)
    assert trained.record.trained_on["held_out"] == ["b"]
    assert all(weights.isfinite().all() for weights in trained.network.parameters())


@pytest.fixture
def cubes(tmp_path):
    (folder := tmp_path / "cubes").mkdir()
    for seed, name in enumerate("ab"):
        np.savez(folder / f"{name}.npz", cube=capture("rgb", (64, 64), seed)[1], nm=NM)
    return folder


def copy_of(name, folder):
    return Model.open(shutil.copytree(Model.bundled(name).folder, folder))


def test_scores_on_held_out_cubes_put_the_uncertainty_right(tmp_path, cubes):
    model = copy_of("rgb", tmp_path / "m")
    amend_manifest(model, spreads={"rgb": Spread(scale=40, width=9)})
    plan = run.Plan("rgb", model.folder, Budget(steps=1), cubes, start=model.folder)
    judge = verdict.Judge(plan, None)
    assert judge.before().endswith("(network, 1 held-out scenes)")
    assert "WORSE" not in judge.after(open_camera("rgb"))
    found = score(Pipeline("rgb", model=model.folder), plan.examples[1])
    assert found.error_ratio == pytest.approx(1, abs=0.01)
    assert np.mean(found.misses < 1) == pytest.approx(0.9, abs=0.005)
    assert Model.open(model.folder).manifest.trained_on["scores"]["on"] == ["b"]


def test_a_worse_spectral_angle_is_said(tmp_path, cubes, monkeypatch):
    model = copy_of("rgb", tmp_path / "m")
    judge = verdict.Judge(run.Plan("rgb", model.folder, Budget(steps=1), cubes), None)
    judge.before()
    monkeypatch.setattr(verdict, "score", lambda *given: replace(score(*given), sam=0.9))
    assert "the spectral angle got WORSE, from 0." in judge.after(open_camera("rgb"))
