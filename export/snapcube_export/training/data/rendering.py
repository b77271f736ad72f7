"""From batches of scenes to the views that a solver gets."""

import numpy as np
import torch
from torch import Tensor

from snapcube.models.prior import Prior
from snapcube.optics import Optics
from snapcube.optics.mosaic import BAYER_CELLS, Demosaic, colour_map
from snapcube_export.training.cameras import add_noise
from snapcube_export.training.tensors import upload

_MOSAIC_SHARE = 0.25


class Renderer:
    """One camera, for square frames, where `prototype` is. Some colour cameras get a mosaic."""

    def __init__(
        self, optics: Optics, side: int, prototype: Tensor, rng: np.random.Generator
    ) -> None:
        self.optics, self.scene_side, self._rng = optics, side + 2 * optics.reach, rng
        nm, self._built = optics.wavelengths_nm, optics.miscalibrated(rng)
        self._operator = self._built.operator(np.eye(len(nm)), (side, side), prototype=prototype)
        self._demosaic = None
        if optics.has_mosaic and rng.random() < _MOSAIC_SHARE:
            cell = BAYER_CELLS[rng.choice(list(BAYER_CELLS))]
            self._demosaic = Demosaic(optics, Prior.load().on_grid(nm), cell)
            self._colours = upload(
                colour_map(cell, (side, side))[None].astype(np.int64), prototype.device
            )

    def __call__(self, scenes: Tensor) -> tuple[Tensor, Tensor]:
        """Noisy (N, C, h, w) views, and the part of each scene that they frame."""
        views = add_noise(self._operator.forward(scenes), self._built, self._rng)
        if self._demosaic:
            views = torch.stack([self._demosaic(one.gather(0, self._colours)[0]) for one in views])
        return views, self._operator.crop(scenes)
