"""Training the recurrent network: whole frames, with gradients through the optics."""

from typing import Any

from torch import Tensor

from snapcube.optics import Optics
from snapcube.solvers.admm import working_level
from snapcube_export.training.cameras import with_dim_light_noise
from snapcube_export.training.data.scenes import Mix
from snapcube_export.training.solving import RecurrentSolver
from snapcube_export.training.tasks.base import Source, Task
from snapcube_export.training.tasks.losses import error_loss, known_or, spectral_loss

_CANVAS, _LEAST_SIDE = 192, 128
_CLIPPED_SHARE = 0.1


class RecurrentTask(Task):
    """The frames of a batch share one camera."""

    # Most cubes get other colours, or it would learn the colours of their objects by shape.
    mix = Mix(zoom=(0.38, 0.8), repainted=0.6, glints=0.04)
    rate, usual_batch = 0.001, 1
    needs_all_truth = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._cameras = self.cameras(self._prepare, uses=6)

    def _prepare(self, optics: Optics) -> tuple[Source, RecurrentSolver]:
        optics = with_dim_light_noise(optics, self.rng, 0.1)
        # Most frames leave part of their canvas empty.
        side = max(_LEAST_SIDE, _CANVAS - 2 * optics.reach) - 2 * int(self.rng.integers(6))
        renderer = self.renderer(optics, side)
        return renderer, RecurrentSolver(self.network, renderer.optics, (side, side), self.basis)

    def loss(self) -> Tensor:
        renderer, solve = next(self._cameras)
        views, scenes = self.pairs(renderer, self.batch)
        valid = None
        if self.rng.random() < _CLIPPED_SHARE:
            full = self.rng.uniform(0.6, 0.95) * views.amax((1, 2, 3), keepdim=True)
            views, valid = views.minimum(full), views < full
        level = working_level(views)
        estimate, error = solve(views / level, valid)
        truth = known_or(self.coefficients(scenes) / level, estimate)
        fit = spectral_loss(estimate, truth, self.basis, 0.03, self.recipe.loss_in_decibels)
        return 10 * fit + error_loss(estimate, error, truth, self.basis)
