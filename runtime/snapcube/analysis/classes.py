"""Classes by spectral angle: a pixel goes to the spectrum nearest in shape, however bright."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel

from snapcube.analysis.bands import band_samples, measured_bands, way_to_reflectance
from snapcube.analysis.maps import as_region, pixel_map
from snapcube.analysis.names import checked_names
from snapcube.backends import Array, namespace
from snapcube.backends.spectra import lengths, map_bands, nearest_direction, product
from snapcube.core.errors import SnapcubeError, about
from snapcube.core.region import Region
from snapcube.core.validation import validated
from snapcube.storage.arrays import reading
from snapcube.storage.atomic import atomic_path
from snapcube.storage.text import read_text

if TYPE_CHECKING:
    from snapcube.cube import Cube

VERSION, VERSION_ENTRY = 1, "snapcube_classes"
DEFAULT_MAX_ANGLE_DEG = 10.0
MAX_CLASSES = 250
NO_CLASS, NOT_VALID = "none of them", "not valid"

_SLACK_NM = 2.0  # a spectrometer's table may start at 400.3 nm


class _Entry(BaseModel):
    name: str
    spectrum: list[float]


class _Saved(BaseModel):
    quantity: str
    max_angle_deg: float
    wavelengths_nm: list[float]
    classes: list[_Entry]


class ClassSet:
    """Named spectra, and the largest angle at which a pixel still belongs to one."""

    names: tuple[str, ...]
    spectra: np.ndarray  # (classes, B), read-only
    wavelengths_nm: np.ndarray
    quantity: str
    max_angle_deg: float

    def __init__(
        self,
        spectra: Mapping[str, ArrayLike],
        wavelengths_nm: ArrayLike,
        quantity: str = "reflectance",
        max_angle_deg: float = DEFAULT_MAX_ANGLE_DEG,
    ) -> None:
        if not 0 < len(spectra) <= MAX_CLASSES:
            raise SnapcubeError(f"give 1 to {MAX_CLASSES} classes, not {len(spectra)}")
        if not isinstance(max_angle_deg, Real) or not 0 < max_angle_deg <= 90:
            raise SnapcubeError(f"the angle is above 0 and up to 90 degrees, not {max_angle_deg!r}")
        if quantity not in ("radiance", "reflectance"):
            raise SnapcubeError(f"quantity must be radiance or reflectance, not {quantity!r}")
        self.names = checked_names(spectra, "a class")
        if taken := {NO_CLASS, NOT_VALID} & {name.casefold() for name in self.names}:
            raise SnapcubeError(f"{taken.pop()!r} is for pixels in no class; choose another name")
        grid = self.wavelengths_nm = _numbers(wavelengths_nm)
        if grid.ndim != 1 or len(grid) < 2 or not (np.diff(grid) > 0).all() or np.isinf(grid).any():
            raise SnapcubeError("classes need two wavelengths or more, which increase")
        self.spectra = np.stack([_spectrum(n, each, len(grid)) for n, each in spectra.items()])
        self.spectra.flags.writeable = grid.flags.writeable = False
        self.quantity, self.max_angle_deg = quantity, float(max_angle_deg)

    def __repr__(self) -> str:
        return f"<ClassSet of {', '.join(self.names)}, within {self.max_angle_deg:g}°>"

    @classmethod
    def from_cube(
        cls, cube: Cube, examples: Mapping[str, Any], max_angle_deg: float = DEFAULT_MAX_ANGLE_DEG
    ) -> ClassSet:
        """Each class is a spectrum in the cube's bands, a region of it, or a list of regions.

        Regions give the mean of their valid pixels. They may be any that `cube.spectrum` takes.
        """
        if not isinstance(examples, Mapping):
            raise SnapcubeError('give classes by name, as in {"leaf": spectrum, "soil": region}')
        spectra = {name: _example(cube, name, each) for name, each in examples.items()}
        return cls(spectra, cube.wavelengths_nm, cube.quantity, max_angle_deg)

    def with_max_angle(self, degrees: float) -> ClassSet:
        spectra = dict(zip(self.names, self.spectra, strict=True))
        return ClassSet(spectra, self.wavelengths_nm, self.quantity, degrees)

    def objection(
        self, wavelengths_nm: np.ndarray, quantity: str, info: Mapping[str, Any] | None = None
    ) -> str | None:
        """Why such a cube cannot be classified, or None. `info` names any guessed bands."""
        try:
            self._directions(np.asarray(wavelengths_nm), quantity, info)
        except SnapcubeError as error:
            return str(error)
        return None

    def of(self, cube: Cube, region: Region | str | None = None) -> np.ndarray:
        """(H, W) int16: each pixel's place in `names`; -1 if it is near none, or is not valid."""
        used, directions = self._directions(cube.wavelengths_nm, cube.quantity, cube.info)
        least = math.cos(math.radians(self.max_angle_deg))
        nearest = partial(nearest_direction, directions=directions, least_cosine=least)
        return pixel_map(cube, used, nearest, -1, region)

    def areas(self, labels: np.ndarray, valid: np.ndarray) -> dict[str, int]:
        """The pixels of each class, then the valid ones of none, then those that are not valid."""
        areas = {name: int(np.count_nonzero(labels == n)) for n, name in enumerate(self.names)}
        sound = int(np.count_nonzero(valid))
        return areas | {NO_CLASS: sound - sum(areas.values()), NOT_VALID: valid.size - sound}

    def _directions(
        self, grid: np.ndarray, quantity: str, info: Mapping[str, Any] | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The bands that are compared, and each class in them, at length 1."""
        known = self.wavelengths_nm
        measured = measured_bands(grid, info)
        used = measured & (grid >= known[0] - _SLACK_NM) & (grid <= known[-1] + _SLACK_NM)
        if used.sum() < max(2, measured.sum() / 2):
            raise SnapcubeError(
                f"the classes cover {known[0]:g} to {known[-1]:g} nm, too few of this cube's "
                f"measured bands, from {grid[0]:g} to {grid[-1]:g} nm; mark them with this camera"
            )
        if quantity != self.quantity:
            remedy = way_to_reflectance(info) if quantity == "radiance" else "switch that off"
            raise SnapcubeError(
                f"the classes are of {self.quantity}, and this cube holds {quantity}; "
                f"mark them again, or {remedy}"
            )
        samples = band_samples(known, grid)[used]
        spectra = np.array([np.interp(samples, known, each).mean(1) for each in self.spectra])
        if not (norms := np.linalg.norm(spectra, axis=1)).all():
            name = self.names[norms.argmin()]
            raise SnapcubeError(f"the class {name!r} is black in this cube's bands; remove it")
        return np.flatnonzero(used), (spectra / norms[:, None]).astype(np.float32)

    def to_json(self) -> str:
        pairs = zip(self.names, self.spectra.tolist(), strict=True)
        saved = _Saved(
            quantity=self.quantity,
            max_angle_deg=self.max_angle_deg,
            wavelengths_nm=self.wavelengths_nm.tolist(),
            classes=[_Entry(name=name, spectrum=spectrum) for name, spectrum in pairs],
        )
        return json.dumps({VERSION_ENTRY: VERSION, **saved.model_dump()}) + "\n"

    @classmethod
    def from_json(cls, text: str) -> ClassSet:
        try:
            entries = json.loads(text)
            is_newer = entries[VERSION_ENTRY] > VERSION
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise SnapcubeError("it is no class set, or is damaged; save the set again") from error
        if is_newer:
            raise SnapcubeError(
                f"it is in class set format {entries[VERSION_ENTRY]}, and this snapcube reads up "
                f"to {VERSION}; upgrade snapcube"
            )
        saved = validated(_Saved, entries, "the class set is damaged")
        checked_names([each.name for each in saved.classes], "a class")
        spectra = {each.name: each.spectrum for each in saved.classes}
        return cls(spectra, saved.wavelengths_nm, saved.quantity, saved.max_angle_deg)

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write it as JSON."""
        with atomic_path(path, overwrite) as temporary:
            temporary.write_text(self.to_json())

    @classmethod
    def load(cls, path: str | Path) -> ClassSet:
        with reading(path := Path(path)):
            text = read_text(path)
        with about(path):
            return cls.from_json(text)


def spectral_angle(cube: Cube, spectrum: ArrayLike) -> np.ndarray:
    """(H, W) float32 degrees from a spectrum in the cube's bands. NaN where not valid, or black."""
    only = ClassSet({"the reference": spectrum}, cube.wavelengths_nm, cube.quantity)
    used, direction = only._directions(cube.wavelengths_nm, cube.quantity, cube.info)

    def angle(bands: Array) -> Array:
        xp, cosine = namespace(bands), product(direction, bands)[0, :] / lengths(bands)
        return xp.acos(xp.clip(cosine, -1.0, 1.0)) * (180 / math.pi)

    return pixel_map(cube, used, partial(map_bands, function=angle), math.nan)


def _numbers(values: ArrayLike) -> np.ndarray:
    try:
        with np.errstate(over="ignore"):
            return np.array(values, np.float32)
    except (TypeError, ValueError):
        return np.array(np.nan)


def _spectrum(name: str, values: ArrayLike, bands: int) -> np.ndarray:
    spectrum = _numbers(values)
    if spectrum.shape != (bands,) or not np.isfinite(spectrum).all():
        raise SnapcubeError(f"the spectrum of {name!r} must be {bands} finite values, one a band")
    if spectrum.max() <= 0:
        raise SnapcubeError(f"the spectrum of {name!r} is black; take it from a lit surface")
    return spectrum


def _is_region(given: Any) -> bool:
    if isinstance(given, tuple):
        return len(given) == 2 and all(isinstance(each, Integral | slice) for each in given)
    return isinstance(given, Region | str) or (isinstance(given, np.ndarray) and given.ndim == 2)


def _example(cube: Cube, name: str, given: Any) -> ArrayLike:
    regions = given if isinstance(given, list) else [given]
    if not regions or not all(map(_is_region, regions)):
        return given
    mask = np.zeros(cube.shape[1:], bool)
    with about(f"the class {name!r}"):
        for region in regions:
            if isinstance(region, Region | str):
                as_region(region).cut(mask)[...] = True
            else:
                cube.spectrum(region)  # it refuses a region that is not in the cube
                mask[region if isinstance(region, tuple) else region != 0] = True
        if not (mask := mask & cube.valid).any():
            raise SnapcubeError("none of its pixels is valid; mark a place that is not clipped")
    return cube.spectrum(mask)
