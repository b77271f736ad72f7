"""Checking a raw frame on the host, and putting it in the calibration's counts."""

import numpy as np

from snapcube.calibration import Calibration
from snapcube.calibration_fields import Shape
from snapcube.errors import SnapcubeError

_SAMPLES_PER_SIDE = 64
_CONVINCING_LEVELS = 5  # a test pattern may be all multiples of 16; this many levels are no chance


def check_frame_shape(shape: tuple[int, ...], sensor_shape: Shape) -> None:
    if len(shape) != 2:
        raise SnapcubeError(
            f"a raw frame must have the shape (height, width), not {shape}; "
            "give one frame of single-channel sensor counts"
        )
    if shape != sensor_shape:
        raise SnapcubeError(
            f"the frame's shape is {shape}, but the calibration is for {sensor_shape}; "
            "restore the camera's region, binning and rotation, or calibrate at this size"
        )


def to_counts(raw: np.ndarray, calibration: Calibration, black: float) -> np.ndarray:
    """`raw` as uint16 or float32 counts at the calibration's bit depth.

    `black` is the lowest count that the sensor plausibly gives.
    """
    if not isinstance(raw, np.ndarray):
        raise SnapcubeError(f"a raw frame must be a NumPy array, not a {type(raw).__name__}")
    if raw.dtype.kind not in "uif":
        raise SnapcubeError(f"a raw frame must hold sensor counts, not values of type {raw.dtype}")
    check_frame_shape(raw.shape, calibration.sensor_shape)
    raw = np.asarray(raw)
    if raw.dtype == np.uint8 and calibration.bit_depth > 8:
        return _from_top_byte(raw, calibration)

    lowest, peak = (0 if raw.dtype.kind == "u" else raw.min().item()), raw.max().item()
    if not np.isfinite([float(lowest), float(peak)]).all():
        raise SnapcubeError("the frame holds NaN or infinity; give the sensor's own counts")
    if lowest < 0:
        raise SnapcubeError(
            f"the frame holds negative counts ({lowest:g}); give unsigned counts, "
            "with no dark frame subtracted"
        )
    if raw.dtype.kind == "f" and 0 < peak <= 1:
        raise SnapcubeError(
            f"the frame is scaled to 0 to 1; give sensor counts, 0 to {calibration.full_scale}"
        )
    spare_bits = 16 - calibration.bit_depth
    if spare_bits and peak < 2**16 and _is_shifted(raw, peak, calibration, black):
        return raw.astype(np.uint16) >> spare_bits
    if peak > calibration.full_scale:
        raise SnapcubeError(
            f"the frame holds counts up to {peak:g}, but the calibration is for "
            f"{calibration.bit_depth} bits (up to {calibration.full_scale}); set the camera's "
            "pixel format to match, or calibrate at this bit depth"
        )
    return np.ascontiguousarray(raw, np.float32 if raw.dtype.kind == "f" else np.uint16)


def _from_top_byte(raw: np.ndarray, calibration: Calibration) -> np.ndarray:
    """In an 8-bit mode a camera drops the low bits, so a code means the middle of its range."""
    step = 2 ** (calibration.bit_depth - 8)
    counts = raw.astype(np.float32) * step + (step - 1) / 2
    counts[raw == 0] = 0
    counts[raw >= calibration.saturation // step] = calibration.saturation
    return counts


def _is_shifted(raw: np.ndarray, peak: float, calibration: Calibration, black: float) -> bool:
    """Whether the counts sit in the top of 16 bits. Noise never leaves the low bits all zero."""
    step = 2 ** (16 - calibration.bit_depth)
    down, across = (1 + side // _SAMPLES_PER_SIDE for side in raw.shape)
    sample = raw[::down, ::across].astype(np.float32)
    if (sample % step).any():
        return False
    # A dim shifted frame fits the bit depth too, so its peak alone cannot tell.
    fits = peak <= calibration.full_scale
    if fits and len(np.unique(sample)) < _CONVINCING_LEVELS:
        return False
    if (raw.astype(np.uint16) & (0xFFFF ^ (step - 1)) != raw).any():
        return False
    if fits and np.percentile(sample, 1) / step < black:
        raise SnapcubeError(
            f"every count in the frame is a multiple of {step}, so its bit depth is unclear; "
            f"set the camera's pixel format to {calibration.bit_depth} bits"
        )
    return True
