"""Training the colour prior, on what the solver's rounds give it."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from snapcube.optics import Optics
from snapcube.solvers.admm import Admm, State, working_level
from snapcube.solvers.network.unrolled import COLOUR_BIN, colour_round
from snapcube_export.training.data.scenes import Mix
from snapcube_export.training.tasks.base import Source
from snapcube_export.training.tasks.losses import spectral_loss
from snapcube_export.training.tasks.uncertainty import UncertaintyTask
from snapcube_export.training.tensors import engine_in_vmap, start_batch

_FRAME_SIDE, _CROP_SIDE = 208, 160


class ColourPriorTask(UncertaintyTask):
    """Each round is an example of its own, made with the network as it stands.

    No gradient passes through ADMM, so a step costs no more than one pass of the network.
    """

    mix = Mix(zoom=(0.38, 0.8), repainted=0.4)
    rate = 0.0012

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._engine = engine_in_vmap(self.network)
        self._replay = self.replay(self._examples(), reuse=3.5, capacity=600)

    def _prepare(self, optics: Optics) -> tuple[Source, Admm]:
        frame, renderer = (_FRAME_SIDE, _FRAME_SIDE), self.renderer(optics, _FRAME_SIDE)
        return renderer, Admm(renderer.optics, self.prior.basis, frame, self.basis)

    def _inputs(self, admm: Admm, counts: Sequence[int], state: State) -> list[list[Tensor]]:
        """What the network is given in each round."""
        recorded = []

        def recording(*inputs: Tensor) -> list[Tensor]:
            recorded.append([part[0] for part in inputs])
            return self._engine(*inputs)

        for count in counts:
            state = colour_round(recording, self.network.section, count, admm, state)[0]
        return recorded

    def _examples(self) -> Iterator[list[Tensor]]:
        usual = self.network.section.rounds
        for renderer, admm in self.cameras(self._prepare, uses=2):
            views, scenes = self.pairs(renderer, 2 * self.scale)
            level = working_level(views)
            # A stream goes on for more rounds, and the colours must hold steady there.
            counts = usual + usual[-1:] * (6 * (self.rng.random() < 0.1))
            solve = torch.vmap(partial(self._inputs, admm, counts))
            with torch.no_grad():
                given = solve(start_batch(admm, views / level))
            truth = self.coefficients(scenes) / level
            for scene, colour_map in given:
                yield [scene, colour_map, truth]

    def loss(self) -> Tensor:
        scene, colour_map, truth = self._replay.batch(self.batch, _CROP_SIDE)
        colour_map, estimate, error = self.network(scene, colour_map)
        binned = functional.avg_pool2d(truth, COLOUR_BIN)
        colour = binned[:, 1:] / (binned[:, :1].abs() + 0.005)
        map_loss = functional.smooth_l1_loss(colour_map[:, 1:], colour, beta=0.3) / 10
        fit = 10 * spectral_loss(estimate, truth, self.basis, angle_weight=0.03)
        return fit + map_loss + self.uncertainty_loss(estimate, error, truth)
