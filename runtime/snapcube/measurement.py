"""What the frontend hands to a solver."""

from dataclasses import dataclass

import numpy as np

from snapcube.backends import Array


@dataclass(frozen=True)
class Measurement:
    """Corrected, registered, white-balanced views, on the scale that the optics define.

    Every value is finite. Where one is missing, `views` holds a plausible stand-in: the nearest
    pixel that the aperture saw, or the clipped level. Masks may be shared between frames, so do
    not write to them. On a GPU, where looking would stall the frame, an empty mask is not None.
    """

    views: Array  # (C, H, W) float32
    valid: Array | None = None  # (C, H, W) bool, False where unseen or saturated; None if all True
    saturated: Array | None = None  # (C, H, W) bool; None if no pixel is
    gains: np.ndarray | None = None  # (C,) white balance that the views hold; None if all 1
