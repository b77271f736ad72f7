"""How far a frame is from any that the filters' curves can give."""

import numpy as np

from snapcube.backends import Array, LastPlan, kernels, like, namespace
from snapcube.optics.base import Optics

_BIN = 32  # cells each way; so many hide the noise and the scene's detail
_AXES = 10  # of the prior; the later ones hold too little of any scene to count


class Misfit:
    """The RMS of what no spectrum explains in wide areas, as a share of their light.

    With few filters some spectrum explains anything, and the misfit is 0.
    """

    def __init__(self, optics: Optics, basis: np.ndarray) -> None:
        white, count = optics.white_levels, optics.channels
        slopes = np.indices(optics.pattern).reshape(2, -1).T  # of brightness, across a cell
        explained = np.c_[optics.throughput @ basis[:, :_AXES] / white[:, None], slopes]
        rest = np.linalg.svd(explained)[0][:, explained.shape[1] :].T
        probes = np.vstack([np.full(count, 1 / count), rest / np.sqrt(max(len(rest), 1))]) / white
        self._probes = LastPlan(lambda _, prototype: like(probes.astype(np.float32), prototype))

    def __call__(self, planes: Array) -> Array:
        """0-D, for (..., C, h, w) planes."""
        xp, side = namespace(planes), min(_BIN, *planes.shape[-2:])
        height, width = (length // side * side for length in planes.shape[-2:])
        images = xp.reshape(xp.moveaxis(planes, -3, 0), (-1, *planes.shape[-2:]))
        means = kernels(planes).shrink(images[:, :height, :width], side)
        means = xp.reshape(means, (planes.shape[-3], -1))
        read = xp.tensordot(self._probes((), planes), means / (xp.max(means) + 1e-30), axes=1)
        return xp.sqrt(xp.sum(read[1:, ...] ** 2) / (xp.sum(read[0, ...] ** 2) + 1e-30))
