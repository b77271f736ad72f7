"""Rendering costs more than a training step, so each example is cropped several times."""

from collections.abc import Iterator, Sequence

import numpy as np
from torch import Tensor

from snapcube_export.training.tensors import upload


class Replay:
    """Batches of crops from the latest `capacity` examples.

    Examples come in groups: a few (N, C, side, side) tensors that show the same N places, the
    first at the finest resolution. Parts with other numbers of axes are not cropped. Each pixel
    is used about `reuse` times.
    """

    def __init__(
        self,
        groups: Iterator[Sequence[Tensor]],
        rng: np.random.Generator,
        reuse: float = 5,
        capacity: int = 256,
    ) -> None:
        self._groups, self._rng, self._reuse, self._capacity = groups, rng, reuse, capacity
        self._pool: list[Tensor] = []
        self._taken, self._pixels_left = 0, 0.0

    def batch(self, count: int, side: int) -> list[Tensor]:
        self._pixels_left -= count * side**2
        while self._pixels_left < 0 or self._taken < count:
            self._take(next(self._groups))
        whole = self._pool[0].shape[-1]
        strides = [whole // part.shape[-1] if part.ndim == 4 else 1 for part in self._pool]
        # Drawn past the edges and pushed back, so that borders get their share of training.
        corners = self._rng.integers(-side // 8, whole - side + side // 8 + 1, (2, count))
        corners = corners.clip(0, whole - side) // max(strides)
        picks = self._rng.integers(min(self._taken, self._capacity), size=(1, count))
        pick, top, left = upload(np.r_[picks, corners], self._pool[0].device)
        crops = []
        for part, stride in zip(self._pool, strides, strict=True):
            if part.ndim != 4:
                crops.append(part[pick])
                continue
            window = side // stride, max(strides) // stride
            crops.append(part.unfold(2, *window).unfold(3, *window)[pick, :, top, left])
        return crops

    def _take(self, group: Sequence[Tensor]) -> None:
        self._pool = self._pool or [p.new_empty(self._capacity, *p.shape[1:]) for p in group]
        count = min(len(group[0]), self._capacity)
        places = upload((self._taken + np.arange(count)) % self._capacity, group[0].device)
        for kept, part in zip(self._pool, group, strict=True):
            kept[places] = part[:count]
        self._taken += count
        # A young pool grows faster, so that the first steps are not all of one scene.
        maturity = min(1, self._taken / self._capacity)
        self._pixels_left += max(1, self._reuse * maturity) * group[0][:count, 0].numel()
