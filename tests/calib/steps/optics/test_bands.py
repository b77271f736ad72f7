"""With no bands_nm, the cube's grid follows the camera's response."""

import numpy as np
import pytest

from calib.optical_bench import NM, Bench, describe, write_table
from snapcube import SnapcubeError
from snapcube.optics import lens_optics
from snapcube_calib.build import calibrate_folder
from snapcube_calib.steps.optics.bands import default_bands, swept_span, tabled_span

WIDE = np.arange(380.0, 1101, 10)


def filters(nm, *centres, width=40):
    return 0.5 ** (np.abs(2 * (nm - np.array(centres)[:, None]) / width) ** 4)


@pytest.mark.parametrize("span_of", [swept_span, tabled_span])
@pytest.mark.parametrize(
    ("centres", "ends"),
    [
        ((450, 550, 670), (400, 700)),
        ((475, 560, 668, 717, 840), (420, 900)),
        ((750, 850, 950), (690, 1000)),
        ((410, 700, 990), (400, 1000)),
        ((550, 800, 1050), (490, 1100)),
    ],
)
def test_the_bands_end_a_little_past_the_filters(span_of, centres, ends):
    bands = default_bands(WIDE, span_of(WIDE, filters(WIDE, *centres)))
    assert bands == pytest.approx(np.arange(ends[0], ends[1] + 1, 10))


def test_a_second_peak_counts_if_it_was_measured_and_is_more_than_a_leak():
    for height, last in (0.03, 700), (0.5, 900):
        response = filters(WIDE, 450, 550, 650) + height * filters(WIDE, 850)
        assert default_bands(WIDE, swept_span(WIDE, response))[-1] == last
        assert default_bands(WIDE, tabled_span(WIDE, response))[-1] == 700


def test_one_far_wavelength_only_looks_for_a_leak():
    nm = np.r_[NM, 850]
    assert default_bands(nm, swept_span(nm, np.ones((1, 32)))) == pytest.approx(NM)


def test_a_sweep_from_450_to_900_nm_through_narrow_filters(tmp_path):
    nm = np.arange(450.0, 901, 10)
    response = filters(nm, 475, 668, 730, 850)
    response /= response.sum(1, keepdims=True)
    spot = np.exp(-(np.hypot(*(np.indices((9, 9)) - 4)) ** 2) / 2)
    psf = np.broadcast_to(spot / spot.sum(), (*response.shape, 9, 9))
    bench = Bench(lens_optics(nm, response, psf, 0.0045), (2, 2), 72)
    folder = bench.record(tmp_path, frames=4)
    optics = calibrate_folder(folder, method="linear")[0].optics
    assert optics.wavelengths_nm == pytest.approx(nm)
    assert optics.response == pytest.approx(bench.true_response(), abs=0.01)

    for ms in 1, 16:
        bench.save(folder / "psf" / f"850nm_{ms}ms.tif", 0 * bench.spot(0))
    with pytest.raises(SnapcubeError, match="no light at 850 nm"):
        calibrate_folder(folder, method="linear")

    for frame in list((folder / "psf").iterdir()):
        frame.unlink()
    (folder / "psf").rmdir()
    write_table(folder / "response.csv", WIDE, *filters(WIDE, 475, 668, 730, 850))
    describe(folder, "psf: ideal")
    bands = calibrate_folder(folder, method="linear")[0].optics.wavelengths_nm
    assert bands == pytest.approx(np.arange(410, 921, 10))
