"""The prior past 700 nm, and past all that it knows."""

import numpy as np
import pytest

from snapcube import Pipeline
from snapcube.models.prior import Prior
from snapcube.optics import lens_optics
from snapcube.synthetic.spectra import random_lights, random_reflectances


def through_filters(nm, centres, spectrum, method="linear"):
    """The pipeline, and its estimate of an even surface."""
    response = np.exp(-(((nm - np.array(centres)[:, None]) / 15) ** 2))
    response /= response.sum(1, keepdims=True)
    pipeline = Pipeline(lens_optics(nm, response, np.ones((*response.shape, 1, 1)), 0.002), method)
    views = np.ones((len(centres), 8, 8), np.float32) * (response @ spectrum)[:, None, None]
    return pipeline, pipeline.reconstruct(views).spectrum(np.s_[:, :])


@pytest.mark.parametrize("method", ["linear", "tv"])
def test_a_leaf_has_its_red_edge_between_two_filters(method):
    nm, centres = np.arange(420.0, 901, 10), [475, 560, 668, 840]
    leaf = 0.04 + 0.07 * np.exp(-(((nm - 552) / 35) ** 2)) + 0.42 / (1 + np.exp((722 - nm) / 11))
    _, found = through_filters(nm, centres, leaf, method)
    lines = np.interp(nm, centres, np.interp(centres, nm, leaf))
    assert np.abs(found - leaf).mean() < 0.6 * np.abs(lines - leaf).mean()
    assert 690 <= nm[np.diff(found).argmax()] <= 740


def test_a_visible_camera_keeps_the_visible_prior():
    prior = Prior.load()
    np.testing.assert_array_equal(prior.on_grid(np.arange(450.0, 701, 20)).basis, prior.basis[5::2])


@pytest.mark.parametrize(("first", "last"), [(380, 700), (350, 1050), (1100, 1700)])
def test_bands_past_the_prior_follow_their_filters_and_are_known_to_be_guesses(first, last):
    nm = np.arange(first, last + 1.0, 10)
    centres, spectrum = np.linspace(first, last, 8).round(-1), 0.5 + 0.2 * np.sin(nm / 70)
    pipeline, found = through_filters(nm, centres, spectrum)
    assert np.abs(found - spectrum)[np.isin(nm, centres)].max() < 0.03
    unknown = pipeline.choice.unknown_bands(pipeline.camera.optics)
    np.testing.assert_array_equal(unknown, (nm < 390) | (nm > 1010))
    cube = pipeline.reconstruct(np.ones((8, 8, 8), np.float32))
    assert "unknown_bands" in cube.flags and cube.info["unknown_bands_nm"] == nm[unknown].tolist()


def test_more_bands_do_not_move_what_the_prior_knows():
    def covariance(nm):
        prior = Prior.load().on_grid(nm)
        shared = prior.basis[(nm >= 400) & (nm <= 700)]
        return shared @ prior.ring_covariances[0] @ shared.T

    known = covariance(np.arange(400.0, 701, 10))
    assert np.abs(covariance(np.arange(340.0, 701, 10)) - known).max() < 0.02 * known.max()


@pytest.mark.parametrize(("first", "last"), [(400, 700), (400, 1000), (660, 970)])
def test_many_filters_get_a_basis_that_holds_all_they_measure(first, last):
    nm = np.arange(first, last + 1.0, 10)
    centres, spectrum = (
        np.linspace(first, last, 22),
        0.5 + 0.2 * np.sin((nm - first) / np.ptp(nm) * 46),
    )
    response = np.exp(-(((nm - centres[:, None]) / 10) ** 2))
    basis = Prior.load().on_grid(nm, len(centres)).basis
    readings = response @ spectrum
    held = response @ basis @ np.linalg.lstsq(response @ basis, readings, rcond=1e-3)[0]
    assert np.abs(held - readings).max() < 0.01 * readings.max()


def test_generated_plants_in_sunlight_come_out_far_better_than_by_straight_lines():
    nm, rng = np.arange(420.0, 901, 10), np.random.default_rng(5)
    centres = np.array([475, 560, 668, 717, 840])
    spectra = random_reflectances(400, nm, rng, 1) * random_lights(400, nm, rng, 1)
    pipeline, _ = through_filters(nm, centres, spectra[0])
    views = spectra @ pipeline.camera.optics.response.T
    found = pipeline.reconstruct(np.kron(views.T.reshape(5, 20, 20), np.ones((4, 4)))).data
    lines = [np.interp(nm, centres, each) for each in views]
    ours, theirs = (
        np.square(each - spectra).mean()
        for each in (found[:, 1::4, 1::4].reshape(-1, 400).T, lines)
    )
    assert ours < 0.4 * theirs
