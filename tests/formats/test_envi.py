from pathlib import Path

import numpy as np
import pytest
import spectral
from hypothesis import given, settings
from hypothesis import strategies as st

from snapcube.errors import SnapcubeError
from snapcube.formats.cubes import read_cube, read_cube_folder

REAL = Path(__file__).parents[3] / "shared" / "real" / "envi"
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
    ],
)
def test_headers_as_people_save_them(tmp_path, header):
    cube = read_cube(written(tmp_path, header))
    np.testing.assert_array_equal(cube.data, DATA)
    np.testing.assert_allclose(cube.wavelengths_nm, [450, 550, 650])


@pytest.mark.parametrize("name", ["c", "c.RAW", "c.dat"])
def test_either_file_names_the_cube(tmp_path, name):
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
        ("byte order = 0", "wavelength units = Wavenumber", "wavenumber"),
    ],
)
def test_a_bad_header_is_named(tmp_path, old, new, cause):
    with pytest.raises(SnapcubeError, match=cause):
        read_cube(written(tmp_path, HEADER.replace(old, new)))


def test_missing_data_is_named(tmp_path):
    with pytest.raises(SnapcubeError, match=r"no c\.img"):
        read_cube(written(tmp_path, name="other.img"))


def test_a_header_that_describes_half_of_its_data_is_warned_of(tmp_path, caplog):
    read_cube(written(tmp_path, values=DATA.astype("<f4").tobytes()))
    assert "only 120 of the 240 bytes" in caplog.text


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
