"""Training the unrolled network: whole frames, with gradients through the optics."""

import math
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from snapcube.optics import Optics
from snapcube.solvers.admm import Admm, State, working_level
from snapcube.solvers.network.unrolled import unrolled_round
from snapcube_export.training.data.scenes import Mix
from snapcube_export.training.tasks.base import Source
from snapcube_export.training.tasks.losses import spectral_loss
from snapcube_export.training.tasks.uncertainty import UncertaintyTask
from snapcube_export.training.tensors import engine_in_vmap, start_batch

_SIDE = 192
_POOL, _REPEATED_SHARE = 150, 0.65


class UnrolledTask(UncertaintyTask):
    """The frames of a batch share one camera."""

    mix = Mix(zoom=(0.38, 0.8), repainted=0.2)
    rate, usual_batch = 0.001, 1

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._engine, self._fresh = engine_in_vmap(self.network), self._solved()
        self._pool = _POOL // math.isqrt(self.scale) + 1
        self._recent: deque[tuple[Admm, State, Tensor]] = deque(maxlen=self._pool)

    def _prepare(self, optics: Optics) -> tuple[Source, Admm]:
        multiple = self.network.section.multiple
        renderer = self.renderer(optics, _SIDE)
        admm = Admm(renderer.optics, self.prior.basis, (_SIDE, _SIDE), self.basis, multiple)
        return renderer, admm

    def _solved(self) -> Iterator[tuple[Admm, State, Tensor]]:
        for renderer, admm in self.cameras(self._prepare, uses=4):
            views, scenes = self.pairs(renderer, self.batch)
            level = working_level(views)
            # A stream goes on iterating, and the stages must take that start too.
            count = self.network.section.iterations * (1 if self.rng.random() < 0.9 else 3)
            state = torch.vmap(partial(admm.iterate, count=count))(start_batch(admm, views / level))
            yield admm, state._replace(duals=[]), self.coefficients(scenes) / level

    def loss(self) -> Tensor:
        # Rendering and ADMM cost half as much as a step, so most batches come again.
        if self.rng.random() < _REPEATED_SHARE * len(self._recent) / self._pool:
            admm, state, truth = self._recent[self.rng.integers(len(self._recent))]
        else:
            self._recent.append(next(self._fresh))
            admm, state, truth = self._recent[-1]
        stages = partial(unrolled_round, self._engine, self.network.section, 0, admm)
        _, (estimate, error) = torch.vmap(stages)(state)
        fit = 10 * spectral_loss(estimate, truth, self.basis, angle_weight=0.02)
        return fit + self.uncertainty_loss(estimate, error, truth)
