"""The parts of a calibration, and the checks on its values."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from snapcube.core.errors import SnapcubeError
from snapcube.optics import Optics
from snapcube.optics.mosaic import BAYER_CELLS, Cell
from snapcube.optics.tiling import Shape, Window

MAX_PIXELS = 2**28
MAX_SIDE = 32_000  # OpenCV warps with 16-bit coordinates
MIN_VIEW_SIDE = 4  # the cubic kernel's width
TYPICAL_LEVEL = 0.2  # of white: the brightness at which a sensor has its optics' noise_sigma


def checked(name: str, value: Any, *shapes: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    """A read-only copy of `value`, which must be finite, fit `dtype` and have one of `shapes`."""
    try:
        given = np.asarray(value)
    except (ValueError, TypeError):
        given = np.asarray(None)
    if given.dtype.kind not in "biuf":
        raise SnapcubeError(f"{name} must hold real numbers")
    if given.shape not in shapes:
        wanted = " or ".join(f"of shape {shape}" if shape else "one number" for shape in shapes)
        raise SnapcubeError(f"{name} must be {wanted}, but has shape {given.shape}")
    with np.errstate(over="ignore", invalid="ignore"):
        values = given.astype(dtype, order="C")
    if values.dtype.kind != "f" and not np.array_equal(values, given):
        raise SnapcubeError(f"{name} must hold {'booleans' if dtype is bool else 'whole numbers'}")
    if not np.isfinite(values).all():
        raise SnapcubeError(f"{name} must be finite, but holds NaN or infinity")
    values.flags.writeable = False
    return values


def positive(
    name: str, value: Any, *shapes: tuple[int, ...], dtype: Any = np.float32
) -> np.ndarray:
    values = checked(name, value, *shapes, dtype=dtype)
    if (values <= 0).any():
        raise SnapcubeError(f"{name} must be above zero")
    return values


def checked_shape(name: str, value: Any) -> Shape:
    """Rows and columns, within what a sensor can have."""
    rows, columns = checked(f"{name} (rows, columns)", value, (2,), dtype=np.int64).tolist()
    if min(rows, columns) < 1 or max(rows, columns) > MAX_SIDE or rows * columns > MAX_PIXELS:
        raise SnapcubeError(
            f"{name} cannot be {rows}×{columns}; each side must be 1 to {MAX_SIDE}, "
            f"with at most {MAX_PIXELS} pixels in all"
        )
    return rows, columns


def bayer_order(name: Any) -> str:
    """A key of `BAYER_CELLS`, from "rggb", "RG" or a pixel format such as "BayerRG12p"."""
    found = re.fullmatch(
        r"(?:BAYER)?([RGB]{2}|[RGB]{4})(?:\d+\w*)?", re.sub(r"[\s_/-]", "", str(name).upper())
    )
    for order in BAYER_CELLS:
        if found and order.startswith(found[1]):
            return order
    raise SnapcubeError(
        f"{str(name)!r} is no Bayer order; give the colours of the frame's first two pixels in its "
        f"first two rows: {', '.join(BAYER_CELLS)}"
    )


def order_on_wire(pixel_format: str | None) -> str | None:
    """The Bayer order that a GenICam pixel format names, if any."""
    found = re.match(r"Bayer(RG|GR|GB|BG)", str(pixel_format))
    return bayer_order(found[1]) if found else None


@dataclass(frozen=True, eq=False)
class Layout:
    """Where the sub-images lie on the sensor, row by row. There may be gaps between the boxes.

    A rotated sub-image gets the box around it, and its homography turns it upright.
    Behind a `mosaic` there is one sub-image, which holds three views: red, green and blue. Behind a
    `pattern` of filters there is one too, with a view for each place, counted from its corner.
    """

    grid: Shape  # rows and columns of sub-images
    boxes: np.ndarray  # (C, 4): x, y, width, height in sensor pixels
    mosaic: str | None = None  # the Bayer order, such as "RGGB", from the sensor's first pixel
    pattern: Shape | None = None  # a filter array's rows and columns

    def __post_init__(self) -> None:
        rows, columns = checked_shape("the layout's grid", self.grid)
        boxes = checked("the layout's boxes", self.boxes, (rows * columns, 4), dtype=np.int32)
        if (boxes[:, :2] < 0).any() or (boxes[:, 2:] < MIN_VIEW_SIDE).any():
            raise SnapcubeError(
                "every sub-image must start on the sensor and be at least "
                f"{MIN_VIEW_SIDE}×{MIN_VIEW_SIDE} pixels; check the frame's size and the layout"
            )
        if self.mosaic is not None:
            object.__setattr__(self, "mosaic", bayer_order(self.mosaic))
            if len(boxes) > 1:
                raise SnapcubeError("a Bayer sensor takes one sub-image; make the layout 1×1")
        if self.pattern is not None:
            object.__setattr__(self, "pattern", pattern := checked_shape("pattern", self.pattern))
            if self.mosaic or len(boxes) > 1:
                raise SnapcubeError("a filter array takes one sub-image, and no Bayer mosaic")
            if (boxes[0, :1:-1] < MIN_VIEW_SIDE * np.array(pattern)).any():
                raise SnapcubeError(
                    f"the frames hold the {pattern[0]}×{pattern[1]} pattern fewer than "
                    f"{MIN_VIEW_SIDE} times each way; choose a larger region, within the filters"
                )
        object.__setattr__(self, "grid", (rows, columns))
        object.__setattr__(self, "boxes", boxes)

    @classmethod
    def even(cls, grid: Shape, sensor_shape: Shape, mosaic: str | None = None) -> "Layout":
        """Equal sub-images with no gaps. Left-over rows and columns go unused."""
        grid = checked_shape("the layout's grid", grid)
        height, width = sensor_shape[0] // grid[0], sensor_shape[1] // grid[1]
        boxes = [(j * width, i * height, width, height) for i, j in np.ndindex(grid)]
        return cls(grid, np.array(boxes), mosaic)

    @property
    def cell(self) -> Cell | None:
        """The view at each of a mosaic's 2×2 places, from the corner of its box."""
        if self.mosaic is None:
            return None
        top, bottom = np.roll(BAYER_CELLS[self.mosaic], self.boxes[0, 1::-1], (0, 1)).tolist()
        return tuple(top), tuple(bottom)

    @property
    def places(self) -> Cell | None:
        """Like `cell`, for a filter array as well."""
        if self.pattern is None:
            return self.cell
        rows, columns = self.pattern
        return tuple(tuple(range(row * columns, (row + 1) * columns)) for row in range(rows))

    @property
    def period(self) -> Shape:
        """So many rows and columns apart, pixels see the same view."""
        return self.pattern or ((2, 2) if self.mosaic else (1, 1))

    @property
    def view_name(self) -> str:
        """For messages."""
        return "filter" if self.pattern else "colour" if self.mosaic else "sub-image"

    @property
    def views(self) -> int:
        return 3 if self.mosaic else len(self.boxes) * self.period[0] * self.period[1]

    @property
    def planes(self) -> list[tuple[int, Window]]:
        """Each regular grid of pixels that see one view, with that view. A mosaic has four."""
        if (cell := self.places) is None:
            return list(enumerate(self.windows))
        ((rows, columns),), (down, across) = self.windows, self.period
        return [
            (
                cell[y][x],
                np.s_[rows.start + y : rows.stop : down, columns.start + x : columns.stop : across],
            )
            for y, x in np.ndindex(down, across)
        ]

    def of_view(self, view: int, image: np.ndarray) -> np.ndarray:
        """Those pixels of a sensor-sized image that measure a view, in one row."""
        return np.concatenate([image[plane].ravel() for its, plane in self.planes if its == view])

    @property
    def windows(self) -> list[Window]:
        """The index that cuts each sub-image out of a frame."""
        return [(slice(y, y + h), slice(x, x + w)) for x, y, w, h in self.boxes.tolist()]


@dataclass(frozen=True)
class NoiseModel:
    """A pixel that is `signal` counts above dark has variance `read² + shot * signal`."""

    read: float  # counts
    shot: float  # counts per electron

    def __post_init__(self) -> None:
        for name in ("read", "shot"):
            value = float(checked(f"the {name} noise", getattr(self, name), (), dtype=float))
            if value < 0:
                raise SnapcubeError(f"the {name} noise cannot be negative")
            object.__setattr__(self, name, value)

    @classmethod
    def matching(cls, optics: Optics, scale: float) -> "NoiseModel":
        """Mostly shot noise, that adds up to the optics' `noise_sigma` on a typical scene."""
        variance = float(np.mean((optics.noise_sigma / scale) ** 2))
        signal = TYPICAL_LEVEL * float(optics.white_levels.mean()) / scale
        return cls(read=(0.25 * variance) ** 0.5, shot=0.75 * variance / signal)
