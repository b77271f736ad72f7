"""What a network is shown: photographs, their metamers, crops, and batches of solved frames."""

from functools import partial

import numpy as np
import pytest
from PIL import Image

from snapcube import SnapcubeError
from snapcube.cameras import open_camera
from snapcube.colour import srgb_matrix
from snapcube.models.folder import Model
from snapcube.solvers.admm import Admm
from snapcube.solvers.network.unrolled import unrolled_round
from snapcube.synthetic.spectra import random_reflectances
from truth import capture

torch = pytest.importorskip("torch")

from snapcube_export.training.architectures import build, load_network  # noqa: E402
from snapcube_export.training.data.metamers import Metamers  # noqa: E402
from snapcube_export.training.data.photos import read_photo_folder  # noqa: E402
from snapcube_export.training.data.replay import Replay  # noqa: E402
from snapcube_export.training.data.scenes import Mix, SceneSampler  # noqa: E402
from snapcube_export.training.tensors import engine_in_vmap, start_batch  # noqa: E402

NM = np.arange(400, 701, 10, dtype=np.float32)
SURFACES = random_reflectances(2000, NM, np.random.default_rng(0))


def test_metamers_keep_the_colour_and_differ_at_each_use():
    rng, lift = np.random.default_rng(0), Metamers([], SURFACES, NM)
    rgb = rng.uniform(0.15, 0.6, (3, 16, 16)).astype(np.float32)
    first, second = (lift(torch.tensor(rgb), rng).numpy() for _ in range(2))
    for cube in (first, second):
        seen = np.tensordot(srgb_matrix(NM, "reflectance"), cube, 1)
        np.testing.assert_allclose(seen, rgb, atol=0.01)
        assert cube.min() >= 0 and np.abs(np.diff(cube, 2, axis=0)).mean() < 0.02
    assert np.abs(first - second).mean() > 0.01


def test_metamers_take_after_the_measured_spectra():
    ripple = 1 + 0.3 * np.cos(NM / 10)
    colours = np.random.default_rng(0).uniform(-0.5, 0.5, (40, 40))
    cube = (ripple[:, None, None] * (1 + np.linspace(-1, 1, 31)[:, None, None] * colours)) / 3
    lift, rng = Metamers([cube.astype(np.float32)], SURFACES, NM), np.random.default_rng(0)
    spectrum = lift(torch.full((3, 8, 8), 0.3), rng).mean((1, 2))
    assert np.corrcoef(spectrum, ripple)[0, 1] > 0.8


def test_scenes_show_the_photographs():
    stripes = np.broadcast_to(np.uint8([40, 220]).repeat(8)[np.arange(64) % 16], (3, 64, 64))
    scenes, rng = SceneSampler([], NM, Mix((1, 1)), [stripes.copy()]), np.random.default_rng(0)
    drawn = [scenes(32, rng).sum(0).numpy() for _ in range(20)]
    # A plain stripe is even along one axis, but for the drift of its metamers.
    evenness = [sorted(np.abs(np.diff(one, axis=a)).mean() for a in (0, 1)) for one in drawn]
    assert 6 <= sum(along < across / 10 for along, across in evenness) < 20


def test_photographs_read_alike_however_they_were_saved(tmp_path):
    grey = np.tile(np.arange(0, 256, 2, np.uint8), (70, 1))
    (tmp_path / "more").mkdir()
    Image.fromarray(grey).save(tmp_path / "grey.PNG")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(grey).convert("RGBA").save(tmp_path / "more" / "alpha.tif")
    Image.fromarray(grey).convert("CMYK").save(tmp_path / "print.jpg", quality=100)
    (tmp_path / "._grey.png").write_bytes(b"macOS leaves these")
    (tmp_path / "notes.txt").write_text("holiday")
    photos = read_photo_folder(tmp_path)
    assert list(photos) == ["deep.png", "grey.PNG", "more/alpha.tif", "print.jpg"]
    for photo in photos.values():
        np.testing.assert_allclose(photo.astype(int), np.stack([grey] * 3), atol=2)


def test_a_folder_that_cannot_serve_is_named(tmp_path):
    with pytest.raises(SnapcubeError, match="holds 0 photographs"):
        read_photo_folder(tmp_path)
    Image.new("RGB", (300, 20)).save(path := tmp_path / "a.jpg")
    with pytest.raises(SnapcubeError, match=r"a\.jpg is too small"):
        read_photo_folder(tmp_path)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(SnapcubeError, match=r"cannot read .*a\.jpg"):
        read_photo_folder(tmp_path)


def test_the_parts_of_a_crop_show_one_place():
    pool = torch.nn.functional.avg_pool2d
    groups = ([fine, pool(fine, 4)] for fine in torch.rand(99, 3, 2, 24, 24))
    replay = Replay(groups, np.random.default_rng(0), reuse=2, capacity=7)
    for _ in range(9):
        fine, coarse = replay.batch(5, 16)
        assert fine.shape == (5, 2, 16, 16)
        torch.testing.assert_close(pool(fine, 4), coarse)


def test_a_batch_is_solved_as_its_frames_are_alone():
    network = load_network(Model.bundled("cassi")).eval()
    spec, optics = network.section.model_copy(update={"stages": 2}), open_camera("cassi").optics
    views = torch.tensor(np.stack([capture("cassi", (16, 24), seed)[0] for seed in (0, 1)]))
    admm = Admm(optics, network.prior.basis, (16, 24), views, spec.multiple)
    state = torch.vmap(partial(admm.iterate, count=2))(start_batch(admm, views))
    stages = partial(unrolled_round, engine_in_vmap(network), spec, 0, admm)
    _, (found, _) = torch.vmap(stages)(state)
    alone = (unrolled_round(network, spec, 2, admm, admm.start(one, None)) for one in views)
    expected = torch.stack([estimate for _, (estimate, _) in alone])
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    gradients = [
        torch.autograd.grad(x.square().sum(), network.step_sizes) for x in (found, expected)
    ]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-2)


def test_a_grown_network_starts_as_the_same_function():
    small = load_network(Model.bundled("array")).eval()
    shape = {"widths": [48, 48, 80], "down": [2, 2, 4]}
    grown = build(small.name, 4, small.prior, small.options.model_dump() | shape).eval()
    grown.inherit(small)
    given = torch.rand(1, 3, 16, 16), torch.randn(1, 9, 8, 8) / 20
    torch.testing.assert_close(grown(*given), small(*given))
    with pytest.raises(SnapcubeError, match="do not fit"):
        small.inherit(grown)
