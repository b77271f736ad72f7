"""The frontend's kernels for NumPy arrays, on OpenCV."""

import cv2
import numpy as np

from snapcube.calibration_fields import Shape

_CACHED_PIXELS = 65_536


def correct(
    counts: np.ndarray, dark: np.ndarray, gain: np.ndarray, floor: float, out: np.ndarray
) -> np.bool_:
    """Write `(counts - dark) * gain` to `out`, or 0 where the difference is `floor` or less.

    Returns whether any pixel is above its dark level by more than rounding.
    """
    lit, rows = np.False_, max(1, _CACHED_PIXELS // out.shape[1])
    for top in range(0, len(out), rows):  # in strips, so that every pass but the first hits cache
        strip = np.s_[top : top + rows]
        signal = out[strip]
        signal[...] = counts[strip]
        signal -= dark[strip]
        lit = lit or signal.max() > 0.5
        if signal.min() <= floor:
            signal *= signal > floor
        signal *= gain[strip]
    return lit


def keep_if(flag: np.bool_, images: np.ndarray) -> np.ndarray:
    """`images`, or zeros if `flag` is false."""
    return images if flag else np.zeros_like(images)


def may_have_any(mask: np.ndarray) -> bool:
    """False only if the mask is known to be empty."""
    return bool(mask.any())


class Scatter:
    """Replaces the pixels at fixed flat indices. It may overwrite the image."""

    def __init__(self, targets: np.ndarray, shape: Shape, on: np.ndarray) -> None:
        self._targets = targets

    def __call__(self, image: np.ndarray, values: np.ndarray) -> np.ndarray:
        image.put(self._targets, values)
        return image


class Warp:
    """Cubic resampling, where `to_source` takes an output pixel's (x, y, 1) to the source."""

    def __init__(
        self, to_source: np.ndarray, source_shape: Shape, shape: Shape, on: np.ndarray
    ) -> None:
        self._matrix, self._size = to_source, shape[::-1]

    def __call__(self, image: np.ndarray, out: np.ndarray) -> None:
        """Beyond the source's edge, its outermost pixels repeat."""
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        cv2.warpPerspective(image, self._matrix, self._size, out, flags, cv2.BORDER_REPLICATE)

    def spread(self, mask: np.ndarray, outside: bool = False) -> np.ndarray:
        """The output pixels that draw on a masked pixel, or on `outside` beyond the edge."""
        # The 2×2 taps of linear interpolation, each grown by one, are the cubic's 4×4.
        grown = cv2.dilate(mask.view(np.uint8) * np.uint8(255), np.ones((3, 3), np.uint8))
        flags, border = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, (255 * outside,)
        warped = cv2.warpPerspective(
            grown, self._matrix, self._size, None, flags, cv2.BORDER_CONSTANT, border
        )
        return warped > 0
