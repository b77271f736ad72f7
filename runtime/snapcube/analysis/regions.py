"""What named regions read in a cube."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from snapcube.analysis.classes import ClassSet
from snapcube.analysis.indices import Index
from snapcube.analysis.maps import as_region
from snapcube.analysis.names import checked_names
from snapcube.core.errors import SnapcubeError, about
from snapcube.core.region import Region

if TYPE_CHECKING:
    from snapcube.cube import Cube


@dataclass(frozen=True, eq=False)
class Reading:
    """One region in one cube. Only valid pixels count, and with none the numbers are NaN."""

    name: str
    region: Region
    valid_pixels: int
    spectrum: np.ndarray  # (B,) the mean
    interval: np.ndarray | None  # (2, B) its 90% interval, if the cube and the region give one
    indices: dict[str, float]  # the mean of each index's map, by the index's name
    medians: dict[str, float]  # unlike a mean, not swayed by a few divisions by nearly 0
    areas: dict[str, int]  # as `ClassSet.areas` gives them; empty without classes


class Regions:
    """Named rectangles, with the indices and classes to read in each."""

    def __init__(
        self,
        regions: Mapping[str, Region | str],
        indices: Iterable[Index | str] = (),
        classes: ClassSet | None = None,
    ) -> None:
        names = checked_names(regions, "a region")
        self.regions = dict(zip(names, map(as_region, regions.values()), strict=True))
        self.indices, self.classes = parse_indices(indices), classes

    def measure(self, cube: Cube) -> list[Reading]:
        return [self._read(cube, name, region) for name, region in self.regions.items()]

    def _read(self, cube: Cube, name: str, region: Region) -> Reading:
        with about(name):
            valid = region.cut(cube.valid)
        count, interval = int(np.count_nonzero(valid)), None
        spectrum = np.full(len(cube.wavelengths_nm), np.nan, np.float32)
        if count:
            chosen = region.window if count == valid.size else _mask(cube, region)
            spectrum = cube.spectrum(chosen)
            with suppress(SnapcubeError):  # the cube has no uncertainty
                interval = cube.interval(chosen)
        indices, medians = {}, {}
        for index in self.indices:
            indices[index.name], medians[index.name] = _mean_and_median(index.of(cube, region))
        areas = self.classes.areas(self.classes.of(cube, region), valid) if self.classes else {}
        return Reading(name, region, count, spectrum, interval, indices, medians, areas)


def parse_indices(given: Iterable[Index | str]) -> tuple[Index, ...]:
    """Each once. Two that differ may not share a name."""
    by_name: dict[str, Index] = {}
    for index in map(Index.parse, [given] if isinstance(given, str) else given):
        if by_name.setdefault(index.name.casefold(), index).term != index.term:
            raise SnapcubeError(f"{index.name!r} names an index twice; give each a name of its own")
    return tuple(by_name.values())


def _mask(cube: Cube, region: Region) -> np.ndarray:
    mask = np.zeros_like(cube.valid)
    mask[region.window] = cube.valid[region.window]
    return mask


def _mean_and_median(values: np.ndarray) -> tuple[float, float]:
    if not (defined := values[~np.isnan(values)]).size:
        return math.nan, math.nan
    return float(defined.mean(dtype=np.float64)), float(np.median(defined))
