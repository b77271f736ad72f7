import runpy
from pathlib import Path

import colour
import numpy as np
import pytest
from scipy.signal import convolve2d

from snapcube import metrics
from snapcube.core.errors import SnapcubeError

NM = np.arange(400, 701, 10)
BENCHMARK = Path(__file__).parents[2] / "shared" / "bench" / "truth.py"
RNG = np.random.default_rng(0)
TRUTH = RNG.random((31, 16, 18), np.float32)
ESTIMATE = (TRUTH + RNG.normal(0, 0.1, TRUTH.shape)).clip(0).astype(np.float32)


def test_psnr_averages_decibels_over_bands():
    errors = np.array([0.1, 0.001])[:, None, None] * np.ones((2, 4, 4))
    assert metrics.psnr(errors, np.zeros((2, 4, 4))) == pytest.approx(40)
    assert metrics.psnr(TRUTH, TRUTH) == np.inf


def test_sam_is_an_angle_whatever_the_brightness():
    one, other = np.array([[5, 0], [200, 200]], np.uint8).reshape(2, 2, 1, 1)
    assert metrics.sam(one, other) == pytest.approx(np.pi / 4)


@pytest.mark.skipif(not BENCHMARK.exists(), reason="needs the benchmark's own metrics")
def test_psnr_and_sam_equal_the_benchmarks():
    benchmark = runpy.run_path(str(BENCHMARK))
    assert metrics.psnr(ESTIMATE, TRUTH) == benchmark["psnr"](ESTIMATE, TRUTH)
    assert metrics.sam(ESTIMATE, TRUTH) == benchmark["sam"](ESTIMATE, TRUTH)


def test_ssim_follows_its_definition():
    taps = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
    window = np.outer(taps, taps) / taps.sum() ** 2
    x, y = ESTIMATE[0], TRUTH[0]
    mx, my, xx, yy, xy = (convolve2d(v, window, "valid") for v in (x, y, x * x, y * y, x * y))
    luminance = (2 * mx * my + 1e-4) / (mx**2 + my**2 + 1e-4)
    structure = (2 * (xy - mx * my) + 9e-4) / (xx - mx**2 + yy - my**2 + 9e-4)
    expected = (luminance * structure).mean()
    assert metrics.ssim(ESTIMATE[:1], TRUTH[:1]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.filterwarnings("ignore::colour.utilities.ColourRuntimeWarning")
def test_delta_e_agrees_with_colour_science():
    patches = list(colour.SDS_COLOURCHECKERS["BabelColor Average"].values())
    daylight = colour.SDS_ILLUMINANTS["D65"]
    labs = colour.XYZ_to_Lab([colour.sd_to_XYZ(p, illuminant=daylight) / 100 for p in patches])
    cube = np.array([patch[NM] for patch in patches]).T[:, None]
    expected = colour.delta_E(labs[1:], labs[:-1], method="CIE 2000").mean()
    assert metrics.delta_e(cube[..., 1:], cube[..., :-1], NM) == pytest.approx(expected, rel=0.01)


def test_score_gives_all_four():
    perfect = {"psnr": np.inf, "ssim": 1, "sam": 0, "delta_e": 0}
    assert metrics.score(TRUTH, TRUTH, NM) == pytest.approx(perfect, abs=1e-3)


@pytest.mark.parametrize(
    ("estimate", "truth", "grid", "cause"),
    [
        (TRUTH[:, :1], TRUTH, NM, "shapes"),
        (TRUTH[:, :8], TRUTH[:, :8], NM, "11 pixels"),
        (TRUTH, TRUTH, NM[1:], "wavelengths"),
    ],
)
def test_mistakes_are_named(estimate, truth, grid, cause):
    with pytest.raises(SnapcubeError, match=cause):
        metrics.score(estimate, truth, grid)


def test_only_scored_pixels_count():
    noisy = TRUTH + np.random.default_rng(1).normal(0, 0.05, TRUTH.shape)
    scored = np.zeros(TRUTH.shape[1:], bool)
    scored[2:16, 3:17] = True
    expected = metrics.score(noisy[:, 2:16, 3:17], TRUTH[:, 2:16, 3:17], NM)
    assert metrics.score(noisy * scored, TRUTH, NM, scored) == pytest.approx(expected)
    scored[8] = False  # no window fits
    assert np.isnan(metrics.ssim(noisy, TRUTH, scored))
