"""Which pixels stand in for the ones that do not respond."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt

from snapcube.optics.mosaic import BAYER_CELLS, Cell, colour_map

_STEPS = np.array([[0, -1], [0, 1], [-1, 0], [1, 0]])
_DIAGONALS = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
_ALONG_ROW = _STEPS[:2]
_GREEN = 1


@dataclass(frozen=True)
class Repairs:
    """Flat indices into a sub-image: each target becomes a weighted sum of its sources."""

    targets: np.ndarray  # (n,)
    sources: np.ndarray  # (n, neighbours)
    weights: np.ndarray  # (n, neighbours)
    lost: np.ndarray  # (h, w) bool: too far from a usable pixel to count as seen


def plan_repairs(usable: np.ndarray, cell: Cell | None = None, step: int = 0) -> Repairs:
    """The mean of the usable neighbours, or with none, the nearest usable pixel.

    In a mosaic with this `cell`, only pixels of the same colour count. Behind a prism with this
    `step`, the neighbours are the two that far along the row, which see almost the same holes.
    """
    targets = np.flatnonzero(~usable)
    rows, columns = np.divmod(targets[:, None], usable.shape[1])
    steps = _ALONG_ROW * step if step else _STEPS
    colours = np.zeros(len(targets), int)
    if cell:
        period = np.shape(cell)
        colours, steps = (
            np.array(cell)[rows % period[0], columns % period[1]][:, 0],
            period * _STEPS,
        )
    if cell in BAYER_CELLS.values():
        steps = np.where(colours[:, None, None] == _GREEN, _DIAGONALS, steps)
    y, x = rows + steps[..., 0], columns + steps[..., 1]
    inside = (y >= 0) & (y < usable.shape[0]) & (x >= 0) & (x < usable.shape[1])
    # A step off the edge stays on the target, which is not usable.
    sources = np.where(inside, y * usable.shape[1] + x, targets[:, None])
    weights = np.take(usable, sources).astype(np.float32)
    lost, alone = np.zeros(usable.shape, bool), ~weights.any(1)
    for colour in np.unique(colours[alone]):
        givers = usable & (colour_map(cell, usable.shape) == colour) if cell else usable
        nearest = distance_transform_edt(~givers, return_distances=False, return_indices=True)
        takers = alone & (colours == colour)
        indices = np.ravel_multi_index(nearest.reshape(2, -1)[:, targets[takers]], usable.shape)
        sources[takers], weights[takers] = indices[:, None], 1
    lost.flat[targets[alone]] = True
    return Repairs(targets, sources, weights / weights.sum(1, keepdims=True), lost)
