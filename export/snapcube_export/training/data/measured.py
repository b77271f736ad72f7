"""Pieces of real frames, with their truth, in place of rendered ones."""

from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from snapcube.optics import Optics
from snapcube.optics.tiling import pad_to
from snapcube_export.training.tensors import upload

if TYPE_CHECKING:
    from snapcube_calib.pairs import Pair


class MeasuredCrop:
    """A square of a pair around a scored pixel, and the `optics` that saw it.

    Its truth is NaN where it is not scored, unless `keeps_unscored`.
    """

    def __init__(
        self,
        pair: "Pair",
        optics: Optics,
        side: int,
        prototype: Tensor,
        rng: np.random.Generator,
        keeps_unscored: bool,
    ) -> None:
        frame = pair.scored.shape
        middle = np.unravel_index(rng.choice(np.flatnonzero(pair.scored)), frame)
        corner = np.clip(np.subtract(middle, side // 2), 0, np.subtract(frame, side).clip(0))
        rows, columns = (slice(start, start + side) for start in corner)
        truth = pair.truth[:, rows, columns]
        inside, views = truth.shape[1:], pair.views[(..., *optics.lit_by((rows, columns)))]
        seen = optics.cut(frame, (rows, columns))
        if views.shape[1:] != inside:  # dispersed, so light from beside the square lands on it too
            strip = rows, slice(0, frame[1])
            whole = optics.cut(frame, strip).renderer((inside[0], frame[1]))(pair.truth[:, rows])
            beside = whole[(..., *optics.lit_by((slice(0, None), columns)))]
            views = views - beside + seen.renderer(inside)(truth)
        self.optics = seen.sized((side, side))
        scenes = pad_to(truth, (side, side))
        views = pad_to(views, self.optics.view_shape((side, side)))
        if not keeps_unscored:
            scored = np.zeros((side, side), bool)
            scored[: inside[0], : inside[1]] = pair.scored[rows, columns]
            scenes = np.where(scored, scenes, np.float32("nan"))
        self._parts = [upload(part, prototype.device) for part in (views, scenes)]

    def repeated(self, count: int) -> tuple[Tensor, Tensor]:
        views, scenes = (part.expand(count, -1, -1, -1) for part in self._parts)
        return views, scenes
