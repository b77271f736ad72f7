"""The unrolled network's course: whole frames, with gradients through the optics."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from snapcube.solvers.admm import Admm, working_level
from snapcube.solvers.unrolled import stages
from snapcube_export.training.cameras import in_truth
from snapcube_export.training.doubt import DoubtingCourse
from snapcube_export.training.losses import spectral_loss

_STRIPS, _SIDE = 4, 192
_FRAMES_PER_CAMERA = 4
_POOL, _REPEATED_SHARE = 150, 0.55


class UnrolledCourse(DoubtingCourse):
    """A frame is too costly to come in batches, so it is made of strips of several scenes."""

    zoom = (0.38, 0.8)
    rate = 0.001

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._frames = self._solved()
        self._recent: deque[Any] = deque(maxlen=_POOL)

    def _captures(self, rng: np.random.Generator) -> Iterator[Any]:
        side = _SIDE + 2 * self.optics.reach
        tall = -(-side // _STRIPS)
        pool: deque[np.ndarray] = deque(maxlen=_POOL)
        while True:
            optics = self.camera(rng)
            camera = in_truth(optics, rng).operator(
                np.eye(optics.response.shape[1]), (_SIDE, _SIDE)
            )
            read_out, pairs = self.sensor(optics, rng), []
            for _ in range(_FRAMES_PER_CAMERA):
                pool.append(self.scenes(side, rng))
                strips = []
                for pick in rng.integers(len(pool), size=_STRIPS):
                    scene = pool[pick].swapaxes(1, 2) if rng.random() < 0.5 else pool[pick]
                    top = rng.integers(side - tall + 1)
                    strips.append(scene[:, top : top + tall])
                scene = np.concatenate(strips, 1)[:, :side]
                views = read_out(camera.forward(scene))
                pairs.append((views, self.coefficients(camera.crop(scene))))
            yield optics, pairs

    def _solved(self) -> Iterator[Any]:
        section, host = self.network.section, np.empty(0, np.float32)
        for optics, pairs in self.supply(self._captures):
            quick, traced = (
                Admm(optics, self.prior.basis, (_SIDE, _SIDE), on, section.multiple)
                for on in (host, self.basis)
            )
            for views, truth in pairs:
                level = working_level(views)
                # A stream goes on iterating, and the stages must take that start too.
                count = section.iterations * (1 if self.rng.random() < 0.9 else 3)
                state = quick.iterate(quick.start(views / level, None), count)
                fit = state.fit._make(map(self.tensor, state.fit))
                state = state._replace(scene=self.tensor(state.scene), fit=fit)
                yield traced, state, self.tensor(truth / level)

    def loss(self) -> Tensor:
        # Rendering and ADMM cost half as much as a step, so some frames come a second time.
        if self.rng.random() < _REPEATED_SHARE * len(self._recent) / _POOL:
            admm, state, truth = self._recent[self.rng.integers(len(self._recent))]
        else:
            self._recent.append(next(self._frames))
            admm, state, truth = self._recent[-1]
        solved = stages(admm, state, self.network, self.network.section)
        estimate, error, truth = (torch.stack(part.chunk(_STRIPS, 1)) for part in (*solved, truth))
        fit = 10 * spectral_loss(estimate, truth, self.basis, angle_weight=0.02)
        return fit + self.doubt_loss(estimate, error, truth)
