"""Training the refiner for any set of filters."""

import numpy as np
import pytest

from snapcube.models.folder import Model
from snapcube.optics.array.filters import WIDEST_NM, filtered_lenses, five_band_camera, passbands

torch = pytest.importorskip("torch")

from snapcube_export.training import run  # noqa: E402
from snapcube_export.training.architectures import load_network  # noqa: E402
from snapcube_export.training.data.scenes import SceneSampler  # noqa: E402
from snapcube_export.training.tasks import any_filters  # noqa: E402


def test_its_examples_are_what_a_pipeline_gives_the_network(monkeypatch):
    optics, network = five_band_camera(), load_network(Model.bundled("filters"))
    scenes = SceneSampler([], optics.wavelengths_nm, any_filters.AnyFiltersTask.mix)
    task, seen = any_filters.AnyFiltersTask(network, optics, scenes, [0]), []
    monkeypatch.setattr(any_filters, "add_noise", lambda views, *_: seen.append(views) or views)
    camera, scene = next(task._plans(np.random.default_rng(0))), next(task._wide_scenes())[0]
    assert scene.shape[1] == len(WIDEST_NM)
    full_res, half_res, _, truth, axes, *_ = task._photographed(scene, camera)
    views, inner = seen[0][0].numpy(), np.s_[:, 26:-26, 26:-26]
    wiener = camera.optics.wiener(network.prior, network.options.noise_scale, full_res.shape[1])
    for ours, theirs in zip((full_res, half_res), wiener(views), strict=True):
        np.testing.assert_allclose(ours[0].numpy()[inner], theirs[inner], atol=1e-3)
    bands = (axes[0] @ truth[0].mean((1, 2))).numpy()
    np.testing.assert_allclose(camera.optics.response @ bands, views.mean((1, 2)), atol=0.005)


def test_a_camera_with_no_visible_light_fine_tunes_the_bundled_model():
    nm = np.arange(700.0, 901, 20)  # fewer bands than the model has coefficients
    optics = filtered_lenses(nm, passbands(nm, (720, 770, 820, 880), 40), np.ones((4, 1, 1)), 0.004)
    start = run.bundled_start(optics, None, {})
    assert start.name == "filters"
    network = load_network(Model.open(start))
    scenes = SceneSampler([], nm, any_filters.AnyFiltersTask.mix)
    task = any_filters.AnyFiltersTask(network, optics, scenes, [0], True)
    ramp = torch.linspace(0.3, 0.5, len(nm))[:, None, None]
    torch.testing.assert_close(
        task.basis @ task.coefficients(ramp)[:, 0], ramp[:, 0], atol=2e-3, rtol=0
    )
    (loss := task.loss()).backward()
    assert 0 < loss < 1
    assert all(0 < weights.grad.abs().sum() < np.inf for weights in network.parameters())
