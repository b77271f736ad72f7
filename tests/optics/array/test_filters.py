"""Cameras of band-pass filters behind ordinary lenses."""

import numpy as np
import pytest

from snapcube.cameras import open_camera
from snapcube.models.prior import Prior
from snapcube.optics.array.filters import WIDEST_NM, five_band_camera, passbands, random_camera
from snapcube.optics.lens.wiener import WienerFilter


def test_the_bundled_five_band_camera_is_the_one_described():
    bundled, described = open_camera("array_nir").optics, five_band_camera()
    for name in described.entries:
        np.testing.assert_allclose(getattr(bundled, name), getattr(described, name), atol=1e-6)
    assert bundled.response @ bundled.wavelengths_nm == pytest.approx(
        [475, 560, 668, 717, 840], abs=1
    )


@pytest.mark.parametrize("centre", [700, 703, 705])
def test_a_filter_narrower_than_a_band_keeps_its_light_wherever_it_lies(centre):
    assert 10 * passbands(WIDEST_NM, centre, 6, order=8).sum() == pytest.approx(6, rel=0.05)


def test_random_cameras_have_every_count_and_range():
    rng = np.random.default_rng(0)
    cameras = [random_camera(rng) for _ in range(300)]
    assert {camera.channels for camera in cameras} == set(range(3, 26))
    peaks = [WIDEST_NM[camera.response.argmax(1)] for camera in cameras]
    first, last = np.array([(each.min(), each.max()) for each in peaks]).T
    for chosen in last <= 700, first >= 650, (first < 450) & (last > 900):
        assert chosen.sum() >= 10
    assert 0 < np.mean([camera.has_halo for camera in cameras]) < 0.15


def test_sharp_lenses_lose_nothing_by_their_shorter_filter():
    optics = five_band_camera().with_noise_scale(8)
    prior = Prior.load().on_grid(optics.wavelengths_nm)
    views = np.random.default_rng(0).random((5, 8, 8), np.float32).repeat(8, 1).repeat(8, 2)
    short, long = (each(views)[0] for each in (optics.wiener(prior), WienerFilter(optics, prior)))
    assert np.abs(prior.basis @ (short - long).reshape(12, -1)).max() < 0.01
