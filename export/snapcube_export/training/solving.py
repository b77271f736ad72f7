"""Our networks as solvers of whole batches, with gradients if those are wanted."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from snapcube.devices import Device, open_device
from snapcube.models.folder import Model
from snapcube.optics import Optics
from snapcube.optics.measurement import Measurement
from snapcube.optics.tiling import Shape
from snapcube.solvers.admm import Admm
from snapcube.solvers.choice import uncorrected_network
from snapcube.solvers.network.recurrent import recurrent_round
from snapcube_export.networks.recurrent import Recurrent
from snapcube_export.networks.refiner import Refiner
from snapcube_export.networks.unet import upsample
from snapcube_export.training.architectures import load_network
from snapcube_export.training.tensors import upload


class Solver(Protocol):
    basis: np.ndarray

    def __call__(self, views: Tensor, valid: Tensor | None = None) -> list[Tensor]:
        """From views at the working level, to coefficients and the root of their squared error."""


class RecurrentSolver:
    """For one camera and one size of cube."""

    def __init__(self, network: Recurrent, optics: Optics, frame: Shape, prototype: Tensor) -> None:
        self._network, self.basis = network, network.prior.on_grid(optics.wavelengths_nm).basis
        self._admm = Admm(optics, self.basis, frame, prototype, network.section.multiple)

    def __call__(self, views: Tensor, valid: Tensor | None = None) -> list[Tensor]:
        spec, start = self._network.section, self._admm.start(views, valid)
        counts = spec.memory, spec.iterations, spec.stages
        return recurrent_round(self._network, *counts, self._admm, start)[1]


class RefinedSolver:
    """`inputs` and `refine` are its two halves. Sides are multiples of the network's."""

    def __init__(self, network: Refiner, optics: Optics, frame: Shape, prototype: Tensor) -> None:
        prior, options = network.prior.on_grid(optics.wavelengths_nm), network.options
        self._network, self.basis = network, prior.basis
        self._wiener = optics.wiener(prior, options.noise_scale, options.full_res)
        self._features = upload(
            network.features(optics.posterior(prior), prior.basis), prototype.device
        )

    def inputs(self, views: Tensor) -> list[Tensor]:
        return [*self._wiener(views), self._features.expand(len(views), -1, -1)]

    def __call__(self, views: Tensor, valid: Tensor | None = None) -> list[Tensor]:
        return refine(self._network, *self.inputs(views))


def refine(
    network: Refiner, full_res: Tensor, half_res: Tensor, features: Tensor | None
) -> list[Tensor]:
    """The coefficients, and the root of their squared error if the network predicts it."""
    full_res, half_res, *error = network(
        full_res, half_res, *[features] * network.options.posterior
    )
    estimate = torch.cat([full_res.contiguous(), upsample(half_res.contiguous())], 1)
    return [estimate, *map(upsample, error)]


class FrameSolver:
    """Any model, as a pipeline runs it: on the host, and one frame at a time."""

    def __init__(self, model: Model, optics: Optics, device: Device) -> None:
        self._solver = uncorrected_network(optics, model, device)
        self.basis = self._solver.basis

    def __call__(self, views: Tensor, valid: Tensor | None = None) -> list[Tensor]:
        found: list[Any] = [self._solver.solve(Measurement(one)) for one in views.cpu().numpy()]
        parts = [one.coefficients for one in found], [one.uncertainty[None] ** 0.5 for one in found]
        return [upload(np.stack(part), views.device) for part in parts]


def frozen_solvers(model: Model, prototype: Tensor) -> Callable[[Optics, Shape], Solver]:
    """For each camera and size of cube, the quickest way to a model's estimates and errors."""
    network = load_network(model).to(prototype.device).eval().requires_grad_(False)
    if isinstance(network, Recurrent):
        return partial(RecurrentSolver, network, prototype=prototype)
    if isinstance(network, Refiner) and network.options.posterior:
        return partial(RefinedSolver, network, prototype=prototype)
    host = open_device("cpu")
    host = replace(host, open_engine=cache(host.open_engine))
    return lambda optics, _: FrameSolver(model, optics, host)
