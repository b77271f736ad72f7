"""Training the refiner, on Wiener estimates."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from snapcube.optics import Optics
from snapcube.solvers.admm import working_level
from snapcube_export.training.cameras import with_dim_light_noise, with_other_filters
from snapcube_export.training.data.depth import as_in_video, compensated_pairs
from snapcube_export.training.data.workers import supply
from snapcube_export.training.solving import RefinedSolver, refine
from snapcube_export.training.tasks.base import Source
from snapcube_export.training.tasks.losses import error_loss, known_or, spectral_loss
from snapcube_export.training.tasks.uncertainty import UncertaintyTask

_SCENE_SIDE, _CROP_SIDE = 256, 96
_LAYERED_SHARE, _LAYERED_PER_CAMERA = 1 / 10, 3
_LEAST_ERROR = 1e-3


class RefinerTask(UncertaintyTask):
    usual_batch, needs_all_truth = 8, False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._flat = self.replay(self._flat_examples(), reuse=7, capacity=256)
        self._layered = None
        if self.recipe.has_parallax and self.optics.has_parallax:
            # The frontend takes one frame at a time, so the host makes these, and fewer of them.
            made = supply(self._layered_examples, int(self.rng.integers(2**63)), self.device)
            groups = (self._example(*map(self.tensor, one)) for one in made)
            self._layered = self.replay(groups, reuse=7 + self.scale, capacity=100)

    def _solver(self, optics: Optics, prototype: Tensor) -> RefinedSolver:
        return RefinedSolver(self.network, optics, (_SCENE_SIDE, _SCENE_SIDE), prototype)

    def _example(
        self, full_res: Tensor, half_res: Tensor, features: Tensor, views: Tensor, scenes: Tensor
    ) -> list[Tensor]:
        # A denoiser has biases, so the level matters to it.
        level = working_level(views) if self.network.options.uncertainty else 1
        return [full_res / level, half_res / level, self.coefficients(scenes) / level, features]

    def _prepare(self, optics: Optics) -> tuple[Source, RefinedSolver, bool]:
        if not self.exact_optics and self.rng.random() < self.recipe.other_filters:
            optics = with_other_filters(optics, self.rng)
        dim = with_dim_light_noise(optics, self.rng)
        renderer = self.renderer(dim, _SCENE_SIDE)
        is_dim = renderer.optics is dim and dim is not optics
        return renderer, self._solver(renderer.optics, self.basis), is_dim

    def _flat_examples(self) -> Iterator[list[Tensor]]:
        for renderer, solver, is_dim in self.cameras(self._prepare, uses=6):
            views, scenes = self.pairs(renderer, 2 * self.scale)
            if is_dim and self._layered:
                views = torch.stack([as_in_video(one, renderer.optics, self.rng) for one in views])
            full_res, half_res, features = solver.inputs(views)
            yield self._example(full_res, half_res, features, views, scenes)

    def _layered_examples(self, rng: np.random.Generator) -> Iterator[list[np.ndarray]]:
        while True:
            optics = with_dim_light_noise(self.camera(rng), rng)
            solver = self._solver(optics, torch.empty(0))
            for views, scene in compensated_pairs(
                optics, self.host_scenes, _SCENE_SIDE, _LAYERED_PER_CAMERA, rng
            ):
                inputs = solver.inputs(torch.as_tensor(views)[None])
                yield [*(part.numpy() for part in inputs), views[None], scene[None]]

    def _crops(self) -> list[Tensor]:
        layered = min(self.rng.binomial(self.batch, _LAYERED_SHARE), self.batch - 1)
        if not (self._layered and layered):
            return self._flat.batch(self.batch, _CROP_SIDE)
        both = (
            self._flat.batch(self.batch - layered, _CROP_SIDE),
            self._layered.batch(layered, _CROP_SIDE),
        )
        return [torch.cat(parts) for parts in zip(*both, strict=True)]

    def loss(self) -> Tensor:
        full_res, half_res, truth, features = self._crops()
        estimate, *errors = refine(self.network, full_res, half_res, features)
        truth = known_or(truth, estimate)
        fit = 10 * spectral_loss(estimate, truth, self.basis, 0.02, self.recipe.loss_in_decibels)
        if not errors:
            return fit
        error = errors[0] + _LEAST_ERROR
        if self.network.options.posterior:
            return fit + error_loss(estimate, error, truth, self.basis)
        # These cost as much as the fit, and matter less, so they get half of the batch.
        return fit + self.uncertainty_loss(estimate[::2], error[::2], truth[::2])
