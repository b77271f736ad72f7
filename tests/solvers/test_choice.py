"""A method that is named runs or is refused, and the default is no cause for a warning."""

import logging
from dataclasses import replace

import numpy as np
import pytest

from snapcube import Pipeline, SnapcubeError
from snapcube.cameras import open_camera
from snapcube.solvers import choice
from truth import decibels, direct_views, random_optics

LENS = open_camera("lens").optics


@pytest.mark.parametrize("method", ["network", "guided"])
def test_a_named_method_is_refused_outside_its_models_wavelengths(method):
    shifted = replace(LENS, wavelengths_nm=LENS.wavelengths_nm + 30)
    with pytest.raises(SnapcubeError, match=r"knows 400 to 700 nm.*use the tv method"):
        Pipeline(shifted, method)


def test_the_default_needs_no_model(caplog):
    infrared = replace(random_optics(4, 8, 3, sigma=1e-3), wavelengths_nm=np.linspace(750, 1050, 8))
    with caplog.at_level(logging.INFO):
        chosen = Pipeline(infrared)
    assert chosen.method == "linear"
    assert "it knows 400 to 1000 nm" in caplog.text
    assert {record.levelname for record in caplog.records} == {"INFO"}
    scene = np.ones((8, 20, 20)) * np.linspace(0.2, 0.6, 8)[:, None, None]
    views, truth = direct_views(infrared, scene)
    assert decibels(chosen.reconstruct(views).data, truth) > 24


@pytest.mark.parametrize(("lead", "default"), [(1, "network"), (0, "tv"), (-1, "tv")])
def test_a_named_network_runs_unless_it_clearly_loses_the_trial(monkeypatch, lead, default):
    def scored(solver, *_):
        return 25 if isinstance(solver.solver, choice.TvSolver) else 25 + lead

    monkeypatch.setattr(choice, "_trial_psnr", scored)
    other = replace(LENS, noise_sigma=2 * LENS.noise_sigma)
    assert Pipeline(other).method == default
    if lead >= 0:
        assert Pipeline(other, "network").method == "network"
    else:
        with pytest.raises(SnapcubeError, match=r"scores 24\.0 dB, and tv 25\.0 dB"):
            Pipeline(other, "network")
