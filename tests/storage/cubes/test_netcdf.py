"""Cubes in xarray and netCDF."""

import sys

import numpy as np
import pytest
import rasterio

from full_disk import full_disk
from snapcube import Cube, SnapcubeError, read_cube
from storage.cubes.test_saving import DATA, FIXTURES, INFO, MAPS, NM, assert_same

xarray = pytest.importorskip("xarray")

ODD = {"scale_factor": 9, "units": "W", "a/b": 1, "none": None, "made_with": {"seed": 1}}
CUBE = Cube.from_bands(DATA, NM, "reflectance", info=INFO | ODD | {"flags": ["saturated"]}, **MAPS)


def test_xarray_gets_the_wavelengths_units_info_and_maps():
    array = CUBE.to_xarray()
    assert (array.name, array.dims) == ("reflectance", ("wavelength", "y", "x"))
    np.testing.assert_array_equal(array.sel(wavelength=532.1), DATA[1])
    assert (array.wavelength.units, array.units) == ("nm", "1")
    assert (array.attrs["frame"], array.attrs["flags"]) == (7, "saturated")
    np.testing.assert_equal({name: array[name].values for name in MAPS}, MAPS)
    array *= 2
    np.testing.assert_array_equal(CUBE.data, DATA)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_a_file_comes_back_here_in_xarray_and_in_the_netcdf_library(tmp_path):
    CUBE.save(path := tmp_path / "c.nc")
    assert_same(read_cube(path), CUBE)
    xarray.testing.assert_identical(xarray.load_dataarray(path), CUBE.to_xarray())
    with rasterio.open(f"NETCDF:{path}:reflectance") as gdal:  # it takes y to run upward
        np.testing.assert_array_equal(gdal.read()[:, ::-1], DATA)


def test_what_xarray_has_cut_and_turned_reads_right(tmp_path):
    part = CUBE.to_xarray().isel(wavelength=[1, 2], x=[1, 2]).transpose("x", "y", "wavelength")
    part.to_netcdf(tmp_path / "part.nc", engine="h5netcdf")
    maps = {name: each[:, 1:] for name, each in MAPS.items()}
    expected = Cube.from_bands(DATA[1:3, :, 1:], NM[1:3], "reflectance", info=CUBE.info, **maps)
    assert_same(read_cube(tmp_path / "part.nc"), expected)


def test_a_single_band_comes_back(tmp_path):
    (cube := Cube.from_bands(DATA[:1, :1], NM[:1])).save(tmp_path / "c.NC")
    assert_same(read_cube(tmp_path / "c.NC"), cube)


def test_a_full_disk_is_an_error_and_leaves_nothing(tmp_path):
    with pytest.raises(SnapcubeError, match="free space"), full_disk(5000):
        CUBE.save(tmp_path / "c.nc")
    assert not list(tmp_path.iterdir())


def test_format_1_opens_without_the_extra_and_saving_names_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "xarray", None)
    cube = read_cube(FIXTURES / "maps-1.nc")
    assert_same(cube, Cube.from_bands(DATA, NM, "reflectance", info=INFO, **MAPS))
    with pytest.raises(SnapcubeError, match="install snapcube's xarray extra"):
        cube.save(tmp_path / "c.nc")
    assert not list(tmp_path.iterdir())
