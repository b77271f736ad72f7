"""Which pixels stand in for the ones that do not respond."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt

_STEPS = np.array([[0, -1], [0, 1], [-1, 0], [1, 0]])


@dataclass(frozen=True)
class Repairs:
    """Flat indices into a sub-image: each target becomes a weighted sum of its sources."""

    targets: np.ndarray  # (n,)
    sources: np.ndarray  # (n, 4)
    weights: np.ndarray  # (n, 4)
    lost: np.ndarray  # (h, w) bool: too far from a usable pixel to count as seen


def plan_repairs(usable: np.ndarray) -> Repairs:
    """The mean of the usable neighbours, or with none, the nearest usable pixel."""
    targets = np.flatnonzero(~usable)
    rows, columns = np.divmod(targets[:, None], usable.shape[1])
    # A step off the edge is clipped back onto the target, which is not usable.
    sources = np.ravel_multi_index(
        (rows + _STEPS[:, 0], columns + _STEPS[:, 1]), usable.shape, mode="clip"
    )
    weights = np.take(usable, sources).astype(np.float32)
    lost, alone = np.zeros(usable.shape, bool), ~weights.any(1)
    if alone.any():
        nearest = distance_transform_edt(~usable, return_distances=False, return_indices=True)
        indices = np.ravel_multi_index(nearest.reshape(2, -1)[:, targets[alone]], usable.shape)
        sources[alone], weights[alone] = indices[:, None], 1
        lost.flat[targets[alone]] = True
    return Repairs(targets, sources, weights / weights.sum(1, keepdims=True), lost)
