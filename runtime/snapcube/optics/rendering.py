"""The views of a scene of any size."""

from collections.abc import Callable

import numpy as np

from snapcube.optics.base import Optics
from snapcube.optics.tiling import joined, tiles

_TILE = 256  # pixels; rendering holds a transfer function for every view and band


def render(
    optics: Optics, scene: np.ndarray, to_bands: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> np.ndarray:
    """The noise-free views of a (B, H, W) scene, less `optics.reach` pixels on every side.

    A scene that is held as coefficients is expanded by `to_bands`, a tile at a time.
    """
    border = 2 * optics.reach
    frame = scene.shape[1] - border, scene.shape[2] - border
    pieces = tiles(frame, _TILE if optics.is_shift_invariant else max(frame), halo=0)
    height, width = (span.stop for span in pieces[0].read)
    forward = optics.renderer((height, width))
    parts = (
        scene[:, rows.start : rows.stop + border, columns.start : columns.stop + border]
        for (rows, columns), _, _ in pieces
    )
    return joined((forward(to_bands(part)) for part in parts), pieces, halo=0)
