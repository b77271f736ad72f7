"""Reading class sets: our own, and tables of spectra as people and instruments save them."""

import csv
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from snapcube.analysis.classes import MAX_CLASSES, VERSION_ENTRY, ClassSet
from snapcube.analysis.names import checked_names
from snapcube.analysis.tables import UNITS
from snapcube.core.errors import SnapcubeError, about
from snapcube.formats.curves import read_curves
from snapcube.formats.tables.table import read_table
from snapcube.storage.arrays import reading
from snapcube.storage.text import read_text


def read_classes(path: str | Path) -> ClassSet:
    """A table has a class for each spectrum. It is of reflectance, unless it says radiance."""
    with reading(path := Path(path)):
        is_saved = path.suffix.lower() == ".json" or f'"{VERSION_ENTRY}"' in read_text(path)
    if is_saved:
        return ClassSet.load(path)
    with reading(path):
        if (text := read_text(path)).startswith("frame,time,") and ",valid_pixels," in text:
            with about(path):
                return _of_regions(list(csv.DictReader(text.splitlines())))
    curves, table = read_curves(path, use="response"), read_table(path)
    words = "\n".join([*table.above, *table.labels]).lower()
    is_radiance = re.search(r"(?<![a-z])radiance", words) and "reflectance" not in words
    with about(path):
        if len(curves.names) > MAX_CLASSES:
            raise SnapcubeError(f"it has {len(curves.names)} spectra; keep up to {MAX_CLASSES}")
        names = checked_names(curves.names, "a class")
        firsts, lasts = zip(*(curve.span_nm for curve in curves.split()), strict=True)
        grid = curves.wavelengths_nm
        if len(grid := grid[(grid >= max(firsts)) & (grid <= min(lasts))]) < 2:
            raise SnapcubeError("its spectra share no wavelengths; fill in the empty cells")
        spectra = dict(zip(names, curves.at(grid), strict=True))
        return ClassSet(spectra, grid, "radiance" if is_radiance else "reflectance")


def _of_regions(rows: list[dict[str, str]]) -> ClassSet:
    """From a log, or the viewer's export: each region's mean over the frames."""
    if not (rows := [row for row in rows if int(row["valid_pixels"])]):
        raise SnapcubeError("none of its regions has a valid pixel; pick others")
    quantities = [name for name, units in UNITS.items() if units in {r["units"] for r in rows}]
    if len(quantities) != 1:
        raise SnapcubeError("its rows are of both radiance and reflectance; keep those of one")
    bands = [column for column in rows[0] if re.fullmatch(r"[\d.]+ nm", column)]
    spectra = defaultdict(list)
    for row in rows:
        spectra[re.sub(r"^'(?=[=+\-@])", "", row["region"])].append([float(row[b]) for b in bands])
    means = {name: np.mean(each, axis=0) for name, each in spectra.items()}
    return ClassSet(means, [float(band.removesuffix(" nm")) for band in bands], quantities[0])
