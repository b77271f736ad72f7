"""A chart's known spectra, laid on the cube's grid."""

import cv2
import numpy as np

from snapcube.core.errors import SnapcubeError
from snapcube.cube import Cube
from snapcube.formats.curves import read_curves
from snapcube_calib.pairs.folder import DESCRIPTION_FILE, PairFolder
from snapcube_calib.steps import checker

_COLOR_CHECKER = checker.COLUMNS, checker.ROWS
_FILLED_SHARE = 0.7  # of the distance between patches: the least that one is wide


def lay_chart(folder: PairFolder, seen: Cube) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(B, H, W) reflectance, where it is known, and each patch's number in its middle, or -1."""
    nm, grid = seen.wavelengths_nm, folder.description.patches or _COLOR_CHECKER
    if folder.chart:
        known = read_curves(folder.chart).in_bands(nm).clip(0)
    else:
        known = checker.library_values(nm, "chart.csv")[1]
    if len(known) != grid[0] * grid[1]:
        raise SnapcubeError(
            f"the chart has {len(known)} spectra for {grid[0]}×{grid[1]} patches; give one for "
            f"each, row by row, and the columns and rows as patches in {DESCRIPTION_FILE}"
        )
    if corners := folder.description.corners:
        centres = checker.patch_centres(np.array(corners), grid, "corners")
    elif grid == _COLOR_CHECKER:
        centres = checker.find_in_cube(seen, known, f"corners in {DESCRIPTION_FILE}")
    else:
        raise SnapcubeError(
            f"only a chart of 6×4 patches is found in the frame; give corners in {DESCRIPTION_FILE}"
        )
    height, width = seen.shape[1:]
    if centres.min() < 0 or (centres > (width - 1, height - 1)).any():
        raise SnapcubeError(
            f"the chart's corners lie outside the {width}×{height} cube; give x and y in the "
            "cube's pixels, not the raw frame's"
        )
    patches, middles = (
        _labels(centres.reshape(grid[1], grid[0], 2), (height, width), share)
        for share in (_FILLED_SHARE, checker.PATCH_SHARE)
    )
    return known.T.astype(np.float32)[:, patches], patches >= 0, middles


def _labels(centres: np.ndarray, shape: tuple[int, int], share: float) -> np.ndarray:
    """Each square follows the chart's turn and perspective."""
    down, across = (share / 2 * step for step in np.gradient(centres, axis=(0, 1)))
    offsets = [down + across, down - across, -down - across, across - down]
    labels = np.full(shape, -1, np.int32)
    for patch, outline in enumerate(np.stack([centres + o for o in offsets], 2).reshape(-1, 4, 2)):
        cv2.fillConvexPoly(labels, outline.round().astype(np.int32), (patch,))
    return labels
