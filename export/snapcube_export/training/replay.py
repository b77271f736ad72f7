"""Rendering costs more than a training step, so each example is cropped several times."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor


class Replay:
    """Batches of crops from the latest `capacity` examples.

    An example is a few square (C, side, side) arrays that show the same place, the first at the
    finest resolution. Each pixel is used about `reuse` times.
    """

    def __init__(
        self,
        examples: Iterator[Sequence[np.ndarray]],
        device: torch.device,
        rng: np.random.Generator,
        reuse: float = 5,
        capacity: int = 256,
    ) -> None:
        self._examples, self._device, self._rng, self._reuse = examples, device, rng, reuse
        self._pool: deque[list[Tensor]] = deque(maxlen=capacity)
        self._pixels_left = 0.0

    def batch(self, count: int, side: int) -> list[Tensor]:
        self._pixels_left -= count * side**2
        # A young pool grows faster, so that the first steps are not all of one scene.
        while self._pixels_left < 0 or len(self._pool) < count:
            example = [np.ascontiguousarray(part) for part in next(self._examples)]
            self._pool.append([torch.as_tensor(part, device=self._device) for part in example])
            maturity = len(self._pool) / (self._pool.maxlen or 1)
            self._pixels_left += max(1, self._reuse * maturity) * example[0][0].size
        crops = [self._crop(side) for _ in range(count)]
        return [torch.stack(parts) for parts in zip(*crops, strict=True)]

    def _crop(self, side: int) -> list[Tensor]:
        example = self._pool[self._rng.integers(len(self._pool))]
        whole = example[0].shape[-1]
        strides = [whole // part.shape[-1] for part in example]
        # Drawn past the edges and pushed back, so that borders get their share of training.
        corner = self._rng.integers(-side // 8, whole - side + side // 8 + 1, 2)
        top, left = corner.clip(0, whole - side) // max(strides) * max(strides)
        return [
            part[:, top // n : (top + side) // n, left // n : (left + side) // n]
            for part, n in zip(example, strides, strict=True)
        ]
