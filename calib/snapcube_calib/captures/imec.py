"""The calibration file that comes with each of imec's filter arrays, in any of its layouts."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

import numpy as np

from snapcube.calibration.fields import Shape, checked_shape
from snapcube.core.errors import SnapcubeError, about
from snapcube.core.region import Region
from snapcube.optics.base import MAX_VIEWS
from snapcube.storage.arrays import reading
from snapcube.storage.text import read_text

_REMEDY = "copy the maker's file again"
_PLAUSIBLE_NM = 100, 3000


@dataclass(frozen=True)
class SensorFile:
    path: Path
    shape: Shape  # of the whole sensor
    area: Region  # where it has filters; the pattern starts at its corner
    pattern: Shape
    bit_depth: int | None
    wavelengths_nm: np.ndarray  # (n,)
    response: np.ndarray  # (C, n), row by row, through the camera's other filters too


class _PlainXml(TreeBuilder):
    def doctype(self, *_: str) -> None:
        raise SnapcubeError(
            "it declares a document type, as files with entities do and imec's do not; "
            "use the maker's own file"
        )


def read_sensor_file(path: Path) -> SensorFile:
    with reading(path):
        text = read_text(path).strip()
    with about(path):
        parser = XMLParser(target=_PlainXml())
        try:
            parser.feed(text)
            root = parser.close()
        except ParseError as error:
            raise SnapcubeError(f"it is damaged, or is no XML ({error}); {_REMEDY}") from error
        if root.tag != "sensor_calibration":
            raise SnapcubeError(
                f"it holds <{root.tag[:40]}>, not imec's <sensor_calibration>; for another maker's "
                "sensor, give pattern and a table of curves"
            )
        return _sensor(root, path)


def _sensor(root: Element, path: Path) -> SensorFile:
    filters = _child(root, "filter_info")
    zone, *others = filters.findall("filter_zones/filter_zone") or [filters]
    pixels = _whole(zone, "filter_height"), _whole(zone, "filter_width")
    if others or zone.get("layout", "").upper() != "MOSAIC" or pixels != (1, 1):
        raise SnapcubeError(
            "its sensor has stripes or tiles of filters, not one mosaic with a filter on each "
            "pixel; snapcube cannot use it"
        )
    sides = [_whole(root, f"sensor_info/{n}_px", f"sensor_info/{n}") for n in ("height", "width")]
    shape = checked_shape("the sensor", sides)
    keys = "offset_x", "offset_y", "width", "height"
    area = Region(*(_whole(zone, f"filter_area/{key}") for key in keys))
    pattern = _whole(zone, "pattern_height"), _whole(zone, "pattern_width")
    if area.x + area.width > shape[1] or area.y + area.height > shape[0]:
        raise SnapcubeError(f"its filter area, {area}, runs off its sensor; {_REMEDY}")
    if min(pattern) < 1 or not 1 < pattern[0] * pattern[1] <= MAX_VIEWS:
        raise SnapcubeError(
            f"its pattern is {pattern[0]}×{pattern[1]}, not of 2 to {MAX_VIEWS} filters; {_REMEDY}"
        )
    nm, response = _responses(zone, _child(filters, "calibration_info"), pattern)
    parts = root.findall("system_info/optical_components/optical_component")
    for part in parts + filters.findall("rejection_filter"):
        values = _numbers(part, "response", "filter_response")
        response *= np.interp(nm, _wavelengths(part, len(values)), values.clip(0))
    if not (response.sum(1) > 0).all():
        raise SnapcubeError(f"its band {response.sum(1).argmin()} passes no light; {_REMEDY}")
    depths = "sensor_info/bit_depth", "sensor_info/input_bpp", "*/calibration_info/bit_depth"
    bits = _whole(root, *depths) if any(map(root.findall, depths)) else None
    return SensorFile(path, shape, area, pattern, bits, nm, response)


def _responses(zone: Element, info: Element, pattern: Shape) -> tuple[np.ndarray, np.ndarray]:
    """The measured curves. The oldest layout also has a fit of their peaks, without crosstalk."""
    bands, count = zone.findall("bands/band"), pattern[0] * pattern[1]
    places = [band.get("index", band.get("pattern_position_index", "")).strip() for band in bands]
    if sorted(places) != sorted(map(str, range(count))):
        raise SnapcubeError(
            f"its {len(bands)} bands are not those numbered 0 to {count - 1}, which its "
            f"{pattern[0]}×{pattern[1]} pattern needs; {_REMEDY}"
        )
    curves = [
        _numbers(bands[places.index(str(place))], "response", "response_composition")
        for place in range(count)
    ]
    if len({len(curve) for curve in curves}) > 1:
        raise SnapcubeError(f"its bands' curves differ in length; {_REMEDY}")
    return _wavelengths(info, len(curves[0])), np.array(curves).clip(0)


def _wavelengths(owner: Element, count: int) -> np.ndarray:
    """Listed one by one, or as a range in even steps."""
    if owner.find("sample_points_nm") is not None:
        nm = _numbers(owner, "sample_points_nm")
    else:
        names = "wavelength_range_{}_nm", "measurement_range_{}_nm", "wavelength_{}_nm"
        ends = (_numbers(owner, *(name.format(end) for name in names)) for end in ("start", "end"))
        first, last = (float(end[0]) for end in ends)
        nm = np.linspace(first, last, count)
    is_plausible = _PLAUSIBLE_NM[0] <= nm[0] < nm[-1] <= _PLAUSIBLE_NM[1]
    if len(nm) != count or not is_plausible or (np.diff(nm) <= 0).any():
        raise SnapcubeError(f"the wavelengths of its <{owner.tag}> fit no curve; {_REMEDY}")
    return nm


def _child(owner: Element, *names: str) -> Element:
    """Layouts differ in what they call it."""
    for name in names:
        if (found := owner.find(name)) is not None:
            return found
    raise SnapcubeError(f"its <{owner.tag}> lacks <{names[0]}>; {_REMEDY}")


def _numbers(owner: Element, *names: str) -> np.ndarray:
    element = _child(owner, *names)
    words = element.get("values", "".join(element.itertext())).replace(",", " ").split()
    try:
        values, stated = np.array(words, float), int(element.get("nr_elements", len(words)))
    except ValueError:
        values, stated = np.empty(0), 0
    if not (0 < len(values) == stated and np.isfinite(values).all()):
        raise SnapcubeError(
            f"a <{element.tag}> in it does not hold the numbers that it should; {_REMEDY}"
        )
    return values


def _whole(owner: Element, *names: str) -> int:
    value, *more = _numbers(owner, *names)
    if more or value % 1 or not 0 <= value < 2**31:
        raise SnapcubeError(f"its <{names[0]}> is not a whole number; {_REMEDY}")
    return int(value)
