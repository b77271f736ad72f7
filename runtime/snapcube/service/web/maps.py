"""The maps that the viewer shows of a cube, as numbers."""

from dataclasses import dataclass

import cv2
import numpy as np

from snapcube.analysis import NO_CLASS, NOT_VALID, ClassSet, Index, spectral_angle
from snapcube.core.errors import SnapcubeError
from snapcube.cube import Cube
from snapcube.figure import parallax_span
from snapcube.service.web.view import View

_TOO_DARK = 0.02  # of the highlights; below it a ratio or an angle is noise
_SAMPLED = 20_011


@dataclass(frozen=True)
class Map:
    label: str
    values: np.ndarray  # NaN where there is none
    span: tuple[float, float] = (0.0, 1.0)
    colours: int | None = cv2.COLORMAP_VIRIDIS  # None is grey
    unit: str = ""
    about: str = ""
    bands_nm: tuple[float, ...] = ()  # the few that it is made of
    names: tuple[str, ...] = ()  # for a map of categories, which `values` index


def map_of(view: View, cube: Cube, reference: np.ndarray | None, classes: ClassSet | None) -> Map:
    """Raises what the user must do first. `reference` is the spectrum that angles start from."""
    if view.mode == "band":
        values = cube.band(view.band_nm)
        high = 1.0 if cube.quantity == "reflectance" else percentile(values, 99.5)
        return Map("", values, (0.0, high), None, bands_nm=(view.band_nm,))
    if view.mode == "ratio":
        above, below = cube.band(view.band_nm), cube.band(view.over_nm)
        values = np.divide(above, below, out=np.full_like(above, np.nan), where=_lit(below))
        return Map("ratio", values, _usual(values), bands_nm=(view.band_nm, view.over_nm))
    if view.mode == "angle":
        if reference is None:
            raise SnapcubeError("click or drag on the picture to pick the spectrum to compare with")
        values = spectral_angle(cube, reference)
        brightness = Cube(cube.coefficients, cube.basis.mean(0, keepdims=True), np.zeros(1)).band(0)
        values[~_lit(brightness)] = np.nan
        return Map("angle", values, (0.0, percentile(values, 98)), unit="°")
    if view.mode == "index":
        values = (index := Index.parse(view.index)).of(cube)
        about = f"{index.title}: {index.expression}. {index.source}" if index.title else ""
        unit = index.unit and f" {index.unit}"
        return Map(index.name, values, index.span or _usual(values), unit=unit, about=about)
    if view.mode == "classes":
        if classes is None:
            raise SnapcubeError("drag over an example of each class, then press Use the picks")
        labels, count = classes.of(cube), len(classes.names)
        values = np.where(labels >= 0, labels, np.where(cube.valid, count, count + 1))
        return Map("class", values, names=(*classes.names, NO_CLASS, NOT_VALID))
    if view.mode == "validity":
        return Map("pixel", (~cube.valid).view(np.uint8), names=("valid", NOT_VALID))
    if view.mode == "parallax":
        if cube.parallax is None:
            raise SnapcubeError("this camera has no parallax, which takes several lenses")
        return Map("parallax", cube.parallax, parallax_span(sample(cube.parallax)), unit=" px")
    if cube.uncertainty is None:
        raise SnapcubeError("this cube has no uncertainty map")
    span = 0.0, percentile(cube.uncertainty, 99.5)
    return Map("uncertainty", cube.uncertainty, span, cv2.COLORMAP_MAGMA)


def sample(values: np.ndarray) -> np.ndarray:
    return values.ravel()[:: 1 + values.size // _SAMPLED]


def percentile(values: np.ndarray, percent: float) -> float:
    known = (some := sample(values))[np.isfinite(some)]
    return float(np.percentile(known, percent)) if known.size else 0.0


def _usual(values: np.ndarray) -> tuple[float, float]:
    return percentile(values, 2), percentile(values, 98)


def _lit(brightness: np.ndarray) -> np.ndarray:
    return brightness > max(_TOO_DARK * percentile(brightness, 99.5), 1e-20)
