"""The raw view, for aligning and focusing a camera. It needs no calibration."""

import math
from typing import Any

import cv2
import numpy as np

from snapcube.calibration import Layout
from snapcube.colour import encode_srgb
from snapcube.service.loop.captures import Capture
from snapcube.service.web.view import View

HISTOGRAM_BINS = 64
_FOCUS_SIDE = 512
_BINOMIAL = np.array([1, 4, 6, 4, 1], np.float32) / 16
_SLOPE = np.convolve(_BINOMIAL, np.array([1, -1], np.float32))
_CURVATURE = np.array([1, 0, -2, 0, 1], np.float32) / 6**0.5  # within one colour of a mosaic
_MEDIAN_OF_NORMAL = 0.6745  # of its magnitude
_GLINT_LEVEL = 1.15
_DARK_BLOCK = 16  # pixels: wider than a blur near focus
_SATURATED_BGR = (60, 40, 255)


def raw_picture(view: View, capture: Capture) -> tuple[np.ndarray, dict[str, Any]]:
    """The whole sensor, or with `view.zoom` the same spot of every sub-image at full size."""
    frame = capture.frame
    if (calibration := capture.calibration()) and (checked := capture.checked()):
        counts, clipped = checked
        full_scale, layout = calibration.full_scale, calibration.layout
    else:
        counts, layout = frame.raw, Layout.even(view.grid, frame.raw.shape)
        full_scale = 2 ** (frame.bit_depth or (8 if counts.itemsize == 1 else 16)) - 1
        clipped = counts >= full_scale
    size = np.floor_divide(view.zoom_size, layout.grid[::-1]) if view.zoom else _FOCUS_SIDE
    spots = _spots(layout, view.zoom or (0.5, 0.5), size)
    dark = calibration.dark if calibration else np.broadcast_to(_darkest(counts), counts.shape)
    plane = tuple(np.s_[::side] for side in layout.pattern or (1, 1))  # one filter's pixels
    apertures = [
        {
            "focus": focus_score((counts[spot] - dark[spot])[plane], clipped[spot][plane]),
            "saturated": float(np.count_nonzero(clipped[window]) / clipped[window].size),
            "histogram": _histogram(counts[window], full_scale),
        }
        for window, spot in zip(layout.windows, spots, strict=True)
    ]
    if view.zoom:
        counts, clipped = (_tiled(image, spots, layout.grid) for image in (counts, clipped))
        layout = Layout.even(layout.grid, counts.shape)
    facts = {
        "info": {"frame": frame.index, "timestamp": frame.timestamp},
        "size": counts.shape[::-1],
        "boxes": layout.boxes.tolist(),
        "apertures": apertures,
        "full_scale": full_scale,
        "zoomed": view.zoom is not None,
    }
    if (at := view.pointer) and at[0] < counts.shape[1] and at[1] < counts.shape[0]:
        facts["pointer"] = {"at": at, "label": "counts", "value": int(counts[at[::-1]])}
    if layout.period != (1, 1) and not view.zoom:  # scaled, its pattern would show as moiré
        counts = cv2.blur(counts, layout.period[::-1])
    factor = 1 if view.zoom else math.ceil(max(counts.shape) / view.longest_side)
    return _paint(counts, clipped if view.mark_saturated else None, full_scale, factor), facts


def focus_score(signal: np.ndarray, clipped: np.ndarray | None = None) -> float:
    """RMS gradient, in percent of the mean, of counts above dark. It peaks at best focus.

    Noise, glints and clipped pixels are left out, since their shares change with the exposure.
    """
    signal = signal.astype(np.float32)
    left_out = _glints(signal) if clipped is None else _glints(signal) | clipped
    if not (clear := cv2.dilate(left_out.view(np.uint8), np.ones((7, 7), np.uint8)) == 0).any():
        return 0.0
    # A binomial filter removes a Bayer mosaic's pattern exactly, and most of the noise.
    energy = sum(
        float(np.square(cv2.sepFilter2D(signal, -1, *kernels)[clear]).mean())
        for kernels in ((_BINOMIAL, _SLOPE), (_SLOPE, _BINOMIAL))
    )
    # Edges are few, so the median of this filter's response is the noise's.
    curvature = np.abs(cv2.sepFilter2D(signal, -1, _CURVATURE, _CURVATURE)[clear])
    noise = float(np.median(curvature)) / _MEDIAN_OF_NORMAL
    energy -= 2 * noise**2 * float((_BINOMIAL @ _BINOMIAL) * (_SLOPE @ _SLOPE))
    return 100 * math.sqrt(max(energy, 0)) / max(float(signal[clear].mean()), 1e-6)


def _glints(signal: np.ndarray) -> np.ndarray:
    """Specks above the brightest surface. If they hold most of the light, they are the target."""
    smooth = cv2.sepFilter2D(signal, -1, _BINOMIAL, _BINOMIAL)
    specks = smooth > _GLINT_LEVEL * np.percentile(smooth[::3, ::3], 98)
    return specks & (smooth[specks].sum() < smooth.sum() / 2)


def _darkest(counts: np.ndarray) -> np.ndarray:
    """Stands in for an unknown dark. Any light in it scales with the exposure, as the rest does."""
    size = [max(side // _DARK_BLOCK, 1) for side in counts.shape[::-1]]
    return cv2.resize(counts.astype(np.float32), size, interpolation=cv2.INTER_AREA).min()


def _spots(layout: Layout, at: tuple[float, float], largest: Any) -> list[tuple[slice, slice]]:
    """Windows of one size, around the same point of every sub-image."""
    size = np.minimum(layout.boxes[:, 2:].min(0), largest)
    inset = np.clip(layout.boxes[:, 2:] * at - size / 2, 0, layout.boxes[:, 2:] - size)
    corners = layout.boxes[:, :2] + inset.astype(int)
    return Layout(layout.grid, np.hstack([corners, np.broadcast_to(size, corners.shape)])).windows


def _tiled(
    image: np.ndarray, spots: list[tuple[slice, slice]], grid: tuple[int, int]
) -> np.ndarray:
    rows, columns = grid
    return np.block([[image[spots[r * columns + c]] for c in range(columns)] for r in range(rows)])


def _histogram(counts: np.ndarray, full_scale: int) -> list[float]:
    step = 1 + 2 * (max(counts.shape) // 512)  # odd, to sample every colour of a mosaic
    sample = counts[::step, ::step].astype(np.float32).clip(0, full_scale)
    bins = np.histogram(sample, HISTOGRAM_BINS, (0, full_scale + 1))[0]
    return (bins / sample.size).round(6).tolist()


def _paint(
    counts: np.ndarray, clipped: np.ndarray | None, full_scale: int, factor: int
) -> np.ndarray:
    size = [max(1, side // factor) for side in counts.shape[::-1]]
    linear = cv2.resize(counts.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    grey = np.rint(255 * encode_srgb((linear / full_scale).clip(0, 1))).astype(np.uint8)
    picture = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
    if clipped is not None:
        rows, columns = np.nonzero(clipped)  # so that one pixel shows at any reduction
        picture[rows * size[1] // len(counts), columns * size[0] // counts.shape[1]] = (
            _SATURATED_BGR
        )
    return picture
