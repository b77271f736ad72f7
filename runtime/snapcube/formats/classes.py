"""Reading class sets: our own, and tables of spectra as people and instruments save them."""

import re
from pathlib import Path

from snapcube.analysis.classes import MAX_CLASSES, VERSION_ENTRY, ClassSet
from snapcube.analysis.names import checked_names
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
