"""The kinds of camera, and which of them a file holds."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from snapcube.core.errors import SnapcubeError
from snapcube.optics.array.optics import ArrayOptics
from snapcube.optics.base import Optics
from snapcube.optics.coded.optics import CodedOptics
from snapcube.optics.filter_array.optics import FilterArrayOptics
from snapcube.optics.lens.optics import LensOptics, LensRgbOptics, RgbOptics, is_chromatic

_CLASSES: tuple[type[Optics], ...] = (
    *(ArrayOptics, LensOptics, LensRgbOptics, RgbOptics),
    *(CodedOptics, FilterArrayOptics),
)
KINDS = {each.kind: each for each in _CLASSES}
# Readers of these calibration formats infer these kinds. They would misread any other.
INFERRED_SINCE = {"array": 1, "lens": 1, "lens_rgb": 1, "rgb": 1, "cassi": 2}


def optics_from_arrays(arrays: Mapping[str, np.ndarray]) -> Optics:
    """Read the arrays of an optics file, which need not name its kind."""
    if "kind" not in arrays:
        return _inferred(arrays, apertures=1)
    if (kind := str(arrays["kind"])) not in KINDS:
        raise SnapcubeError(
            f"the optics' kind is {kind[:40]!r}, not one of {', '.join(KINDS)}; "
            "correct it, or upgrade snapcube"
        )
    return KINDS[kind].from_arrays(arrays)


def lens_optics(
    wavelengths_nm: ArrayLike,
    response: ArrayLike,
    psf: ArrayLike,
    noise_sigma: ArrayLike,
    apertures: int = 1,
) -> Optics:
    """Of the kind that suits them. Only three views need `apertures` to tell it."""
    values = map(np.asarray, (wavelengths_nm, response, psf, noise_sigma))
    return _inferred(dict(zip(LensOptics.entries, values, strict=True)), apertures)


def on_sensor(optics: Optics, sub_images: int) -> Optics:
    """A sensor's layout tells three apertures from one lens on a colour mosaic."""
    if type(optics) in ((LensRgbOptics, RgbOptics) if sub_images > 1 else (ArrayOptics,)):
        return _inferred(optics.to_arrays(), sub_images)
    return optics


def _inferred(arrays: Mapping[str, np.ndarray], apertures: int) -> Optics:
    if "mask" in arrays:
        return CodedOptics.from_arrays(arrays)
    if "pattern" in arrays:
        return FilterArrayOptics.from_arrays(arrays)
    views = np.shape(arrays.get("response", ()))[:1]
    if views == (1,):
        return LensOptics.from_arrays(arrays)
    if views != (3,) or apertures > 1:
        return ArrayOptics.from_arrays(arrays)
    ordinary = RgbOptics.from_arrays(arrays)
    return LensRgbOptics.from_arrays(arrays) if is_chromatic(ordinary) else ordinary
