"""Cubes in TIFF: one multi-band image, then a page for each map."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from tifffile import PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries, TiffWriter

from snapcube.core.errors import SnapcubeError
from snapcube.storage.arrays.packing import Packing
from snapcube.storage.arrays.stored import Arrays, StoredArray
from snapcube.storage.cubes.stored import StoredCube, check_shape
from snapcube.storage.images.tiff import open_tiff
from snapcube.storage.text import read_text
from snapcube.storage.wavelengths import named_wavelengths, wavelengths_in

GdalItems = dict[str, dict[Any, str]]  # by name, then by band; None stands for the whole file

_GDAL_METADATA, GDAL_NODATA = 42112, 42113
_CLASSIC_BYTES = 2**32 - 2**25


def write_tiff(
    path: Path, data: np.ndarray, nm: np.ndarray, maps: dict[str, np.ndarray], description: str
) -> None:
    items = "".join(
        f'<Item name="wavelength" sample="{band}">{each!s}</Item>'
        f'<Item name="wavelength_units" sample="{band}">Nanometers</Item>'
        f'<Item name="DESCRIPTION" sample="{band}" role="description">{each:g} nm</Item>'
        for band, each in enumerate(nm)
    )
    large = data.nbytes + sum(values.nbytes for values in maps.values()) > _CLASSIC_BYTES
    with TiffWriter(path, bigtiff=large) as tiff:
        tiff.write(
            data,
            photometric="minisblack",
            planarconfig="separate" if len(data) > 1 else None,
            description=description,
            metadata=None,
            extratags=[(_GDAL_METADATA, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>", True)],
        )
        for name, values in maps.items():
            tiff.write(values, description=name, metadata=None)


def saved_description(tiff: TiffFile) -> str | None:
    text = tiff.pages.first.description
    return text if text.startswith('{"snapcube_format"') else None


def saved_arrays(tiff: TiffFile) -> Arrays:
    """What `write_tiff` wrote: the cube as "data", and each map by its name."""

    def load() -> np.ndarray:  # other programs may interleave the bands
        data = first.asarray()
        return np.moveaxis(data, -1, 0) if first.axes == "YXS" else data.reshape(shape)

    first, *others = (page for page in tiff.pages if isinstance(page, TiffPage))
    shape = first.samplesperpixel, first.imagelength, first.imagewidth
    maps = {p.description: StoredArray(p.shape, np.dtype(p.dtype), p.asarray) for p in others}
    return maps | {"data": StoredArray(shape, np.dtype(first.dtype), load)}


def is_picture(path: Path) -> bool:
    """Whether this is one grey or colour image, and no cube."""
    with open_tiff(path) as tiff:
        axes = tiff.series[0].axes
        is_colour = axes == "YXS" and tiff.pages.first.photometric == PHOTOMETRIC.RGB
        is_grey = axes == "YX" and len(_band_pages(tiff)) == 1
        return (is_grey or is_colour) and not saved_description(tiff)


def read_tiff(path: Path, bands: int | None) -> StoredCube:
    """Another program's multi-band or multi-page file."""
    with open_tiff(path) as tiff:
        series, pages = tiff.series[0], _band_pages(tiff)
        shape = (len(pages), *series.shape) if series.ndim == 2 else series.shape
        if 3 not in (series.ndim, sum(side > 1 for side in shape)):
            raise SnapcubeError(f"{path} is {series.shape}; give a TIFF with one plane a band")
        check_shape(sorted(shape), path)
        data = np.stack([p.asarray() for p in pages]) if series.ndim == 2 else series.asarray()
        data = data.squeeze() if data.ndim > 3 else data
        items = _gdal_items(tiff)
        wavelengths_nm = _wavelengths(tiff, items, path)
        bands = bands if wavelengths_nm is None else len(wavelengths_nm)
        # Writers that are handed (H, W, B) often store it as H pages, so a known length wins.
        is_guess = series.ndim > 2 and (tiff.is_shaped or "S" not in series.axes)
        if is_guess and data.shape.count(bands) == 1:
            data = np.moveaxis(data, data.shape.index(bands), 0)
        elif series.axes.endswith("YXS"):
            data = np.moveaxis(data, -1, 0)
        masks = (p.asarray() == 0 for p in _pages(tiff) if p.is_mask and p.shape == data.shape[1:])
        packing = _packing(tiff, items, len(data))._replace(mask=next(masks, False))
        return StoredCube(data, wavelengths_nm, packing=packing)


def packing_of_band(path: Path) -> Packing:
    with open_tiff(path) as tiff:
        planes = [p for p in _pages(tiff) if p.shape == tiff.pages.first.shape and not p.is_mask]
        if len(planes) > 1:
            raise SnapcubeError(f"{path} has {len(planes)} pages; read it alone, as a cube")
        return _packing(tiff, _gdal_items(tiff), 1)


def _band_pages(tiff: TiffFile) -> list[TiffPageSeries]:
    """Pages that were appended one at a time each count as a series."""
    return [s for s in tiff.series if s.shape == tiff.series[0].shape and not s.keyframe.is_mask]


def _pages(tiff: TiffFile) -> list[TiffPage]:
    return [page for page in (each.aspage() for each in tiff.pages) if not page.is_reduced]


def _gdal_items(tiff: TiffFile) -> GdalItems:
    items: GdalItems = defaultdict(dict)
    for index, page in enumerate(_pages(tiff)):
        for item in ElementTree.fromstring(page.tags.valueof(_GDAL_METADATA) or "<none/>"):
            band = int(item.attrib["sample"]) or index if "sample" in item.attrib else None
            items[item.get("role", item.get("name", "")).lower()].setdefault(band, item.text or "")
    # GDAL writes here what it may not put in the file, and then prefers it.
    if (sidecar := Path(f"{tiff.filehandle.path}.aux.xml")).exists():
        for raster in ElementTree.fromstring(read_text(sidecar)).iter("PAMRasterBand"):
            for item in raster.iter():
                name = item.get("key", item.tag).lower()
                items[name][int(raster.attrib["band"]) - 1] = item.text or ""
    return items


def _packing(tiff: TiffFile, items: GdalItems, bands: int) -> Packing:
    scale, offset = (
        [float(items[name].get(band, default)) for band in range(bands)]
        for name, default in (("scale", 1), ("offset", 0))
    )
    no_data = items["nodatavalue"].get(0) or tiff.pages.first.tags.valueof(GDAL_NODATA, "").strip()
    return Packing(scale, offset, (float(no_data),) if no_data else ())


def _wavelengths(tiff: TiffFile, items: GdalItems, path: Path) -> np.ndarray | None:
    def by_band(name: str) -> list[str]:
        return [items[name][band] for band in sorted(items[name].keys() - {None})]

    unit = next(iter(items["wavelength_units"].values()), "")
    for name in ("wavelength", "wavelengths", "netcdf_dim_wavelength", "central_wavelength_um"):
        words = by_band(name) or re.findall(r"[^\s,{}\[\]]+", items[name].get(None, ""))
        if len(words) > 1:
            return wavelengths_in(words, name if name.endswith("_um") else unit, path)
    if (nm := wavelengths_in(by_band("description"), f"band ({unit})", path)) is not None:
        return nm
    # Free text holds other numbers too, so there a wavelength needs its unit.
    labels = (
        (tiff.imagej_metadata or {}).get("Labels", ()),
        re.findall(r'<Channel\b[^<>]*\bName="([^"]*)"', tiff.ome_metadata or ""),
        [f"{page.tags.valueof('PageName', '')} {page.description}" for page in _pages(tiff)],
    )
    found = (named_wavelengths(names, bare=False) for names in labels if len(names) > 1)
    return next((nm for nm in found if nm is not None), None)
