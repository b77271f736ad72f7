"""Maps and cubes as BGR pictures, each with the facts of its scale."""

from typing import Any

import cv2
import numpy as np

from snapcube.analysis import NO_CLASS, NOT_VALID
from snapcube.backends import to_host
from snapcube.colour import encode_srgb, srgb_matrix
from snapcube.cube import BARELY_LIT, Cube
from snapcube.service.web.maps import Map, percentile

Facts = dict[str, Any]
Span = tuple[float, float]

INVALID_BGR = (255, 0, 255)
_UNDEFINED_BGR = (72, 72, 72)
# The picks' colours, so that a class has that of its example. Any more are spread over the hues.
_INKS = "56b4e9", "ff8a3d", "2fd3a0", "f08fc5", "f0e442", "a99bff", "ff6b6b", "d8dce4"
_GOLDEN_SHARE = 0.382
_RAMP = np.linspace(0, 1, 9, dtype=np.float32)[None]
_METERED_SIDE = 128


def colour_picture(
    cube: Cube, white: np.ndarray | None, span: Span | None
) -> tuple[np.ndarray, Facts]:
    """As an eye that has adapted to the light sees it, so that a white card is white.

    For radiance, that light is `white`, or else has the same power at every wavelength.
    """
    basis = cube.basis
    if cube.quantity == "radiance" and white is not None:
        basis = basis / (white / white.max()).clip(BARELY_LIT)[:, None]
    stride = 1 + max(cube.shape[1:]) // _METERED_SIDE
    to_rgb = srgb_matrix(cube.wavelengths_nm, "reflectance") @ basis
    levels = np.tensordot(to_rgb, to_host(cube.coefficients[:, ::stride, ::stride]), 1).max(0)
    # Only glints may clip, and a small object on black is no glint.
    highlights = max(percentile(levels, 99.5), float(levels.max()) / 8)
    high = span[1] if span else 1.0 if cube.quantity == "reflectance" else highlights
    high = high if high > 1e-30 else 1.0
    picture = Cube(cube.coefficients, basis, cube.wavelengths_nm, "reflectance").rgb(high)
    ramp = _coloured(encode_srgb(_RAMP), None)
    return cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), _scale(levels.clip(0), (0.0, high), ramp, "")


def map_picture(shown: Map, span: Span | None) -> tuple[np.ndarray, Facts]:
    low, high = span = span or shown.span
    picture = _coloured((shown.values - low) / max(high - low, 1e-20), shown.colours)
    paint_over(picture, np.isnan(shown.values), _UNDEFINED_BGR)
    return picture, _scale(shown.values, span, _coloured(_RAMP, shown.colours), shown.unit)


def category_picture(shown: Map, is_validity: bool) -> tuple[np.ndarray, Facts]:
    """The legend gives each category's colour and area."""
    special = {NO_CLASS: (0, 0, 0), NOT_VALID: _UNDEFINED_BGR}
    colours = [special.get(name) or _ink(number) for number, name in enumerate(shown.names)]
    palette = np.zeros((256, 1, 3), np.uint8)
    palette[: len(colours), 0] = [_UNDEFINED_BGR, INVALID_BGR] if is_validity else colours
    labels = shown.values.astype(np.uint8)
    pixels = cv2.calcHist([labels], [0], None, [256], [0, 256]).ravel()
    legend = [
        {
            "name": name,
            "colour": palette[n, 0, ::-1].tolist(),
            "share": pixels[n].item() / labels.size,
        }
        for n, name in enumerate(shown.names)
    ]
    return cv2.applyColorMap(labels, palette), {"legend": legend}


def paint_over(picture: np.ndarray, where: np.ndarray, bgr: tuple[int, int, int]) -> None:
    picture.reshape(-1, 3)[np.flatnonzero(where)] = bgr


def _ink(number: int) -> tuple[int, ...]:
    if number < len(_INKS):
        return tuple(bytes.fromhex(_INKS[number])[::-1])
    hsv = np.array([[[180 * (number * _GOLDEN_SHARE % 1), 230, 170 + 60 * (number % 2)]]], np.uint8)
    return tuple(cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)[0, 0].tolist())


def _coloured(levels: np.ndarray, colours: int | None) -> np.ndarray:
    codes = cv2.convertScaleAbs(np.fmax(np.minimum(levels, 1), 0), alpha=255)
    return cv2.merge([codes] * 3) if colours is None else cv2.applyColorMap(codes, colours)


def _scale(values: np.ndarray, span: Span, ramp: np.ndarray, unit: str) -> Facts:
    """`below` and `above` are the shares of the pixels that the ends clip."""
    low, high = span
    below, above = (int(np.count_nonzero(out)) / out.size for out in (values < low, values > high))
    ends = {"low": low, "high": high, "below": below, "above": above}
    return {"scale": {**ends, "unit": unit, "colours": ramp[0, :, ::-1].tolist()}}
