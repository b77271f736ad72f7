import json
from itertools import permutations, product

import cv2
import h5py
import numpy as np
import pytest
import scipy.io
import tifffile

from snapcube.core.errors import SnapcubeError
from snapcube.cube import Cube
from snapcube.formats.cubes import read_cube, read_cube_folder
from snapcube.formats.recordings import create_recording
from snapcube_calib.evaluate import evaluate

NM = np.arange(400, 701, 25)
DATA = np.random.default_rng(0).random((13, 5, 7), np.float32)
PIXELS = DATA.transpose(1, 2, 0)
COUNTS = (DATA * 4000).astype(np.uint16)


def only(folder, grid=NM):
    (cube,) = read_cube_folder(folder, grid, NM).values()
    assert cube.dtype == np.float32
    return cube


def write_bands(folder, names, bands=COUNTS):
    folder.mkdir(parents=True, exist_ok=True)
    for name, band in zip(names, bands, strict=True):
        assert cv2.imwrite(str(folder / name), band)


@pytest.mark.parametrize("axes", [p for p in permutations(range(3)) if p.index(1) < p.index(2)])
def test_npy_in_any_axis_order(tmp_path, axes):
    np.save(tmp_path / "a.npy", DATA.transpose(axes))
    np.testing.assert_array_equal(only(tmp_path), DATA)


def test_matlab_5_with_a_preview_and_micrometres(tmp_path):
    arrays = {"X": PIXELS, "rgb": PIXELS[..., :3], "Wavelength": NM[:, None] / 1000}
    scipy.io.savemat(tmp_path / "a.MAT", arrays)
    cube = read_cube(tmp_path / "a.MAT")
    np.testing.assert_array_equal(cube.data, DATA)
    np.testing.assert_allclose(cube.wavelengths_nm, NM)


def test_matlab_73_is_not_transposed(tmp_path):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        for name, array in {"cube": PIXELS, "bands": NM[None]}.items():
            file[name] = array.T.astype(float)
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with (tmp_path / "a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    np.testing.assert_array_equal(read_cube(tmp_path / "a.mat").data, DATA)


def test_hdf5_in_groups_and_red_first(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["scan/Reflectance"], file["scan/dark"] = PIXELS[..., ::-1], PIXELS * 0
        file["meta/wavelengths"] = NM[::-1]
    np.testing.assert_array_equal(only(tmp_path), DATA)


def test_band_numbers_are_not_wavelengths(tmp_path):
    np.savez(tmp_path / "a.npz", cube=DATA, bands=np.arange(1, 14))
    np.testing.assert_array_equal(only(tmp_path), DATA)


@pytest.mark.parametrize(
    ("array", "options"), [(DATA, {}), (PIXELS, {}), (PIXELS, {"planarconfig": "contig"})]
)
def test_other_peoples_tiffs(tmp_path, array, options):
    tifffile.imwrite(tmp_path / "a.tif", array, photometric="minisblack", **options)
    np.testing.assert_array_equal(only(tmp_path), DATA)


@pytest.mark.parametrize("pattern", ["toy2_ms_{:02}.png", "band {}.TIF", "IMG_04{:02}.png"])
def test_numbered_band_images_beside_a_preview(tmp_path, pattern):
    folder = tmp_path / "toy" / "bands"
    write_bands(folder, [pattern.format(band + 1) for band in range(13)])
    cv2.imwrite(str(folder / "toy2_RGB.png"), np.zeros((5, 7, 3), np.uint8))
    (folder / "Thumbs.db").touch()
    cubes = read_cube_folder(tmp_path, NM, NM)
    assert list(cubes) == ["toy/bands"]
    np.testing.assert_allclose(cubes["toy/bands"], COUNTS / COUNTS.max(), rtol=1e-6)
    assert list(read_cube_folder(folder, NM, NM)) == ["bands"]


@pytest.mark.parametrize(
    ("dtype", "name"), [(np.uint8, "{}.png"), (np.uint16, "{}.png"), (np.uint16, "{}.tif")]
)
def test_grey_bands_saved_as_colour_keep_their_depth(tmp_path, dtype, name):
    counts = (DATA * 200).astype(dtype)
    write_bands(tmp_path, map(name.format, NM), np.repeat(counts[..., None], 3, -1))
    np.testing.assert_array_equal(read_cube(tmp_path).data, counts)


def test_band_images_named_by_wavelength(tmp_path):
    write_bands(tmp_path, [f"{13 - index}_{nm}nm.png" for index, nm in enumerate(NM)])
    cube = read_cube(tmp_path)
    np.testing.assert_array_equal(cube.wavelengths_nm, NM)
    np.testing.assert_array_equal(cube.data, COUNTS)


def test_a_missing_or_odd_band_is_named(tmp_path):
    write_bands(tmp_path, [f"{band}.png" for band in range(12)], COUNTS[:12])
    with pytest.raises(SnapcubeError, match="12 bands for 13"):
        only(tmp_path)
    write_bands(tmp_path, ["12.png"], COUNTS[:1, :4])
    with pytest.raises(SnapcubeError, match=r"12\.png differs"):
        only(tmp_path)


def test_a_folder_of_our_own_output(tmp_path):
    cube = Cube.from_bands(DATA, NM, uncertainty=DATA[0])
    for name in ("1.hdr", "1.png", "2.npy", "2.png", "2.tif", "more/3.npz", ".hidden/4.npz"):
        cube.save(tmp_path / name)
    assert list(read_cube_folder(tmp_path, NM)) == ["1", "2.npy", "2.tif", "more/3"]


@pytest.mark.parametrize("grid", [np.arange(380, 800, 60), np.geomspace(370, 1000, 400)])
def test_spectra_land_on_the_grid(tmp_path, grid):
    Cube.from_bands(grid[:, None, None] / 1000, grid).save(tmp_path / "a.npz")
    np.testing.assert_allclose(only(tmp_path).ravel(), NM / 1000, atol=1e-5)


def test_a_narrow_line_between_bands_keeps_its_energy(tmp_path):
    fine = np.arange(380, 720)
    line = np.exp(-(((fine - 532) / 2) ** 2))
    Cube.from_bands(line[:, None, None], fine).save(tmp_path / "a.npz")
    assert only(tmp_path).sum() * 25 == pytest.approx(line.sum(), rel=0.05)


@pytest.mark.parametrize(
    ("data", "peak"), [(COUNTS, 1), (DATA * 900, 1), (DATA / 2, DATA.max() / 2), (COUNTS * 0, 0)]
)
def test_only_counts_are_scaled(tmp_path, data, peak):
    np.save(tmp_path / "a.npy", data)
    assert only(tmp_path).max() == peak


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"a": DATA, "wavelengths": NM + 20}, "covers 420-720"),
        ({"a": DATA[1:]}, "no axis of 13"),
        ({"a": np.ones((13, 5, 13))}, "more than one axis"),
        ({"a": DATA, "b": DATA}, "several cubes"),
        ({"a": DATA[0]}, "no three-dimensional"),
        ({"a": DATA * np.nan}, "NaN"),
    ],
)
def test_an_unusable_cube_is_named(tmp_path, arrays, cause):
    np.savez(tmp_path / "scene.npz", **arrays)
    with pytest.raises(SnapcubeError, match=rf"scene\.npz.*{cause}"):
        only(tmp_path)


def test_nothing_to_read_is_named(tmp_path):
    with pytest.raises(SnapcubeError, match="no cubes"):
        only(tmp_path)
    with pytest.raises(SnapcubeError, match="not a folder"):
        only(tmp_path / "absent")
    with pytest.raises(SnapcubeError, match="does not exist"):
        read_cube(tmp_path / "absent.hdr")


def test_wavelengths_are_never_guessed(tmp_path):
    np.save(tmp_path / "a.npy", DATA)
    with pytest.raises(SnapcubeError, match="wavelengths_nm"):
        read_cube(tmp_path / "a.npy")
    with pytest.raises(SnapcubeError, match="--wavelengths"):
        read_cube_folder(tmp_path, NM)
    assert read_cube(tmp_path / "a.npy", NM).shape == DATA.shape
    shifted = read_cube_folder(tmp_path, NM[1:], NM + 25)
    np.testing.assert_allclose(shifted["a"], DATA[:-1], atol=1e-6)


def test_evaluate_takes_the_wavelengths_of_cubes_that_state_none(tmp_path, capsys):
    np.save(tmp_path / "a.npy", np.full((13, 48, 48), 0.5))
    with pytest.raises(SnapcubeError, match="covers 420-720"):
        evaluate("rgb", tmp_path, "420:25:720", "linear")
    evaluate("rgb", tmp_path, "400:25:700", "linear", as_json=True)
    assert list(json.loads(capsys.readouterr().out)["scenes"]) == ["a"]


def test_a_recording_is_no_cube(tmp_path):
    create_recording(recording := tmp_path / "run", None)
    for index, band in enumerate(COUNTS):
        tifffile.imwrite(recording / "frames" / f"{index:09}.tif", band)
    for read, path in product((read_cube, only), (recording, recording / "frames")):
        with pytest.raises(SnapcubeError, match="is a recording"):
            read(path, NM)
    with pytest.raises(SnapcubeError, match="no cubes, and a recording"):
        only(tmp_path)
    np.save(tmp_path / "a.npy", DATA)
    np.testing.assert_array_equal(only(tmp_path), DATA)


def red_first_hdf5(path, owner):
    with h5py.File(path / "a.h5", "w") as file:
        file["cube"] = DATA[::-1]
        file[owner].attrs.update(wavelengths=NM[::-1], units="nm", empty=h5py.Empty("f"))


def red_first_envi(path):
    names = ", ".join(f"Band {n} ({nm / 1000} Micrometers)" for n, nm in enumerate(NM[::-1]))
    fields = "samples=7\nlines=5\nbands=13\ndata type=4\ninterleave=bsq\nbyte order=0"
    (path / "a.hdr").write_text(f"ENVI\n{fields}\nband names = {{{names}}}")
    DATA[::-1].tofile(path / "a.img")


def tiff_bands(name, dtype=np.float32, **options):
    def write(path):
        for nm, band in zip(NM, DATA, strict=True):
            tifffile.imwrite(path / name(nm), band.astype(dtype), **options)

    return write


@pytest.mark.parametrize(
    "write",
    [
        lambda path: red_first_hdf5(path, "/"),
        lambda path: red_first_hdf5(path, "cube"),
        red_first_envi,
        lambda path: np.savez(path / "a.npz", a=DATA[::-1], centre_wavelengths=NM[::-1]),
        lambda path: np.save(path / "a.npy", DATA[None]),
        lambda path: tifffile.imwrite(path / "a.tif", DATA[None]),
        tiff_bands(lambda nm: "a.tif", append=True),
        tiff_bands("{}.tif".format, np.float64, compression="zstd"),
        tiff_bands(lambda nm: f"{nm}.{'TIFF' if nm == 550 else 'tif'}"),
        tiff_bands(lambda nm: f"{nm / 1000}um_{700 - nm}.tif"),
        lambda path: (np.save(path / "a.npy", DATA), (path / "back").symlink_to(".")),
    ],
)
def test_other_ways_to_keep_a_cube(tmp_path, write):
    write(tmp_path)
    np.testing.assert_allclose(only(tmp_path), DATA, atol=1e-5)


def test_twelve_bit_pgm_bands_keep_their_counts(tmp_path):
    for nm, band in zip(NM, COUNTS, strict=True):
        (tmp_path / f"{nm}.pgm").write_bytes(b"P5 7 5 4095\n" + band.astype(">u2").tobytes())
    np.testing.assert_array_equal(read_cube(tmp_path).data, COUNTS)


@pytest.mark.parametrize(
    ("others", "pixels", "is_refused"),
    [
        ([f"b{nm}nm.png" for nm in NM], COUNTS[0], True),
        ([f"b{nm}nm.png" for nm in NM], COUNTS[0, :2], True),
        (["nir_725nm.png"], COUNTS[0, :2], True),
        (["a725nm.tif"], COUNTS[0], True),
        (["nir725.png", "nir750.png"], COUNTS[0], True),
        (["mask1.png", "mask2.png", "white_550nm.png", "dark.png"], COUNTS[0], False),
        ([f"b{nm}nm.png" for nm in NM] + ["rgb_640.png"], np.dstack(COUNTS[:3]), False),
    ],
)
def test_no_band_image_is_left_out(tmp_path, others, pixels, is_refused):
    write_bands(tmp_path, [f"a{nm}nm.png" for nm in NM])
    write_bands(tmp_path, others, [pixels] * len(others))
    if is_refused:
        with pytest.raises(SnapcubeError, match=r"named like a400nm\.png and like"):
            read_cube(tmp_path)
    else:
        np.testing.assert_array_equal(read_cube(tmp_path).data, COUNTS)


def test_band_images_beside_another_cube_are_a_cube_too(tmp_path):
    for folder in (tmp_path / "toy", tmp_path / "toy/toy"):
        write_bands(folder, [f"{nm}nm.png" for nm in NM])
    assert list(read_cube_folder(tmp_path, NM)) == ["toy", "toy/toy"]
    assert list(read_cube_folder(tmp_path / "toy", NM)) == [".", "toy"]


def test_a_band_image_has_one_page(tmp_path):
    for nm in (450, 550):
        cv2.imwritemulti(str(tmp_path / f"{nm}.tif"), list(COUNTS[:2]))
    with pytest.raises(SnapcubeError, match="2 pages"):
        read_cube(tmp_path)


def test_only_the_cube_is_read_from_a_file_that_holds_more(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["cube"] = DATA
        file.create_dataset("mosaic", (50_000, 50_000), "f8", chunks=True)
    np.testing.assert_array_equal(only(tmp_path), DATA)
