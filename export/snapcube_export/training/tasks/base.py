"""A network's examples and its loss, apart from how it is optimised."""

import itertools
import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor

from snapcube.core.resampling import resampling_matrix
from snapcube.exposure import peak_level
from snapcube.optics import Optics
from snapcube.optics.tiling import round_up
from snapcube_export.training.cameras import vary_optics
from snapcube_export.training.data.measured import MeasuredCrop
from snapcube_export.training.data.rendering import Renderer
from snapcube_export.training.data.replay import Replay
from snapcube_export.training.data.scenes import Mix, SceneSampler, turned
from snapcube_export.training.recipes import recipe_for
from snapcube_export.training.tensors import mixed, upload

if TYPE_CHECKING:
    from snapcube_calib.pairs import Pair

Prepared = TypeVar("Prepared")
Source = Renderer | MeasuredCrop

_GPU_SCALE = 4
_REAL_SHARE = 0.4
_CAMERAS_KEPT = 6
_SCENE_REUSE, _SCENE_SLACK = 3, 32


class Task(ABC):
    """Scenes are drawn, rendered and solved in batches, on the network's device."""

    rate: ClassVar[float] = 0.003  # Adam's peak learning rate
    usual_batch: ClassVar[int] = 4  # on a CPU
    mix: ClassVar[Mix] = Mix()
    average: ClassVar[float] = 0.0  # the decay of a moving average of the weights; 0 for none
    needs_all_truth: ClassVar[bool] = True  # otherwise its loss passes over a truth of NaN

    def __init__(
        self,
        network: Any,
        optics: Optics,
        scenes: SceneSampler,
        seed: Sequence[int],
        exact_optics: bool = False,
        batch: int | None = None,
        measured: Sequence["Pair"] = (),
    ) -> None:
        self._measured = measured
        self.exact_optics, self.recipe = exact_optics, recipe_for(optics)
        self.network, self.optics, self.host_scenes = network, optics, scenes
        self.prior = network.prior.on_grid(optics.wavelengths_nm)
        self.device = next(network.parameters()).device
        on_gpu = self.device.type != "cpu"
        self.batch = batch or self.usual_batch * (_GPU_SCALE if on_gpu else 1)
        self.scale = math.ceil(self.batch / self.usual_batch)
        self._crowd = 9 if on_gpu else 1  # a GPU's step takes far less time than the host's plans
        self._drawn: dict[int, Replay] = {}
        self.scenes = scenes.to(self.device, self.scale) if on_gpu else scenes
        self.basis = self.tensor(self.prior.basis)
        self._unmixing = self.tensor(np.linalg.pinv(self.prior.basis))
        self.rng = np.random.default_rng(seed)

    @abstractmethod
    def loss(self) -> Tensor:
        """The loss of the next batch; about 1 or less."""

    def tensor(self, values: np.ndarray) -> Tensor:
        return upload(values, self.device)

    def replay(self, groups: Iterator[Sequence[Tensor]], reuse: float, capacity: int) -> Replay:
        """`capacity` is for the usual batch. A larger one needs more, but memory is short."""
        return Replay(groups, self.rng, reuse, capacity * math.isqrt(self.scale))

    def camera(self, rng: np.random.Generator) -> Optics:
        return self.optics if self.exact_optics else vary_optics(self.optics, rng)

    def cameras(self, prepare: Callable[[Optics], Prepared], uses: int) -> Iterator[Prepared]:
        """Plans cost more than a batch does, so each camera's come so many times, among others."""
        recent: deque[Prepared] = deque(maxlen=_CAMERAS_KEPT * self._crowd)
        while True:
            recent.append(prepare(self.camera(self.rng)))
            for pick in self.rng.integers(len(recent), size=uses * math.isqrt(self._crowd)):
                yield recent[pick]

    def renderer(self, optics: Optics, side: int) -> Source:
        """Its own `optics` are those to solve with. Where there are real pairs, some are those."""
        if self._measured and optics.kind == self.optics.kind and self.rng.random() < _REAL_SHARE:
            pair = self._measured[self.rng.integers(len(self._measured))]
            return MeasuredCrop(pair, self.optics, side, self.basis, self.rng, self.needs_all_truth)
        return Renderer(optics, side, self.basis, self.rng)

    def draw(self, count: int, size: int) -> Tensor:
        return torch.stack([torch.as_tensor(self.scenes(size, self.rng)) for _ in range(count)])

    def pairs(self, renderer: Source, count: int) -> tuple[Tensor, Tensor]:
        """Noisy views, and the (count, B, side, side) scenes that they frame."""
        if isinstance(renderer, MeasuredCrop):
            return renderer.repeated(count)
        side = renderer.scene_side
        if self.batch > self.scale:  # the task takes several crops of each
            return renderer(self.draw(count, side))
        size = round_up(side, _SCENE_SLACK) + _SCENE_SLACK
        if size not in self._drawn:
            groups = ([self.draw(1 + count // 4, size)] for _ in itertools.count())
            self._drawn[size] = self.replay(groups, _SCENE_REUSE, 48)
        return renderer(turned(self._drawn[size].batch(count, side)[0], self.rng))

    def aligned_examples(self, side: int) -> Iterator[list[Tensor]]:
        """Views and bands on one grid, through the very optics, for a network with no physics."""
        nm = self.optics.wavelengths_nm, self.network.prior.wavelengths_nm
        to_bands = self.tensor(resampling_matrix(*nm))
        for renderer in self.cameras(lambda _: self.renderer(self.optics, side), uses=12):
            views, scenes = self.pairs(renderer, 2 * self.scale)
            level = peak_level(views)
            yield [renderer.optics.aligned(views / level), mixed(to_bands, scenes / level)]

    def coefficients(self, scenes: Tensor) -> Tensor:
        return mixed(self._unmixing, scenes)
