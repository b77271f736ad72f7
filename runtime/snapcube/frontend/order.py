"""Noticing a frame whose colours lie in another order than the calibration's."""

import numpy as np

from snapcube.calibration_fields import order_on_wire
from snapcube.doubts import warn_once
from snapcube.errors import SnapcubeError

_BLOCKS, _BLOCK_CELLS = 10, 6  # each way
_CLEARLY = 3  # times the difference between the other two places
_LEAST_DIFFERENCE = 0.05  # of the light
_DIMMEST = 16  # counts


def check_pixel_format(pixel_format: str | None, mosaic: str | None) -> None:
    sent = order_on_wire(pixel_format)
    if pixel_format is None or sent == mosaic:
        return
    if sent and mosaic:
        raise SnapcubeError(
            f"the camera sends {pixel_format}, in the order {sent}, but the calibration is for "
            f"{mosaic}; restore the camera's offsets, ReverseX and ReverseY, or calibrate again"
        )
    warn_once(
        f"the camera sends {pixel_format}, but the calibration is for a {mosaic or 'monochrome'} "
        "sensor, so the spectra may be wrong; choose the pixel format that it was calibrated in"
    )


def greens_disagree(counts: np.ndarray, black: float, mosaic: str) -> bool:
    """Whether the frame's two like colours lie on the other diagonal than `mosaic` says.

    One flip or odd offset does that. Two of them swap red and blue, which no picture can show.
    """
    cells = min(_BLOCK_CELLS, min(counts.shape) // 2)
    rows, columns = (
        2 * np.linspace(0, side // 2 - cells, _BLOCKS).astype(int)[:, None] + np.arange(2 * cells)
        for side in counts.shape
    )
    blocks = counts[np.ix_(rows.ravel(), columns.ravel())].reshape((_BLOCKS, cells, 2) * 2)
    # Under a smooth window, the four places see the same mean of any gradient or texture.
    window = np.hanning(2 * cells + 2)[1:-1].reshape(cells, 2)
    window /= window.sum(0)
    means = np.einsum("ybixcj,bi,cj->yixj", blocks, window, window)
    falling, rising = (np.abs(means[:, 0, :, x] - means[:, 1, :, 1 - x]).mean() for x in (0, 1))
    greens, others = (falling, rising) if mosaic[0] == "G" else (rising, falling)
    light = means.mean() - black
    return bool(light > _DIMMEST and greens > max(_CLEARLY * others, _LEAST_DIFFERENCE * light))
