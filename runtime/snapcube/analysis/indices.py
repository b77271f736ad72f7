"""Spectral indices: the published ones, and users' own."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from snapcube.analysis import expressions
from snapcube.analysis.bands import way_to_reflectance, weights_of
from snapcube.analysis.expressions import Band, Term
from snapcube.analysis.maps import pixel_map
from snapcube.analysis.names import checked_names
from snapcube.analysis.published import ALIASES, PUBLISHED
from snapcube.backends import Array, namespace
from snapcube.backends.spectra import map_bands, product
from snapcube.core.errors import SnapcubeError, about
from snapcube.core.region import Region
from snapcube.core.user_input import plain_key

if TYPE_CHECKING:
    from snapcube.cube import Cube


@dataclass(frozen=True)
class Index:
    """Arithmetic on a pixel's bands. `parse` makes one."""

    name: str
    expression: str
    term: Term = field(repr=False)
    needs_reflectance: bool = False
    title: str = ""
    source: str = ""
    span: tuple[float, float] | None = None  # of its usual values
    unit: str = ""

    @staticmethod
    def parse(text: str | Index) -> Index:
        """A published index's name in any case, an expression, or "name = expression"."""
        if not isinstance(text, str | Index):
            raise SnapcubeError(f"an index is a name or an expression, not a {type(text).__name__}")
        return text if isinstance(text, Index) else _parse(text)

    def objection(
        self, wavelengths_nm: np.ndarray, quantity: str, info: Mapping[str, Any] | None = None
    ) -> str | None:
        """Why such a cube cannot give this index, or None. `info` names any guessed bands."""
        try:
            self._weights(np.asarray(wavelengths_nm), quantity, info)
        except SnapcubeError as error:
            return str(error)
        return None

    def of(self, cube: Cube, region: Region | str | None = None) -> np.ndarray:
        """(H, W) float32. NaN where a pixel is not valid, or its index is not defined."""
        weights = self._weights(cube.wavelengths_nm, cube.quantity, cube.info)
        needed = np.flatnonzero(np.any(list(weights.values()), axis=0))
        shares = {band: each[needed] for band, each in weights.items()}

        def index(bands: Array) -> Array:
            xp = namespace(bands)
            values = {band: _value(band, each, bands) for band, each in shares.items()}
            result = expressions.evaluate(self.term, xp, values)
            return xp.where(xp.abs(result) < math.inf, result, result * 0)  # infinity gives NaN

        return pixel_map(cube, needed, partial(map_bands, function=index), math.nan, region)

    def _weights(
        self, grid: np.ndarray, quantity: str, info: Mapping[str, Any] | None
    ) -> dict[Band, np.ndarray]:
        try:
            bands = expressions.bands_of(self.term)
            weights = {band: weights_of(band, grid, info) for band in bands}
        except SnapcubeError as error:
            raise SnapcubeError(f"{self.name} {error}") from error
        if self.needs_reflectance and quantity != "reflectance":
            raise SnapcubeError(
                f"{self.name} needs reflectance, and this cube holds {quantity}; "
                + way_to_reflectance(info)
            )
        return weights


def _value(band: Band, weights: np.ndarray, bands: Array) -> Array:
    first, last = np.flatnonzero(weights)[[0, -1]].tolist()
    if first == last:
        return bands[first, :]
    part = bands[first : last + 1, :]
    if band.statistic == "mean":
        return product(weights[None, first : last + 1], part)[0, :]
    return getattr(namespace(bands), band.statistic)(part, axis=0)


INDICES: Mapping[str, Index] = MappingProxyType(
    {
        name: Index(name, text, expressions.parse(text, {})[0], True, *facts)
        for name, (text, *facts) in PUBLISHED.items()
    }
)
_BY_KEY = {
    plain_key(each): index for index in INDICES.values() for each in (index.name, index.title)
}
_BY_KEY |= {plain_key(alias): INDICES[name] for alias, name in ALIASES.items()}


@lru_cache(64)
def _parse(text: str) -> Index:
    name, _, expression = (" ".join(part.split()) for part in text.rpartition("="))
    if not name and (published := _BY_KEY.get(plain_key(expression))):
        return published
    with about(f"cannot read the index {text.strip()[:80]!r}"):
        term, used = expressions.parse(expression, {key: i.term for key, i in _BY_KEY.items()})
    name = checked_names([name], "an index")[0] if name else expression
    # Whatever is called NDVI is taken for one.
    return Index(name, expression, term, bool(used) or plain_key(name) in _BY_KEY)
