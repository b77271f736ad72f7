"""The best linear estimate as a polyphase filter: one set of taps for each place in the pattern."""

import math
from contextlib import nullcontext
from itertools import pairwise

import numpy as np
from array_api_compat import is_numpy_array

from snapcube.backends import Array, LastPlan, empty, kernels, like, namespace, run_jobs
from snapcube.backends.blas import serial_blas
from snapcube.optics.base import Optics
from snapcube.optics.filter_array.misfit import Misfit
from snapcube.optics.filter_array.planes import cells_in
from snapcube.optics.filter_array.taps import MEAN_PASSES, Design, Lens
from snapcube.optics.operator import Statistics
from snapcube.optics.tiling import round_up

# Detail at the pattern's own frequencies looks just like a fine feature of the spectrum. The less
# a frame fits the curves, the less of it can be trusted without printing the pattern.
_LENSES = {0.006: Lens(0.0, 0.003), 0.015: Lens(0.6, 0.02), 0.03: Lens(2.0, 0.06)}  # by misfit
_NEAR_PX = 4  # at least, and in whole cells
_CACHED_VALUES, _JOBS = 2**19, 4


class PolyphaseFilter:
    """Planes to coefficients. After the first `full_res`, they come at half resolution.

    The taps are a blend of those for a few lenses, as the frame's `Misfit` suggests.
    """

    def __init__(
        self,
        optics: Optics,
        prior: Statistics,
        noise_scale: float,
        full_res: int | None,
        multiple: int,
    ) -> None:
        self._optics, self._multiple, (rows, columns) = optics, multiple, optics.pattern
        full_res = prior.basis.shape[1] if full_res is None else full_res
        is_halved = full_res < prior.basis.shape[1]
        # In cells: the block that one product gives. It holds whole pixels of half resolution.
        self._block = 1 + rows % 2 * is_halved, 1 + columns % 2 * is_halved
        self._near = cells_in((_NEAR_PX, _NEAR_PX), optics.pattern)
        self.reach = max(MEAN_PASSES * max(rows, columns), 2 * _NEAR_PX)
        design = Design(optics, prior, self._block, self._near)
        taps = np.array([design.taps(lens, noise_scale) for lens in _LENSES.values()], np.float32)
        parts = [taps[:, :full_res]]
        if is_halved:
            height, width, inputs = taps.shape[2:]
            bins = taps[:, full_res:].reshape(len(taps), -1, height // 2, 2, width // 2, 2, inputs)
            parts.append(bins.mean((3, 5)))
        self._shapes = [part.shape[1:4] for part in parts]
        matrices = np.hstack([part.reshape(len(taps), -1, taps.shape[-1]) for part in parts])
        self._matrices = LastPlan(lambda _, prototype: like(matrices, prototype))
        self._misfit = Misfit(optics, prior.basis)

    def __call__(self, views: Array) -> list[Array]:
        """From (..., C, h, w) planes, as `Optics.wiener` describes it."""
        xp, batch = namespace(views), views.shape[:-3]
        height, width = (
            round_up(side, self._multiple) for side in self._optics.cube_shape(views.shape[-2:])
        )
        rows, columns = cells_in(cells_in((height, width), self._optics.pattern), self._block)
        sides = zip((rows, columns), self._block, self._near, views.shape[-2:], strict=True)
        padding = [(near, max(count * block - has, 0) + near) for count, block, near, has in sides]
        padded = kernels(views).pad_edges(views, *padding)
        means = padded
        for _ in range(MEAN_PASSES):
            means = kernels(views).box_mean(means)
        matrix = self._blended(views)
        results = [empty((*batch, k, rows, y, columns, x), views) for k, y, x in self._shapes]
        strip = max(1, _CACHED_VALUES // matrix.shape[1] // columns)
        strip = strip if is_numpy_array(views) else rows
        jobs = min(_JOBS, -(-rows // strip))

        def job(number: int) -> None:
            for top in range(number * strip, rows, jobs * strip):
                blocks = slice(top, min(top + strip, rows))
                inputs = self._inputs(padded, means, blocks, columns)
                self._write(xp.tensordot(matrix, inputs, axes=1), results, blocks)

        with serial_blas() if jobs > 1 else nullcontext():
            list(run_jobs(job, jobs, views, jobs > 1))
        images = (
            xp.reshape(each, (*each.shape[:-4], rows * each.shape[-3], -1)) for each in results
        )
        return [
            image[..., : height // step, : width // step]
            for step, image in enumerate(images, start=1)
        ]

    def _blended(self, views: Array) -> Array:
        xp, misfit, matrices = namespace(views), self._misfit(views), self._matrices((), views)
        matrix = matrices[0, ...]
        for number, (low, high) in enumerate(pairwise(_LENSES), start=1):
            share = xp.clip((misfit - low) / (high - low), 0.0, 1.0)
            matrix = matrix + share * (matrices[number, ...] - matrix)
        return matrix

    def _inputs(self, padded: Array, means: Array, blocks: slice, columns: int) -> Array:
        """(inputs, ..., rows, columns), for these rows of blocks."""
        xp, (down, across) = namespace(padded), self._block

        def at(planes: Array, y: int, x: int) -> Array:
            rows = slice(blocks.start * down + y, (blocks.stop - 1) * down + y + 1, down)
            return xp.moveaxis(planes[..., rows, x::across][..., :columns], -3, 0)

        window = np.ndindex(down + 2 * self._near[0], across + 2 * self._near[1])
        nearby = [at(padded, y, x) for y, x in window]
        return xp.concat([*nearby, at(means, *self._near)])

    def _write(self, values: Array, results: list[Array], blocks: slice) -> None:
        xp, first = namespace(values), 0
        for shape, result in zip(self._shapes, results, strict=True):
            part = values[first : (first := first + math.prod(shape)), ...]
            part = xp.reshape(part, (*shape, *values.shape[1:]))
            for x in range(shape[2]):  # a copy whose innermost axis is this short would be slow
                result[..., blocks, :, :, x] = xp.moveaxis(part[:, :, x, ...], (0, 1), (-4, -2))
