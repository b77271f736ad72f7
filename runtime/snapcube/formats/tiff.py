"""Cubes in TIFF: one multi-band image, then a page for each map."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tifffile

from snapcube.errors import SnapcubeError
from snapcube.formats.arrays import StoredArray, reading
from snapcube.formats.images import check_whole
from snapcube.formats.maps import as_numbers, with_maps
from snapcube.formats.stored import StoredCube, bands_first, check_size, described, in_nanometres

_GDAL_METADATA = 42112
_GDAL_WAVELENGTH = re.compile(r'<Item name="wavelength" sample="(\d+)">([^<]+)<', re.IGNORECASE)
_CLASSIC_BYTES = 2**32 - 2**25


def write_tiff(path: Path, cube: StoredCube, description: str) -> None:
    assert cube.wavelengths_nm is not None
    items = "".join(
        f'<Item name="wavelength" sample="{band}">{nm!s}</Item>'
        f'<Item name="wavelength_units" sample="{band}">Nanometers</Item>'
        f'<Item name="DESCRIPTION" sample="{band}" role="description">{nm:g} nm</Item>'
        for band, nm in enumerate(cube.wavelengths_nm)
    )
    large = cube.data.nbytes + sum(values.nbytes for values in cube.maps.values()) > _CLASSIC_BYTES
    with tifffile.TiffWriter(path, bigtiff=large) as tiff:
        tiff.write(
            cube.data,
            photometric="minisblack",
            planarconfig="separate" if len(cube.data) > 1 else None,
            description=description,
            metadata=None,
            extratags=[(_GDAL_METADATA, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>", True)],
        )
        for name, values in cube.maps.items():
            tiff.write(as_numbers(values), description=name, metadata=None)


def holds_one_plane(path: Path) -> bool:
    """Whether this is a grey or colour picture, and no cube."""
    with _opened(path) as tiff:
        picture = tiff.pages.first.photometric == tifffile.PHOTOMETRIC.RGB
        axes = tiff.series[0].axes
        is_grey = axes == "YX" and len(_band_pages(tiff)) == 1
        return not _is_ours(tiff) and (is_grey or (axes == "YXS" and picture))


def read_tiff(path: Path, bands: int | None) -> StoredCube:
    """Read our own files, and other people's multi-band or multi-page ones."""
    with _opened(path) as tiff:
        if _is_ours(tiff):
            return _read_ours(tiff, path)
        series = tiff.series[0]
        if series.ndim == 2 and len(pages := _band_pages(tiff)) > 1:
            check_size((len(pages), *series.shape), path)
            return StoredCube(np.stack([page.asarray() for page in pages]))
        if 3 not in (series.ndim, sum(side > 1 for side in series.shape)):
            raise SnapcubeError(f"{path} is {series.shape}; give a TIFF with one plane a band")
        check_size(sorted(series.shape), path)
        wavelengths_nm = _gdal_wavelengths(tiff)
        if wavelengths_nm is not None:
            bands = len(wavelengths_nm)
        data = series.asarray()
        data = data.squeeze() if data.ndim > 3 else data
        # Writers that are handed (H, W, B) often store it as H pages, so a known length wins.
        if data.shape.count(bands) == 1:
            return StoredCube(bands_first(data, bands, path), wavelengths_nm)
        return StoredCube(
            np.moveaxis(data, -1, 0) if series.axes.endswith("YXS") else data, wavelengths_nm
        )


@contextmanager
def _opened(path: Path) -> Iterator[tifffile.TiffFile]:
    with reading(path), tifffile.TiffFile(path) as tiff:
        for page in tiff.pages:
            check_whole(page)
        yield tiff


def _band_pages(tiff: tifffile.TiffFile) -> list[tifffile.TiffPageSeries]:
    """Pages that were appended one at a time each count as a series."""
    return [series for series in tiff.series if series.shape == tiff.series[0].shape]


def _is_ours(tiff: tifffile.TiffFile) -> bool:
    return tiff.pages.first.description.startswith('{"snapcube_format"')


def _gdal_wavelengths(tiff: tifffile.TiffFile) -> np.ndarray | None:
    items = _GDAL_WAVELENGTH.findall(tiff.pages.first.tags.valueof(_GDAL_METADATA, ""))
    ordered = [value for _, value in sorted(items, key=lambda item: int(item[0]))]
    return in_nanometres(np.array(ordered, float)) if ordered else None


def _read_ours(tiff: tifffile.TiffFile, path: Path) -> StoredCube:
    first = tiff.pages.first
    shape = first.samplesperpixel, first.imagelength, first.imagewidth
    check_size(shape, path)
    data = first.asarray()
    data = np.moveaxis(data, -1, 0) if first.axes == "YXS" else data.reshape(shape)
    pages = {
        page.description: StoredArray(page.shape, np.dtype(page.dtype), page.asarray)
        for page in tiff.pages[1:]
        if isinstance(page, tifffile.TiffPage)
    }
    return with_maps(*described(StoredCube(data), first.description, path), pages.get, path)
