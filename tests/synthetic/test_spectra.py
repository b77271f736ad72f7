"""The generator of spectra, against what is known of real surfaces and lights."""

from pathlib import Path

import numpy as np
import pytest

from snapcube.synthetic.spectra import random_light, random_lights, random_reflectances

SHARED = Path(__file__).parents[3] / "shared"
NM = np.arange(400.0, 1001, 10)


def at(spectra, nm):
    return spectra[:, np.abs(NM - nm).argmin()]


@pytest.mark.parametrize("seed", range(6))
def test_any_grid_gets_reflectances_and_lights(seed):
    rng = np.random.default_rng(seed)
    first = rng.uniform(400, 900)
    nm = np.linspace(first, rng.uniform(first + 60, 1000), rng.integers(3, 90))
    for count, share in (1, None), (200, None), (50, 0), (50, 1):
        spectra = random_reflectances(count, nm, rng, share)
        assert spectra.shape == (count, len(nm)) and 0 < spectra.min() <= spectra.max() <= 1
        light = random_light(nm, rng, share)
        assert light.shape == nm.shape and light.min() > 0 and light.max() == 1


def test_a_seed_gives_a_visible_camera_the_scenes_that_its_published_scores_are_from():
    rng, nm = np.random.default_rng(0), NM[:31]
    assert random_reflectances(200, nm, rng).mean() == pytest.approx(0.268798, abs=1e-5)
    assert np.mean([random_light(nm, rng) for _ in range(30)]) == pytest.approx(0.622687, abs=1e-5)


def test_vegetation_has_its_red_edge_and_then_a_plateau():
    spectra = random_reflectances(1000, NM, np.random.default_rng(0), outdoor_share=1)
    plants = spectra[at(spectra, 800) > 6 * at(spectra, 670)]
    assert 250 < len(plants) < 550
    steepest = NM[np.diff(plants).argmax(1)] + 5
    assert np.percentile(steepest, 2) >= 695 and np.percentile(steepest, 98) <= 745
    assert np.median(at(plants, 550) / at(plants, 670)) > 1.5
    assert np.median(at(plants, 880) / at(plants, 780)) == pytest.approx(1.02, abs=0.05)


def test_sunlight_has_the_bands_of_the_standard_spectrum():
    suns = random_lights(60, NM, np.random.default_rng(0), outdoor_share=1)
    # Of ASTM G173's global spectrum in 10 nm bands: oxygen, water, and the slope between them.
    for band, beside, ratio in (
        (760, 780, 0.72),
        (940, 870, 0.32),
        (820, 800, 0.83),
        (870, 550, 0.62),
    ):
        assert np.median(at(suns, band) / at(suns, beside)) == pytest.approx(ratio, abs=0.1)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared spectra")
def test_the_measured_outdoor_spectra_have_near_neighbours_among_the_generated():
    def unit(spectra):
        return spectra / np.linalg.norm(spectra, axis=1, keepdims=True)

    real = np.load(SHARED / "spectra" / "outdoor_400_1000.npz")["reflectances"][::20].astype(float)
    drawn = random_reflectances(3000, NM, np.random.default_rng(0))
    angles = np.arccos((unit(real) @ unit(drawn).T).max(1).clip(max=1))
    assert np.percentile(angles, 90) < 0.03
