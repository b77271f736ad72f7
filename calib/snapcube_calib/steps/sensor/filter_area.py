"""Where a filter array's pattern lies in the frames, which may be a region of the sensor."""

import re
from dataclasses import astuple

import numpy as np

from snapcube.calibration import Layout
from snapcube.calibration.fields import Shape
from snapcube.core.errors import SnapcubeError
from snapcube_calib.captures.folder import Captures

_LONGEST_PERIOD, _PATCH = 16, 256  # pixels
_CLEARLY = 2.0  # times the difference between pixels that are a true period apart


def filter_layout(captures: Captures, shape: Shape) -> Layout:
    """The box is the part of the frames that has filters."""
    boxes, sensor = captures.description.boxes, captures.sensor_file
    start, end = np.zeros(2, int), np.array(shape[::-1])
    limits = [np.reshape(astuple(box), (2, 2)) for box in boxes or []]
    if sensor:
        limits.append(np.reshape(astuple(sensor.area), (2, 2)) - [_offset(captures, shape), (0, 0)])
    for corner, size in limits:
        start, end = np.maximum(start, corner), np.minimum(end, corner + size)
    return Layout((1, 1), np.array([[*start, *(end - start)]]), pattern=captures.pattern)


def pattern_shift(captures: Captures, layout: Layout, shape: Shape) -> Shape:
    """Rows and columns, from the place where the maker's pattern starts to the box's corner."""
    sensor = captures.sensor_file
    origin = (sensor.area.x, sensor.area.y) if sensor else (0, 0)
    across, down = layout.boxes[0, :2] + _offset(captures, shape) - origin
    return int(down), int(across)


def _offset(captures: Captures, shape: Shape) -> Shape:
    """The x and y on the sensor of the frames' first pixel."""
    sensor, readout = captures.sensor_file, captures.readout or ""
    if changed := re.search(r"(Binning|Decimation|Reverse)\w*", readout):
        raise SnapcubeError(
            f"the frames were read out with {changed[0]}, which mixes or moves the filters; turn "
            "it off, and capture them again"
        )
    found = re.match(r"OffsetX=(\d+) OffsetY=(\d+)", readout)
    recorded, given = found and (int(found[1]), int(found[2])), captures.description.offset
    if recorded and given not in (None, recorded):
        raise SnapcubeError(f"the frames were read out with {readout}; correct or remove offset")
    offset = recorded or given
    if sensor is None:
        return offset or (0, 0)
    size, whole = (f"{width}×{height}" for height, width in (shape, sensor.shape))
    if offset is None and shape == (sensor.area.height, sensor.area.width):
        return sensor.area.x, sensor.area.y
    x, y = offset or (0, 0)
    if x + shape[1] > sensor.shape[1] or y + shape[0] > sensor.shape[0]:
        raise SnapcubeError(
            f"frames of {size} pixels from {x},{y} do not fit the {whole} sensor of "
            f"{sensor.path.name}; use this camera's own file, and check offset"
        )
    if offset is None and shape != sensor.shape:
        raise SnapcubeError(
            f"the frames are {size} pixels, but the sensor of {sensor.path.name} is {whole}; for a "
            "region of it, give OffsetX and OffsetY as offset: [x, y], and otherwise use this "
            "camera's own file"
        )
    return x, y


def evened(flat_field: np.ndarray, layout: Layout) -> np.ndarray:
    """The flat field as a sensor without filters would see it. Refuses another pattern."""
    _check_period(flat_field[layout.windows[0]], layout.pattern or (1, 1))
    even = flat_field.copy()
    levels = [np.quantile(flat_field[plane], 0.9) for _, plane in layout.planes]
    for (_, plane), level in zip(layout.planes, levels, strict=True):
        even[plane] *= max(levels) / max(level, 1)
    return even


def _check_period(image: np.ndarray, pattern: Shape) -> None:
    top, left = (max(side - _PATCH, 0) // 2 for side in image.shape)
    patch, found, fits = image[top : top + _PATCH, left : left + _PATCH], [], True
    for lines, period in zip((patch, patch.T), pattern, strict=True):
        steps = range(1, max(min(_LONGEST_PERIOD, len(lines) // 2), period) + 1)
        changes = np.array([np.median(np.abs(lines[step:] - lines[:-step])) for step in steps])
        alike = changes <= _CLEARLY * changes.min() + 0.01 * np.median(patch)
        found.append(1 + alike.argmax())
        fits &= alike[period - 1]
    if not fits:
        raise SnapcubeError(
            f"the frames' filters repeat every {found[0]}×{found[1]} pixels, not every "
            f"{pattern[0]}×{pattern[1]}; use this camera's own sensor file, or correct pattern"
        )
