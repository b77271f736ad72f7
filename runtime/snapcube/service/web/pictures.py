"""The viewer's messages: a picture, with the numbers that go beside it."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import cv2
import numpy as np

from snapcube.analysis import ClassSet, Regions
from snapcube.core.errors import SnapcubeError
from snapcube.core.region import Region
from snapcube.cube import FLAGS, Cube
from snapcube.service.loop.captures import Capture
from snapcube.service.web.maps import Map, map_of
from snapcube.service.web.messages import pack
from snapcube.service.web.painting import (
    INVALID_BGR,
    Facts,
    category_picture,
    colour_picture,
    map_picture,
    paint_over,
)
from snapcube.service.web.raw_view import raw_picture
from snapcube.service.web.selection import Selection
from snapcube.service.web.view import View

_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 90]
_JPEG += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
_EXACT_PIXELS = 256**2  # a picture this small is magnified on screen, and so would JPEG's blocks be


@dataclass(frozen=True)
class Subject:
    """What a view is drawn from. Beside a live raw frame, `cube` is only the latest."""

    capture: Capture | None
    cube: Cube | None
    classes: ClassSet | None = None
    facts: Facts = field(default_factory=dict)  # for the header


def render(view: View, subject: Subject) -> bytes:
    """A map that cannot be drawn gives a prompt over the colour picture, to act on it there."""
    header: Facts = {"mode": view.mode, "serial": view.serial, **subject.facts}
    capture, cube = subject.capture, subject.cube
    flags = cube.info.get("flags", ()) if cube else ()
    try:
        if capture and (view.mode == "raw" or cube is None):
            picture, facts = raw_picture(view, capture)
            facts |= {"mode": "raw", "quantity": cube and cube.quantity}
            if cube is None and any(each["saturated"] for each in facts["apertures"]):
                flags = ["saturated"]
        else:
            picture, facts = _cube_picture(view, subject)
    except SnapcubeError as error:
        return pack(header | {"problem": str(error)})
    header |= facts | {"flags": [FLAGS.get(flag, (flag, "")) for flag in flags]}
    if "legend" in facts or math.prod(picture.shape[:2]) <= _EXACT_PIXELS:
        return pack(header, cv2.imencode(".png", picture)[1])
    return pack(header, cv2.imencode(".jpg", picture, _JPEG)[1])


def render_pointer(view: View, subject: Subject) -> bytes:
    """For a view in which only the pointer has moved."""
    assert subject.cube is not None
    spectra = _spectra(subject.cube, view.probes[view.reference :][:1])["spectra"]
    pointer = _under_pointer(view, subject, _reference(view, spectra))
    return pack({"is_same": True, "serial": view.serial, "pointer": pointer})


def _cube_picture(view: View, subject: Subject) -> tuple[np.ndarray, Facts]:
    cube = subject.cube
    assert cube is not None
    _, height, width = cube.shape
    facts = _spectra(cube, view.probes)
    reference = _reference(view, facts["spectra"])
    facts |= {
        "info": cube.info,
        "invalid_fraction": cube.invalid_fraction,
        "size": [width, height],
        "quantity": cube.quantity,
        "wavelengths_nm": cube.wavelengths_nm.tolist(),
        "pointer": _under_pointer(view, subject, reference),
    }
    if (binning := min(math.ceil(max(height, width) / view.longest_side), height, width)) > 1:
        cube = Selection(binning=binning).of(cube)
    shown = None
    try:
        shown = None if view.mode == "rgb" else map_of(view, cube, reference, subject.classes)
    except SnapcubeError as error:
        facts["prompt"] = str(error)
    if shown is None:
        calibration = subject.capture and subject.capture.calibration()
        white = calibration.white_reference if calibration else None
        picture, scale = colour_picture(cube, white, view.scale if view.mode == "rgb" else None)
        facts |= scale if view.mode == "rgb" else {}
    else:
        picture, scale = (
            category_picture(shown, view.mode == "validity")
            if shown.names
            else map_picture(shown, view.scale)
        )
        facts |= scale | {"about": shown.about}
    if view.mark_invalid:
        paint_over(picture, ~cube.valid, INVALID_BGR)
    return picture, facts


def _spectra(cube: Cube, probes: Iterable[Region]) -> Facts:
    """As a log reads them. A probe with no valid pixel gives its guess, and is listed as one."""
    found: Facts = {"spectra": {}, "intervals": {}, "guesses": []}
    for probe in probes:
        with suppress(SnapcubeError):  # it is outside this picture
            (reading,) = Regions({(name := str(probe)): probe}).measure(cube)
            spectrum = reading.spectrum if reading.valid_pixels else cube.spectrum(probe.window)
            found["spectra"][name] = spectrum.tolist()
            if not reading.valid_pixels:
                found["guesses"].append(name)
            elif reading.interval is not None and np.isfinite(reading.interval).all():
                found["intervals"][name] = reading.interval.tolist()
    return found


def _reference(view: View, spectra: Facts) -> np.ndarray | None:
    chosen = str(view.probes[view.reference]) if view.reference < len(view.probes) else ""
    return np.array(spectra[chosen], np.float32) if chosen in spectra else None


def _under_pointer(view: View, subject: Subject, reference: np.ndarray | None) -> Facts | None:
    """From the full cube, however much the picture is reduced."""
    cube = subject.cube
    assert cube is not None
    if view.pointer is None or np.any(np.greater_equal(view.pointer, cube.shape[:0:-1])):
        return None
    pixel = Selection(region=Region(*view.pointer, 1, 1)).of(cube)
    spectrum, is_valid = pixel.spectrum().tolist(), bool(pixel.valid.all())
    facts = {"at": view.pointer, "spectrum": spectrum, "is_valid": is_valid}
    with suppress(SnapcubeError):  # the picture's prompt says why
        if view.mode != "rgb":
            facts |= _value(map_of(view, pixel, reference, subject.classes))
    return facts


def _value(shown: Map) -> Facts:
    value = shown.values.item()
    value = shown.names[value] if shown.names else value if math.isfinite(value) else None
    return {"label": shown.label, "value": value, "bands_nm": shown.bands_nm}
