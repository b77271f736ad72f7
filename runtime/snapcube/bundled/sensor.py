"""A simulated 12-bit sensor of any size, with the faults of a real one."""

import math
from dataclasses import replace

import cv2
import numpy as np

from snapcube.calibration import Calibration, Layout
from snapcube.calibration.fields import Shape, checked_shape
from snapcube.optics import Optics
from snapcube.optics.tiling import squarest_grid

BIT_DEPTH = 12
BLACK_COUNTS = 128  # high enough that read noise is never clipped at zero
WHITE_COUNTS = 3400  # above dark, for a scene of 1 at the brightest pixel
EXPOSURE_US = 10_000.0
DEFAULT_VIEW_SIDE = 256

_BAD_FRACTION = 1e-4
_VIGNETTING = 0.08  # light lost at the middle of a sub-image's edge
_MISALIGNMENT = 4.0  # pixels that a sub-image may shift; its corners move up to half as far again
_PATTERN_SIDE = 251


def simulated_calibration(
    optics: Optics, frame_shape: Shape | None = None, mosaic: str | None = None
) -> Calibration:
    """The same optics and shape always give the same sensor."""
    is_array = optics.pattern != (1, 1)
    grid = squarest_grid(1 if mosaic or is_array else optics.channels)
    if frame_shape is None:
        height, width = optics.view_shape((DEFAULT_VIEW_SIDE, DEFAULT_VIEW_SIDE))
        frame_shape = grid[0] * optics.pattern[0] * height, grid[1] * optics.pattern[1] * width
    shape = checked_shape("the frame's shape", frame_shape)
    layout = Layout.even(grid, shape, mosaic)
    if is_array:  # its filters cover whole cells
        whole = np.subtract(shape, np.mod(shape, optics.pattern))
        layout = replace(Layout.even(grid, tuple(whole)), pattern=optics.pattern)
    width, height = layout.boxes[0, 2:].tolist()
    # Recordings outlive NumPy releases, and only the legacy generator promises the same stream.
    rng = np.random.RandomState(0)

    dark = _pattern(rng, BLACK_COUNTS, 1.5, shape)
    flat = _pattern(rng, 1, 0.01, shape)
    down, across = (np.linspace(-1, 1, side, dtype=np.float32) ** 2 for side in (height, width))
    vignette = 1 - _VIGNETTING * (down[:, None] + across)
    for window in layout.windows:
        flat[window] *= vignette * rng.uniform(0.9, 1.1)
    bad = np.zeros(shape, bool)
    bad.flat[rng.randint(bad.size, size=math.ceil(_BAD_FRACTION * bad.size))] = True
    dark[bad] = 2**BIT_DEPTH - 1
    homographies = [np.eye(3)] + [_misalignment(rng, width, height) for _ in layout.windows[1:]]
    return Calibration(
        optics=optics,
        sensor_shape=shape,
        bit_depth=BIT_DEPTH,
        layout=layout,
        scale=optics.peak_white / WHITE_COUNTS,
        dark=dark,
        flat=flat,
        bad_pixels=bad,
        homographies=np.array(homographies),
        exposure_us=EXPOSURE_US,
        notes="A simulated sensor.",
    )


def _pattern(rng: np.random.RandomState, mean: float, sigma: float, shape: Shape) -> np.ndarray:
    """Fixed-pattern noise. Repeating one tile is far quicker than drawing every pixel."""
    tile = rng.normal(mean, sigma, (_PATTERN_SIDE, _PATTERN_SIDE)).astype(np.float32)
    return np.tile(tile, [-(-side // _PATTERN_SIDE) for side in shape])[: shape[0], : shape[1]]


def _misalignment(rng: np.random.RandomState, width: int, height: int) -> np.ndarray:
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (width - 1, height - 1)
    reach = min(_MISALIGNMENT, min(width, height) / 64)
    moved = corners + reach * (rng.uniform(-1, 1, 2) + rng.uniform(-0.5, 0.5, (4, 2)))
    return cv2.getPerspectiveTransform(corners.astype(np.float32), moved.astype(np.float32))
