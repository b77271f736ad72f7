"""What a network is taught, apart from how it is optimised."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from snapcube.optics import Optics
from snapcube.optics.mosaic import BAYER_CELLS, Demosaic, mosaicked
from snapcube.prior import Prior
from snapcube_export.training.cameras import add_noise, vary_optics
from snapcube_export.training.scenes import SceneSampler

_MOSAIC_SHARE = 0.35


class Course(ABC):
    rate: ClassVar[float] = 0.003  # Adam's peak learning rate
    zoom: ClassVar[tuple[float, float]] = (0.5, 1.05)  # of the measured scenes
    repainted: ClassVar[float] = 0.0  # the share of them that are given quite other hues
    average: ClassVar[float] = 0.0  # the decay of a moving average of the weights; 0 for none

    def __init__(
        self,
        network: Any,
        optics: Optics,
        scenes: SceneSampler,
        seed: Sequence[int],
        exact_optics: bool = False,
    ) -> None:
        self._exact_optics = exact_optics
        self.network, self.optics, self.scenes = network, optics, scenes
        self.prior = network.prior.on_grid(optics.wavelengths_nm)
        self.device = next(network.parameters()).device
        self.basis = self.tensor(self.prior.basis)
        self.rng = np.random.default_rng(seed)

    @abstractmethod
    def loss(self) -> Tensor:
        """The loss of the next batch; about 1 or less."""

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(np.ascontiguousarray(values), device=self.device)

    def supply(self, examples: Callable[[np.random.Generator], Iterator[Any]]) -> Iterator[Any]:
        """Run a generator of examples. For a GPU, run one on every spare core."""
        dataset = _Generated(examples, int(self.rng.integers(2**63)))
        workers = 0 if self.device.type == "cpu" else max(1, (os.cpu_count() or 1) - 1)
        start = "fork" if workers else None
        loader = DataLoader(
            dataset, None, num_workers=workers, collate_fn=_as_is, multiprocessing_context=start
        )
        return iter(loader)

    def camera(self, rng: np.random.Generator) -> Optics:
        return self.optics if self._exact_optics else vary_optics(self.optics, rng)

    def pairs(
        self, optics: Optics, side: int, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Noisy views, each with the (B, side, side) scene that it frames."""
        camera = optics.operator(np.eye(len(optics.wavelengths_nm)), (side, side))
        read_out = self.sensor(optics, rng)
        for _ in range(count):
            scene = self.scenes(side + 2 * optics.reach, rng)
            yield read_out(camera.forward(scene)), camera.crop(scene)

    def sensor(
        self, optics: Optics, rng: np.random.Generator
    ) -> Callable[[np.ndarray], np.ndarray]:
        """From clean views to those that a solver gets. Some colour cameras have a mosaic."""
        if optics.channels != 3 or rng.random() > _MOSAIC_SHARE:
            return lambda views: add_noise(views, optics, rng)
        cell = BAYER_CELLS[rng.choice(list(BAYER_CELLS))]
        demosaic = Demosaic(optics, Prior.load().on_grid(optics.wavelengths_nm), cell)
        return lambda views: demosaic(mosaicked(cell, add_noise(views, optics, rng)))

    def coefficients(self, scene: np.ndarray) -> np.ndarray:
        return np.tensordot(np.linalg.pinv(self.prior.basis), scene, 1)


def _as_is(example: Any) -> Any:
    return example


class _Generated(IterableDataset):
    def __init__(self, examples: Callable[[np.random.Generator], Iterator[Any]], seed: int) -> None:
        self._examples, self._seed = examples, seed

    def __iter__(self) -> Iterator[Any]:
        if worker := get_worker_info():
            cv2.setNumThreads(0)
        return self._examples(np.random.default_rng([self._seed, worker.id if worker else 0]))
