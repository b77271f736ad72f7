"""The part of each cube that a client asks for."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from snapcube.backends import host, to_host
from snapcube.config import Rectangle, Section
from snapcube.cube import Cube
from snapcube.errors import SnapcubeError

_Wavelengths = Annotated[tuple[float, ...], Field(min_length=1, max_length=256)]


def _split(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else value


class Selection(Section):
    bands: Annotated[_Wavelengths, BeforeValidator(_split)] | None = None
    region: Rectangle | None = None
    binning: int = Field(default=1, ge=1, le=256)
    dtype: Literal["float16", "float32"] = "float16"

    def of(self, cube: Cube) -> Cube:
        """Cut out the region, average blocks of pixels, then pick the bands."""
        planes, uncertainty, info = cube.coefficients, cube.uncertainty, dict(cube.info)
        if self.region:
            planes, info["region"] = self.region.cut(planes), str(self.region)
            uncertainty = None if uncertainty is None else self.region.cut(uncertainty)
        if self.binning > 1:
            planes, info["binning"] = binned(to_host(planes), self.binning), self.binning
            uncertainty = (
                None if uncertainty is None else binned(uncertainty[None], self.binning)[0]
            )
        part = Cube(planes, cube.basis, cube.wavelengths_nm, cube.quantity, uncertainty, info)
        if self.bands is None:
            return part
        grid = cube.wavelengths_nm
        images = {float(grid[np.abs(grid - nm).argmin()]): part.band(nm) for nm in self.bands}
        nearest = sorted(images)
        bands = np.stack([images[nm] for nm in nearest])
        return Cube(bands, np.eye(len(bands)), np.array(nearest), cube.quantity, uncertainty, info)


def binned(planes: np.ndarray, factor: int) -> np.ndarray:
    """The means of whole blocks of (K, H, W) planes. Rows and columns left over are dropped."""
    height, width = (side // factor for side in planes.shape[1:])
    if not height * width:
        raise SnapcubeError(f"binning {factor} leaves no pixel of {planes.shape[1:]}; lower it")
    whole = planes[:, : height * factor, : width * factor]
    return host.shrink(whole, factor)
