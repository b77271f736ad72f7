"""The colourist's course."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from snapcube.backends import Array, like, to_host
from snapcube.solvers.admm import Admm, working_level
from snapcube.solvers.coloured import COLOUR_BIN, Round, rounds
from snapcube_export.training.doubt import DoubtingCourse
from snapcube_export.training.losses import spectral_loss
from snapcube_export.training.replay import Replay

_FRAME_SIDE, _CROP_SIDE = 208, 160
_FRAME = _FRAME_SIDE, _FRAME_SIDE
_SCENES_PER_CAMERA = 3


class ColouristCourse(DoubtingCourse):
    """Each round is an example of its own, made with the network as it stands.

    No gradient passes through ADMM, so a step costs no more than one pass of the network.
    """

    zoom = (0.38, 0.8)
    repainted = 0.25  # or it would learn the colours of these few objects by their shapes
    rate = 0.0012

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._on = np.empty(0, np.float32) if self.device.type == "cpu" else self.basis
        self._replay = Replay(self._examples(), self.device, self.rng, reuse=3.5, capacity=600)

    def _captures(self, rng: np.random.Generator) -> Iterator[Any]:
        while True:
            optics = self.camera(rng)
            pairs = self.pairs(optics, _FRAME_SIDE, _SCENES_PER_CAMERA, rng)
            yield optics, [(views, self.coefficients(scene)) for views, scene in pairs]

    def _engine(self, *inputs: Array) -> list[Array]:
        with torch.no_grad():
            return [like(part, self._on) for part in self.network(*map(torch.as_tensor, inputs))]

    def solved(self) -> Iterator[tuple[list[Round], np.ndarray]]:
        """The rounds of a scene, and its true coefficients."""
        section = self.network.section
        for optics, pairs in self.supply(self._captures):
            admm = Admm(optics, self.prior.basis, _FRAME, self._on)
            for views, truth in pairs:
                level = working_level(views)
                # A stream goes on for more rounds, and the colours must hold steady there.
                counts = section.rounds + section.rounds[-1:] * (6 * (self.rng.random() < 0.1))
                state = admm.start(like(views / level, self._on), None)
                done = rounds(admm, state, None, self._engine, counts, section.multiple)
                yield list(done), truth / level

    def _examples(self) -> Iterator[list[np.ndarray]]:
        for done, truth in self.solved():
            for one in done:
                yield [*map(to_host, one.given), truth]

    def loss(self) -> Tensor:
        scene, belief, truth = self._replay.batch(4, _CROP_SIDE)
        belief, estimate, error = self.network(scene, belief)
        binned = functional.avg_pool2d(truth, COLOUR_BIN)
        colour = binned[:, 1:] / (binned[:, :1].abs() + 0.005)
        hint = functional.smooth_l1_loss(belief[:, 1:], colour, beta=0.3) / 10
        fit = 10 * spectral_loss(estimate, truth, self.basis, angle_weight=0.03)
        return fit + hint + self.doubt_loss(estimate, error, truth)
