"""Training the conditional denoiser, on the estimates of every bundled camera's network."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from snapcube.cameras import open_camera
from snapcube.core.errors import SnapcubeError
from snapcube.models.folder import Model
from snapcube.optics import Operator, Optics
from snapcube.solvers.admm import ERROR, working_level
from snapcube.solvers.guided.conditional import ShapedNoise, encode
from snapcube.solvers.guided.residual import condition
from snapcube.solvers.network.recurrent import Correction
from snapcube_export.networks.conditional_denoiser import PATCH
from snapcube_export.training.cameras import vary_optics, with_dim_light_noise
from snapcube_export.training.data.scenes import Mix
from snapcube_export.training.solving import Solver, frozen_solvers
from snapcube_export.training.tasks.base import Source, Task
from snapcube_export.training.tasks.losses import error_loss, known_or, spectral_loss
from snapcube_export.training.tensors import mixed

# The fewer views a camera has, the more the prior has to supply.
_SHARES = {"lens": 0.38, "cassi": 0.2, "array": 0.26, "lens_rgb": 0.1, "rgb": 0.06}
_OWN_SHARE = 0.5  # of a camera that is none of those
_CANVASES, _LEAST_SIDE = (128, 192), 96  # a CPU does better with more steps on smaller frames
_POOL, _REPEATED_SHARE = 400, 0.6


class _Camera(NamedTuple):
    renderer: Source
    solve: Solver
    to_basis: Tensor  # from the network's coefficients to the denoiser's
    operator: Operator
    correct: Correction
    features: Tensor
    noise: ShapedNoise


class DenoiserTask(Task):
    mix = Mix(zoom=(0.38, 1.0), repainted=0.5, glints=0.03)
    rate, usual_batch = 0.001, 1
    needs_all_truth = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        bundled = [open_camera(name).optics.for_any_size() for name in _SHARES]
        if not np.array_equal(self.optics.wavelengths_nm, bundled[0].wavelengths_nm):
            bundled = []  # the scenes are on this camera's bands
        shares = dict(zip(bundled, _SHARES.values(), strict=False))
        if all(self.optics.fingerprint != optics.fingerprint for optics in bundled):
            shares[self.optics] = _OWN_SHARE / (1 - _OWN_SHARE)
        self._cameras = [self._like(optics) for optics in shares]
        self._shares = np.array([*shares.values()]) / sum(shares.values())
        self._recent: deque[Any] = deque(maxlen=_POOL if self.scale == 1 else 1)
        alphas = self.network.section.schedule.alphas()
        self._angles = np.arccos(np.sqrt(alphas)).astype(np.float32)

    def _like(self, optics: Optics) -> Iterator[_Camera]:
        model = Model.bundled(optics.default_model)
        if fault := "there is none" if model is None else model.incompatibility(optics):
            raise SnapcubeError(
                f"the denoiser learns from the bundled network for this camera, but {fault}; "
                "choose --architecture patch-denoiser"
            )
        assert model is not None
        solvers = frozen_solvers(model, self.basis)
        return self.cameras(lambda _: self._prepare(solvers, vary_optics(optics, self.rng)), 12)

    def camera(self, rng: np.random.Generator) -> Optics:
        return self.optics  # each camera is varied in its turn

    def _prepare(self, solvers: Callable[..., Solver], optics: Optics) -> _Camera:
        optics = with_dim_light_noise(optics, self.rng, 0.1)
        side = max(_LEAST_SIDE, _CANVASES[self.scale > 1] - 2 * optics.reach) // 16 * 16
        renderer = self.renderer(optics, side)
        optics = renderer.optics
        solve = solvers(optics, (side, side))
        basis, posterior = self.prior.basis, optics.posterior(self.prior)
        operator = optics.operator(basis, (side, side), self.network.section.multiple, self.basis)
        return _Camera(
            renderer,
            solve,
            self.tensor(np.linalg.pinv(basis) @ solve.basis),
            operator,
            operator.direct_correction(ERROR**2),
            self.tensor(posterior.features()).expand(self.batch, -1, -1),
            ShapedNoise(posterior, basis, self.basis),
        )

    def _solved(self) -> tuple[_Camera, Tensor, Tensor, Tensor, Tensor]:
        """Views, a network's estimate, its error and the truth. On a CPU, most come again."""
        if self.scale == 1 and self.rng.random() < _REPEATED_SHARE * len(self._recent) / _POOL:
            return self._recent[self.rng.integers(len(self._recent))]
        camera = next(self._cameras[self.rng.choice(len(self._shares), p=self._shares)])
        views, scenes = self.pairs(camera.renderer, self.batch)
        level = working_level(views)
        with torch.no_grad():
            estimate, error = camera.solve(views / level)
        given = views / level, mixed(camera.to_basis, estimate), error
        self._recent.append((camera, *given, self.coefficients(scenes) / level))
        return self._recent[-1]

    def loss(self) -> Tensor:
        camera, views, estimate, error, truth = self._solved()
        operator, usual = camera.operator, self.network.options.passes
        found = encode(
            partial(self.network.encoder, posterior=camera.features),
            self.network.section.memory,
            self.rng.choice([usual, *self.rng.integers(1, [usual + 1, 2 * usual + 1])]),
            operator,
            camera.correct,
            operator.proximal_state(views),
            estimate,
            error,
        )
        mean, error = map(operator.crop, found)
        truth = known_or(truth, mean)
        # In decibels, so that a camera with small errors counts as much as one with large ones.
        fit = 10 * spectral_loss(mean, truth, self.basis, 0.02, in_decibels=True)
        denoising = self._denoising_loss(camera, mean.detach(), error.detach(), truth)
        return fit + error_loss(mean, error, truth, self.basis) + denoising / 4

    def _denoising_loss(self, camera: _Camera, *images: Tensor) -> Tensor:
        top, left = self.rng.integers(np.subtract(images[0].shape[2:], PATCH) + 1)
        mean, error, truth = (each[..., top : top + PATCH, left : left + PATCH] for each in images)
        clean, count = ((truth - mean) / (error * camera.noise.unit)).clamp(-6, 6), len(mean)

        def white(scale: int, size: tuple[int, int]) -> Tensor:
            return torch.randn(*clean.shape[:2], *size, device=self.device)

        noise = camera.noise(white, (2 * PATCH, 2 * PATCH))[..., top % PATCH :, left % PATCH :]
        noise = noise[..., :PATCH, :PATCH]
        # One angle from each part of the way from clean to noise steadies a small batch.
        places = (self.rng.permutation(count) + self.rng.random(count)) / count
        timesteps = np.searchsorted(self._angles, places * self._angles[-1])
        angles = self.tensor(self._angles[timesteps]).view(-1, 1, 1, 1)
        signal, sigma = angles.cos(), angles.sin()
        given = signal * clean + sigma * noise, condition(mean, error)
        with self.network.reduced_precision(clean):
            velocity = self.network.patches(*given, self.tensor(timesteps).float(), camera.features)
        return functional.mse_loss(velocity.float(), signal * noise - sigma * clean)
