import colour
import numpy as np
import pytest

from snapcube.colour import srgb_codes, srgb_matrix
from snapcube.cube import Cube

CHECKER = list(colour.SDS_COLOURCHECKERS["BabelColor Average"].values())
FINE = colour.SpectralShape(380, 730, 1)
OBSERVER = colour.MSDS_CMFS["CIE 1931 2 Degree Standard Observer"].copy().trim(FINE)
GRIDS = [np.arange(400, 701, 10), np.arange(380, 731, 5), np.geomspace(395, 725, 47)]


def sampled(spectrum, grid):
    return np.interp(grid, spectrum.wavelengths, spectrum.values)


def checker_xyz(light):
    power = sampled(colour.SDS_ILLUMINANTS[light], FINE.wavelengths)
    spectra = np.array([sampled(patch, FINE.wavelengths) for patch in CHECKER])
    return (spectra * power) @ OBSERVER.values / (power @ OBSERVER.values[:, 1])


@pytest.mark.parametrize("grid", GRIDS)
def test_a_colour_checker_of_reflectance_has_its_colours(grid):
    data = np.array([sampled(patch, grid) for patch in CHECKER]).T[:, None]
    truth = 255 * colour.XYZ_to_sRGB(checker_xyz("D65")).clip(0, 1)
    assert np.abs(Cube.from_bands(data, grid, "reflectance").rgb()[0] - truth).max() < 1.5


@pytest.mark.parametrize("light", ["D65", "A"])
@pytest.mark.parametrize("grid", GRIDS)
def test_radiance_keeps_the_colour_of_its_light(grid, light):
    power = sampled(colour.SDS_ILLUMINANTS[light], grid)
    data = np.array([sampled(patch, grid) * power for patch in CHECKER])
    luminance = srgb_matrix(grid) @ power @ (0.2126, 0.7152, 0.0722)
    truth = colour.XYZ_to_sRGB(checker_xyz(light), apply_cctf_encoding=False)
    np.testing.assert_allclose(data @ srgb_matrix(grid).T / luminance, truth, atol=0.006)


@pytest.mark.parametrize(
    "grid", [*GRIDS, np.linspace(453.5, 648, 28), np.arange(400, 2500, 7), [900, 1300], [550]]
)
def test_white_is_white_on_any_grid(grid):
    np.testing.assert_allclose(srgb_matrix(grid, "reflectance").sum(1), 1, atol=2e-3)


def test_infrared_is_shown_in_false_colour():
    matrix = srgb_matrix(np.linspace(900, 1700, 30))
    assert matrix[:, :10].sum(1).argmax() == 2
    assert matrix[:, -10:].sum(1).argmax() == 0


def test_codes_follow_the_srgb_curve():
    linear = np.linspace(-0.1, 1.1, 50_000, dtype=np.float32)
    truth = 255 * colour.cctf_encoding(linear.clip(0, 1), "sRGB")
    assert np.abs(srgb_codes(linear) - truth).max() < 0.61
