import numpy as np
import pytest

from snapcube.cameras import open_camera
from snapcube.models.folder import Model
from snapcube.models.prior import Prior

torch = pytest.importorskip("torch")

from snapcube_export.networks.demosaicker import Demosaicker  # noqa: E402
from snapcube_export.training.architectures import load_network  # noqa: E402
from snapcube_export.training.data.scenes import SceneSampler  # noqa: E402
from snapcube_export.training.tasks.demosaicker import DemosaickerTask  # noqa: E402


def test_whatever_its_weights_it_prints_no_pattern_and_follows_the_exposure():
    torch.manual_seed(0)
    network = Demosaicker.build(16, Prior.load(), {}).eval()
    even = (
        torch.rand(1, 1, 1, 1).expand(1, 1, 32, 48),
        torch.rand(1, 7, 1, 1).expand(1, 7, 16, 24),
    )
    given = [torch.rand(part.shape) for part in even]
    with torch.no_grad():
        full_res, half_res, _ = network(*even)
        torch.testing.assert_close(full_res, even[0])
        torch.testing.assert_close(half_res[..., ::2, ::2], half_res[..., 1::2, 1::2])
        for once, thrice in zip(network(*given), network(*(3 * x for x in given)), strict=True):
            torch.testing.assert_close(3 * once, thrice, atol=1e-4, rtol=1e-3)


def test_the_bundled_weights_do_better_on_the_task_than_new_ones():
    optics, losses = open_camera("nir_5x5").optics, []
    trained = load_network(Model.bundled("nir_5x5"))
    scenes = SceneSampler([], optics.wavelengths_nm, DemosaickerTask.mix)
    for network in (trained, Demosaicker(25, trained.prior, trained.options)):
        torch.manual_seed(0)
        loss = DemosaickerTask(network, optics, scenes, [1], False, 2).loss()
        loss.backward()
        assert all(weights.grad.isfinite().all() for weights in network.parameters())
        losses.append(loss.item())
    assert losses[0] < 0.95 * losses[1]


def test_varied_cameras_differ_in_pattern_and_keep_their_scale():
    optics, rng = open_camera("vis_4x4").optics, np.random.default_rng(0)
    varied = [optics.varied(rng) for _ in range(30)]
    assert len({each.pattern for each in varied}) > 3
    np.testing.assert_allclose([each.peak_white for each in varied], 1, rtol=1e-4)
