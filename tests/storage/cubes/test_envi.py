import gzip
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import rasterio
import spectral
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from snapcube.core.errors import SnapcubeError
from snapcube.cube import Cube
from snapcube.formats.cubes import read_cube, read_cube_folder

REAL = Path(__file__).parents[4] / "shared" / "real" / "envi"
DATA = np.arange(100, 160, dtype="<u2").reshape(3, 4, 5)
HEADER = """ENVI
samples = 5
lines = 4
bands = 3
data type = 12
interleave = bsq
byte order = 0
wavelength = {450, 550, 650}
"""


def written(folder, header=HEADER, values=None, name="c.img"):
    (folder / "c.hdr").write_bytes(header if isinstance(header, bytes) else header.encode())
    (folder / name).write_bytes(DATA.tobytes() if values is None else values)
    return folder / "c.hdr"


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    interleave=st.sampled_from(["bsq", "bil", "bip"]),
    dtype=st.sampled_from(["u1", "i2", "u2", "i4", "u4", "i8", "f4", "f8"]),
    byteorder=st.integers(0, 1),
)
def test_it_reads_what_spectral_python_writes(tmp_path_factory, interleave, dtype, byteorder):
    path = tmp_path_factory.mktemp("envi") / "c.hdr"
    layout = {"interleave": interleave, "dtype": dtype, "byteorder": byteorder}
    metadata = {"wavelength": [450, 550, 650], "description": "two\nlines = 9"}
    spectral.envi.save_image(str(path), DATA.transpose(1, 2, 0), metadata=metadata, **layout)
    np.testing.assert_array_equal(read_cube(path).data, DATA)


@pytest.mark.parametrize(
    "header",
    [
        "\ufeff" + HEADER.replace("\n", "\r\n"),
        HEADER.upper(),
        "\n" + HEADER.replace(" = ", "\t=").replace("\n", "\n\n; lines = 9\n"),
        HEADER.replace("{450, 550, 650}", "{\n450,\n\n550,\n650,\n}"),
        HEADER.replace("{450, 550, 650}", "\n{450, 550, 650}"),
        HEADER.replace("450, 550, 650", "0.45, 0.55, 0.65") + "wavelength units = Micrometers",
        HEADER.replace("450, 550, 650", "0.45 0.55 0.65"),
        (HEADER + "description = {20 °C}").encode("latin-1"),
        HEADER.encode("utf-16"),
        HEADER.replace("450, 550, 650", "4500, 5500, 6500") + "wavelength units = Angstroms",
        HEADER + "wavelength units = Micrometers",
        HEADER.replace("wavelength", "band names"),
        HEADER.replace("450, 550, 650", "1, 2, 3") + "band names = {b 450, b 550, b 650}",
        HEADER + "major frame offsets = 0\nfile compression = 1\ndescription =\n",
    ],
)
def test_headers_as_people_save_them(tmp_path, header):
    cube = read_cube(written(tmp_path, header))
    np.testing.assert_array_equal(cube.data, DATA)
    np.testing.assert_allclose(cube.wavelengths_nm, [450, 550, 650])


@pytest.mark.parametrize("name", ["c", "c.RAW", "c.dat", "c.ref", "C.Rfl", "c.cube"])
def test_either_file_names_the_cube(tmp_path, name):
    for other in ("c.png", "c.sta", "c.tif", "c.img.aux.xml", "c.v2.img"):
        (tmp_path / other).write_bytes(bytes(DATA.nbytes))
    for path in (written(tmp_path, name=name), tmp_path / name):
        np.testing.assert_array_equal(read_cube(path).data, DATA)


@pytest.mark.parametrize(("dtype", "code"), [("<u2", 12), (">u2", 12), ("<f4", 4), (">f4", 4)])
def test_a_missing_byte_order_is_told_from_the_data(tmp_path, dtype, code):
    header = HEADER.replace("byte order = 0\n", "").replace("= 12", f"= {code}")
    data = (DATA * 1.37).astype(dtype)
    np.testing.assert_array_equal(read_cube(written(tmp_path, header, data.tobytes())).data, data)


def test_offsets_scales_and_bad_bands_are_honoured(tmp_path):
    extra = "header offset = 7\nreflectance scale factor = 1000\ndata ignore value = 101\n"
    extra += "bbl = {1, 0, 1}\ndata gain values = {1, 1, 2}\n"
    cube = read_cube(written(tmp_path, HEADER + extra, bytes(7) + DATA.tobytes()))
    truth = np.where(DATA == 101, 0, DATA)[::2] * np.array([1e-3, 2e-3])[:, None, None]
    np.testing.assert_allclose(cube.data, truth, rtol=1e-6)
    assert (cube.quantity, cube.wavelengths_nm.tolist()) == ("reflectance", [450, 650])
    assert np.argwhere(~cube.valid).tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("lines = 4", "lines = 5", "cut short"),
        ("lines = 4", "lines = 4000000000", "at most"),
        ("lines = 4", "lines = -4", "at most"),
        ("lines = 4", "", "lines"),
        ("lines = 4", "lines = four", "four"),
        ("= 12", "= 6", "data type"),
        ("bsq", "zip", "interleave"),
        ("450, ", "", "2 values for 3 bands"),
        ("ENVI", "#?RADIANCE", "not an ENVI header"),
        ("byte order = 0", "wavelength units = Wavenumber", "Wavenumber"),
        ("byte order = 0", "file type = ENVI Spectral Library", "file type ENVI Spectral"),
        ("byte order = 0", "major frame offsets = {4}", "2 counts"),
        ("byte order = 0", "header offset = -4", "header offset"),
        ("samples = 5", "samples = 4", "describes 96 bytes, but c.img has 120"),
        ("= 12", "= 1", "describes 60 bytes"),
    ],
)
def test_a_bad_header_is_named(tmp_path, old, new, cause):
    with pytest.raises(SnapcubeError, match=cause):
        read_cube(written(tmp_path, HEADER.replace(old, new)))


def test_missing_data_is_named(tmp_path):
    with pytest.raises(SnapcubeError, match=r"no c\.img"):
        read_cube(written(tmp_path, name="other.img"))


def test_data_that_is_not_told_by_its_name_is_refused_until_it_is_named(tmp_path):
    written(tmp_path, values=bytes(120), name="c.drk")
    with pytest.raises(SnapcubeError, match=r"c\.drk, c\.ref"):
        read_cube(header := written(tmp_path, name="c.ref"))
    np.testing.assert_array_equal(read_cube(tmp_path / "c.ref").data, DATA)
    (tmp_path / "c.drk.hdr").write_text(HEADER)
    np.testing.assert_array_equal(read_cube(header).data, DATA)


def test_only_padding_may_follow_the_values(tmp_path):
    for tail in (b"\n", bytes(512 - DATA.nbytes)):
        cube = read_cube(written(tmp_path, values=DATA.tobytes() + tail))
        np.testing.assert_array_equal(cube.data, DATA)
    # A black column that the header leaves out, and a header offset that it leaves out.
    for values in (np.pad(DATA * 0, [(0, 0), (0, 0), (0, 1)]).tobytes(), bytes(7) + DATA.tobytes()):
        with pytest.raises(SnapcubeError, match="describes 120 bytes"):
            read_cube(written(tmp_path, values=values))


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("minor", [(0, 0), (3, 2)])
@pytest.mark.parametrize(("name", "axes"), [("bsq", "bhw"), ("bil", "hbw"), ("bip", "hwb")])
def test_frame_offsets_are_skipped(tmp_path, name, axes, minor):
    def framed(parts, ends):
        return b"".join(b"\xff" * ends[0] + part + b"\xff" * ends[1] for part in parts)

    planes = np.einsum(f"bhw->{axes}", DATA.astype(">u2"))
    values = framed([framed([row.tobytes() for row in plane], minor) for plane in planes], (5, 8))
    header = HEADER.replace("bsq", name).replace("order = 0", "order = 1") + "header offset = 1\n"
    header += f"major frame offsets = {{5, 8}}\nminor frame offsets = {{{minor[0]}, {minor[1]}}}\n"
    np.testing.assert_array_equal(read_cube(written(tmp_path, header, b"\1" + values)).data, DATA)
    if name != "bsq" and not any(minor):  # all that GDAL knows of
        with rasterio.open(tmp_path / "c.img") as theirs:
            np.testing.assert_array_equal(theirs.read(), DATA)


@pytest.mark.parametrize(
    ("name", "field"), [("c.dat", "file compression = 1"), ("c.img.gz", ""), ("c.GZ", "")]
)
def test_gzip_is_unpacked(tmp_path, name, field):
    values = gzip.compress(b"abc" + DATA.tobytes())
    header = written(tmp_path, f"{HEADER}header offset = 3\n{field}", values, name)
    for path in (header, tmp_path / name):
        np.testing.assert_array_equal(read_cube(path).data, DATA)
    (tmp_path / name).write_bytes(values[:-8] + bytes(8))
    with pytest.raises(SnapcubeError, match="damaged"):
        read_cube(header)


@pytest.mark.parametrize(("lines", "mebibytes", "words"), [(4, 500, "more"), (2**24, 1, "fewer")])
def test_gzip_unpacks_no_more_than_both_files_account_for(tmp_path, lines, mebibytes, words):
    header = HEADER.replace("lines = 4", f"lines = {lines}") + "file compression = 1"
    path = written(tmp_path, header, gzip.compress(bytes(1 << 20)) * mebibytes)
    tracemalloc.start()
    try:
        with pytest.raises(SnapcubeError, match=f"unpacks to {words}"):
            read_cube(path)
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["c.hdr", "c.tif.hdr"])
def test_a_header_may_describe_a_tiff(tmp_path, name):
    tifffile.imwrite(tmp_path / "c.tif", DATA, photometric="minisblack", compression="zlib")
    (tmp_path / name).write_text(HEADER + "file type = TIFF\nreflectance scale factor = 1000")
    for path in (name, "c.tif"):
        np.testing.assert_allclose(read_cube(tmp_path / path).data, DATA / 1000, rtol=1e-6)
    assert len(read_cube_folder(tmp_path, [450, 650])) == 1
    (tmp_path / name).write_text(HEADER.replace("lines = 4", "lines = 3") + "file type = TIFF")
    with pytest.raises(SnapcubeError, match=r"not those of c\.tif"):
        read_cube(tmp_path / name)


@pytest.mark.skipif(not REAL.exists(), reason="needs the real ENVI files")
@pytest.mark.filterwarnings("ignore:Parameters with non-lowercase names")
@pytest.mark.parametrize("name", ["corn-kernel-hyperspectral.raw", "Radiometric_8x2_1x1.dat"])
def test_real_files_read_as_in_spectral_python(tmp_path, caplog, name):
    header = (REAL / name).with_suffix(".hdr")
    # It needs a byte order. Big-endian would put this 12-bit camera's counts past 4095.
    (tmp_path / "a.hdr").write_text(header.read_text() + "\nbyte order = 0\n")
    theirs = spectral.envi.open(tmp_path / "a.hdr", REAL / name)
    cube = read_cube(header)
    np.testing.assert_array_equal(cube.data, theirs.asarray().transpose(2, 0, 1).clip(0))
    np.testing.assert_array_equal(cube.wavelengths_nm, np.float32(theirs.bands.centers))
    assert cube.data.max() < 4096 and not caplog.records
    assert [c.max() for c in read_cube_folder(REAL, np.arange(400, 701, 10)).values()] == [1, 1]


@pytest.mark.parametrize(
    ("nm", "shown_nm", "widths"),
    [
        (np.arange(400, 701, 10), [640, 550, 460], [10] * 31),
        (np.arange(420, 901, 10), [640, 550, 460], [10] * 49),
        (np.arange(660, 981, 5), [955, 835, 715], [5] * 65),
        ([700, 707.5, 715, 900, 904], [900, 900, 715], [7.5, 7.5, 7.5, 4, 4]),
        ([850], [850] * 3, None),
    ],
)
def test_other_programs_get_band_widths_and_bands_to_show(tmp_path, nm, shown_nm, widths):
    Cube.from_bands(np.ones((len(nm), 2, 2)), nm).save(tmp_path / "c.hdr")
    image = spectral.open_image(str(tmp_path / "c.hdr"))
    assert image.bands.bandwidths == widths
    assert [nm[int(band) - 1] for band in image.metadata["default bands"]] == shown_nm


@pytest.mark.parametrize(
    ("lines", "widths"),
    [
        ("wavelength = {450, 550, 650}\nfwhm = {20, 12.5, 40}", [20, 12.5, 40]),
        ("wavelength = {0.6501, 0.55, 0.45}\nfwhm = {0.04, 0.0125, 0.02}", [20, 12.5, 40]),
        ("wavelength = {450, 550, 650}\nfwhm = {0, n/a, 0}", [100] * 3),
    ],
)
def test_a_cube_that_is_saved_again_keeps_its_band_widths(tmp_path, lines, widths):
    path = written(tmp_path, HEADER.replace("wavelength = {450, 550, 650}", lines))
    for name in "once.npz", "twice.hdr":
        read_cube(path).save(path := tmp_path / name)
    assert spectral.open_image(str(path)).bands.bandwidths == widths
