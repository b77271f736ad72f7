"""The part of each cube that a client asks for."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from snapcube.analysis import ClassSet
from snapcube.analysis.regions import parse_indices
from snapcube.backends import host, to_host
from snapcube.core.errors import SnapcubeError
from snapcube.cube import Cube
from snapcube.intervals import INFO_KEY, ErrorShape
from snapcube.service.config import Indices, Rectangle, Section
from snapcube.service.web.messages import StreamedCube

_Wavelengths = Annotated[tuple[float, ...], Field(min_length=1, max_length=256)]


def _split(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else value


class Selection(Section):
    bands: Annotated[_Wavelengths, BeforeValidator(_split)] | None = None
    region: Rectangle | None = None
    binning: int = Field(default=1, ge=1, le=256)
    dtype: Literal["float16", "float32"] = "float16"
    parallax: bool = True
    index: Indices = ()
    classes: bool = False

    def of(self, cube: Cube, classes: ClassSet | None = None) -> StreamedCube:
        """Cut out the region, average blocks of pixels, make the maps, then pick the bands."""
        part = self._reduced(cube)
        chosen = part if self.bands is None else _with_bands(part, self.bands)
        chosen.indices = {index.name: index.of(part) for index in parse_indices(self.index)}
        if classes:
            chosen.classes = classes.of(part)
            chosen.class_areas = classes.areas(chosen.classes, part.valid)
        return chosen

    def _reduced(self, cube: Cube) -> StreamedCube:
        planes, maps, info = cube.coefficients, cube.maps, dict(cube.info)
        if not self.parallax:
            maps.pop("parallax", None)
        if self.region:
            planes, info["region"] = self.region.cut(planes), str(self.region)
            maps = {name: self.region.cut(values) for name, values in maps.items()}
        if self.binning > 1:
            planes, info["binning"] = binned(to_host(planes), self.binning), self.binning
            maps = {name: _binned_map(values, self.binning) for name, values in maps.items()}
        facts = cube.basis, cube.wavelengths_nm, cube.quantity
        return StreamedCube(planes, *facts, info=info, **maps)


def _with_bands(cube: Cube, wanted_nm: tuple[float, ...]) -> StreamedCube:
    grid = cube.wavelengths_nm
    images = {int(np.abs(grid - nm).argmin()): cube.band(nm) for nm in wanted_nm}
    nearest, info = sorted(images), dict(cube.info)
    if cube.uncertainty is not None:  # it stays the sum over all bands, of which these have a share
        shape = ErrorShape.held_in(info, len(grid))
        info[INFO_KEY] = shape.model_dump() | {"bands": [shape.bands[band] for band in nearest]}
    bands = np.stack([images[band] for band in nearest])
    facts = np.eye(len(bands)), grid[nearest], cube.quantity
    return StreamedCube(bands, *facts, info=info, **cube.maps)


def _binned_map(values: np.ndarray, factor: int) -> np.ndarray:
    """Of a mask, the blocks that are true throughout. Of numbers, the blocks' means."""
    if values.dtype == bool:
        return binned(~values[None], factor)[0] == 0
    return binned(values[None], factor)[0]


def binned(planes: np.ndarray, factor: int) -> np.ndarray:
    """The means of whole blocks of (K, H, W) planes. Rows and columns left over are dropped."""
    height, width = (side // factor for side in planes.shape[1:])
    if not height * width:
        raise SnapcubeError(f"binning {factor} leaves no pixel of {planes.shape[1:]}; lower it")
    whole = planes[:, : height * factor, : width * factor]
    return host.shrink(whole, factor)
