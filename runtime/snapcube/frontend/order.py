"""Noticing a frame whose colours lie in another order than the calibration's."""

import numpy as np

from snapcube.calibration_fields import order_on_wire
from snapcube.doubts import warn_once
from snapcube.errors import SnapcubeError

_BLOCKS, _BLOCK_CELLS = 12, 4  # each way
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
    indices = []
    for side in counts.shape:
        cells = min(_BLOCK_CELLS, side // 2)
        starts = np.linspace(0, side // 2 - cells, _BLOCKS).astype(int)
        indices.append(2 * starts[:, None] + np.arange(2 * cells))
    blocks = counts[np.ix_(indices[0].ravel(), indices[1].ravel())].astype(np.float32)
    means = blocks.reshape(_BLOCKS, -1, 2, _BLOCKS, indices[1].shape[1] // 2, 2).mean((1, 4))
    falling, rising = (np.abs(means[:, 0, :, x] - means[:, 1, :, 1 - x]).mean() for x in (0, 1))
    greens, others = (falling, rising) if mosaic[0] == "G" else (rising, falling)
    light = means.mean() - black
    return bool(light > _DIMMEST and greens > max(_CLEARLY * others, _LEAST_DIFFERENCE * light))
