import shutil
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter

from calib.optical_bench import NM, Bench, small_array, write_table
from snapcube import SnapcubeError
from snapcube.cameras import open_camera
from snapcube_calib.build import calibrate_folder
from snapcube_calib.steps.optics.bands import default_bands
from snapcube_calib.steps.optics.interpolation import psfs_in_bands, response_in_bands


def calibrate(folder):
    calibration, findings = calibrate_folder(folder, method="linear")
    return calibration.optics, findings


def kernel_error(optics, bench):
    true = bench.optics.psf * bench.true_response()[..., None, None]
    return np.linalg.norm(optics.psf * optics.response[..., None, None] - true) / np.linalg.norm(
        true
    )


def spot(x, y, size=33):
    rows, columns = np.indices((size, size)) - size // 2
    image = np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 2.5).astype(np.float32)
    return image / image.sum()


def test_psfs_and_response(calibrated, bench):
    assert kernel_error(calibrated.optics, bench) < 0.04
    assert calibrated.optics.psf.sum((2, 3)) == pytest.approx(1, abs=1e-5)


def test_hot_pixels_cosmic_rays_and_room_light_are_rejected(folder, bench):
    for band, nm in enumerate(NM):
        light = bench.spot(band)
        y, x = np.unravel_index(bench.spot(0).argmax(), light.shape)
        light[y + 6, x - 4] += 40  # warm: it shows only at long exposures
        for ms in (1, 16):
            counts = (light + 3) * ms
            counts[y - 5, x + band % 11 - 5] += 2000 * (band % 2 == ms % 2)
            bench.save(folder / "psf" / f"{nm:g}nm_{ms}ms.tif", counts)
    optics, _ = calibrate(folder)
    assert kernel_error(optics, bench) < 0.04
    assert optics.response == pytest.approx(bench.true_response(), abs=0.0015)


def test_background_frames_remove_a_stray_glow(folder, bench):
    glow = 0.02 * np.roll(gaussian_filter(bench.spot(15), 2), 5, 0)
    for ms in (1, 16):
        bench.save(folder / "psf" / f"Dark_{ms}ms.tif", glow * ms)
        for band, nm in enumerate(NM):
            bench.save(folder / "psf" / f"{nm:g}nm_{ms}ms.tif", (bench.spot(band) + glow) * ms)
    assert calibrate(folder)[0].response == pytest.approx(bench.true_response(), abs=0.0015)


def test_a_wide_crop_of_a_dim_sweep_has_no_noise_floor(folder, bench):
    shutil.rmtree(folder / "psf")
    for band, nm in enumerate(NM):
        bench.save(folder / "psf" / f"{nm:g}nm.tif", bench.spot(band) * 0.8)
    path = folder / "camera.yaml"
    path.write_text(path.read_text().replace("psf_size: 17", "psf_size: 41"))
    optics, _ = calibrate(folder)
    true = bench.true_response()
    blocked = true < 0.06 * true.max()
    # Clipping the noise would add about 2,000 counts to planes that hold 1,000.
    assert optics.response[blocked].mean() == pytest.approx(true[blocked].mean(), rel=0.08)


def test_the_size_is_chosen_if_not_given_and_a_tight_one_is_refused(tmp_path):
    bench = Bench(small_array(1), (1, 1), 140)
    path = bench.record(tmp_path, frames=8) / "camera.yaml"
    text = path.read_text()
    path.write_text(text.replace("psf_size: 17", ""))
    assert 15 <= calibrate(tmp_path)[0].psf.shape[-1] <= 19
    path.write_text(text.replace("psf_size: 17", "psf_size: 7"))
    with pytest.raises(SnapcubeError, match=r"outside PSFs of 7 pixels.*raise psf_size"):
        calibrate(tmp_path)


def test_names_in_other_units_and_repeats(folder, calibrated):
    for path in list((folder / "psf").iterdir()):
        nm, ms = path.stem.removesuffix("ms").split("nm_")
        frame = tifffile.imread(path)
        path.unlink()
        name = f"Run1 {int(nm) / 1000:.2f}um {ms}000us.tif" if ms == "1" else f"0,016S-{nm}NM.tif"
        tifffile.imwrite(folder / "psf" / name, [frame] * (5 if nm == "500" else 1))
    assert calibrate(folder)[0].response == pytest.approx(calibrated.optics.response, rel=1e-3)


def test_a_few_leds_and_curves(folder, bench):
    shutil.rmtree(folder / "psf")
    bench.record_sweep(folder / "psf", [0, 5, 10, 14, 19, 23, 26, 30])
    optics, findings = calibrate(folder)
    assert np.array_equal(optics.wavelengths_nm, NM)
    assert kernel_error(optics, bench) < 0.12
    assert "gaps in the sweep, the widest from 400 to 450 nm" in " ".join(findings.advice)
    write_table(folder / "response.csv", NM, *(100 * bench.optics.response * [[1], [3], [2], [5]]))
    assert calibrate(folder)[0].response == pytest.approx(bench.true_response(), abs=0.001)


def test_a_moving_spot_keeps_its_shift_and_does_not_double(tmp_path):
    places = np.linspace(-1, 1, 31)[:, None] * (9, -4)
    psf = np.array([[spot(*place) for place in places]])
    bench = Bench(replace(small_array(1), psf=psf, response=np.full((1, 31), 1 / 31)), (1, 1), 96)
    optics, _ = calibrate(bench.record(tmp_path, [0, 8, 15, 22, 30], frames=8))
    assert np.abs(optics.psf - psf).max() < 0.08 * psf.max()


def test_two_spots_may_move_apart():
    psfs = np.array([spot(5, 2 * n) + spot(-5, -2 * n) for n in range(-2, 3)]) / 2
    result = psfs_in_bands(np.array([500, 520, 540]), psfs[::2], np.arange(500, 541, 10))
    assert np.abs(result - psfs).max() < 0.05 * psfs.max()


@pytest.mark.parametrize(("name", "ratio"), [("lens", 0.8), ("array", 1.02)])
def test_interpolation_against_fading_on_diffractive_lenses(name, ratio):
    psfs = open_camera(name).optics.psf[0]
    faded = make_interp_spline(NM[::5], psfs[::5], k=1)(NM)
    result = psfs_in_bands(NM[::5], psfs[::5], NM)
    assert np.linalg.norm(result - psfs) < ratio * np.linalg.norm(faded - psfs)


def test_a_fine_sweep_is_averaged_into_bands():
    nm = np.arange(400, 701, 2.0)
    ripple = 1 + np.cos(2 * np.pi * nm / 10)
    assert response_in_bands(nm, ripple[None], NM)[0, 1:-1] == pytest.approx(1)


@pytest.mark.parametrize(
    ("sweep", "bands"),
    [
        (np.arange(429, 700, 9), np.arange(429, 700, 9)),
        (np.arange(380, 1001, 5), NM),
        ([*NM[:9], *NM[12:], 850], NM),
        ([448, 470, 530, 590, 627, 661, 850], np.arange(450, 661, 10)),
        (np.arange(650, 951, 20), np.arange(650, 951, 10)),
    ],
)
def test_default_bands(sweep, bands):
    assert default_bands(np.array(sweep, float)) == pytest.approx(bands)


def test_a_small_infrared_leak_is_reported(tmp_path):
    nm = np.r_[NM, 750, 800, 850, 900]
    optics = small_array(2, nm)
    response = np.where(nm > 700, 0, optics.response)
    response[1, -2] = 0.01
    bench = Bench(replace(optics, response=response), (1, 2), 96)
    optics, findings = calibrate(bench.record(tmp_path, frames=8))
    assert np.array_equal(optics.wavelengths_nm, NM)
    assert findings.leaks == pytest.approx([0, 0.01 * 5 / response[1, :31].sum()], abs=0.005)
    assert "View 1 responds outside the bands, most at 850 nm" in " ".join(findings.advice)


def test_variation_over_the_field(folder, bench):
    bench.record_sweep(folder / "off_axis" / "left", [5, 25], offset=(-24, 2))
    wider = gaussian_filter(bench.kernels, (0, 0, 1, 1))
    bench.record_sweep(folder / "off_axis" / "corner", [5, 25], offset=(20, 22), kernels=wider)
    _, findings = calibrate(folder)
    corner, left = findings.field_points
    assert left.change < 0.05 and left.width_ratio == pytest.approx(1, abs=0.03)
    assert left.position == pytest.approx([47 - 24, 47 + 2], abs=0.2)
    assert corner.change > 0.25 and corner.width_ratio > 1.2
    assert "The PSF at corner differs" in " ".join(findings.advice)
