"""Taking away the halo of a highlight that the sensor clipped.

A glint of 30 times white clips in the middle, so no solver can tell where its halo came from. Here
it is a source in the middle of the clipped patch, as bright as the halo's slopes say.
"""

from collections.abc import Callable

from snapcube.backends import Array, LastPlan, kernels, like, namespace
from snapcube.frontend.pyramid import as_float, coarser, finer, inpainted, pooled
from snapcube.optics import Optics
from snapcube.optics.fourier import fast_shape, transfer
from snapcube.tiling import Shape

_ITERATIONS = 3
_PATCH = 4  # cells of 4 pixels that share a brightness
_TEXTURE = 0.003  # of white: the slope from one cell to the next that the scene itself may have
_HALO_ERROR = 0.15
_MOST_CHANGE = 0.3, 100.0  # of a brightness, in one iteration
_KEPT = 0.6  # of the clipping level: a glint stays this bright, which solvers are used to
_LEAK = 0.03


class Glints:
    """Each view is treated by itself, so parallax does not matter. The cost is the frame's size."""

    def __init__(self, optics: Optics) -> None:
        self._fine, self._coarse = (_Blur(optics.binned(factor)) for factor in (2, 4))
        self._texture = _TEXTURE * float(optics.white_levels.mean())

    def __call__(self, views: Array, valid: Array, saturated: Array) -> Array:
        """The views that the scene would give if its glints were about white."""
        xp, clipped = namespace(views), coarser(saturated)
        half, lost = coarser(views), coarser(coarser(~valid))
        source = _middles(clipped)
        source = source * finer(self._brightness(coarser(half), lost, source), source, 2 * _PATCH)
        halo = self._fine(source)
        kept = finer(self._coarse(coarser(xp.minimum(source, _KEPT * half))), half)
        known, rest = as_float(clipped == 0), half - halo
        behind = xp.clip(inpainted(pooled(rest * known), pooled(known), _LEAK), 0.0, None)
        change = kept - known * halo + (1 - known) * (finer(behind, half) - half)
        return views + finer(change, views)

    def _brightness(self, views: Array, lost: Array, source: Array) -> Array:
        """By reweighted least squares on slopes, which the scene's own colours hardly move."""
        xp, fast, source = namespace(views), kernels(views), coarser(source)
        usable = [as_float(slope == 0) for slope in _with_neighbours(lost, xp.maximum)]
        brightness = xp.ones_like(coarser(source, _PATCH))
        for iteration in range(_ITERATIONS):
            halo = self._coarse(source * finer(brightness, source, _PATCH))
            shared, power = 0.0, 0.0
            slopes = (_with_neighbours(each, xp.subtract) for each in (halo, views - halo))
            for known, model, missed in zip(usable, *slopes, strict=True):
                variance = self._texture**2 + (_HALO_ERROR * model) ** 2
                weighted = known * model / (variance + missed**2 if iteration else variance)
                shared, power = shared + weighted * missed, power + weighted * model
            shared, power = (fast.box_mean(pooled(each, _PATCH)) for each in (shared, power))
            brightness = brightness * xp.clip(1 + shared / (power + 1e-6), *_MOST_CHANGE)
        return brightness


def _middles(clipped: Array) -> Array:
    """1 in the middle of each clipped patch, and next to nothing at its rim."""
    xp, fast = namespace(clipped), kernels(clipped)
    wide = fast.box_mean(pooled(clipped))
    depth = fast.box_mean(fast.box_mean(clipped)) + finer(wide, clipped)
    deepest = coarser(depth)
    for _ in range(2):
        padded = fast.pad_edges(deepest, (1, 1), (1, 1))
        rows = xp.maximum(xp.maximum(padded[:, :-2, :], padded[:, 2:, :]), padded[:, 1:-1, :])
        deepest = xp.maximum(xp.maximum(rows[..., :-2], rows[..., 2:]), rows[..., 1:-1])
    share = xp.clip(depth / (finer(deepest, depth) + 1e-6), 0.1, 1.0)
    for _ in range(4):  # to the 16th power
        share = share * share
    return clipped * share


def _with_neighbours(images: Array, combine: Callable[[Array, Array], Array]) -> list[Array]:
    """Each pixel with the one below it, and with the one to its right."""
    padded = kernels(images).pad_edges(images, (0, 1), (0, 1))
    return [combine(padded[:, 1:, :-1], images), combine(padded[:, :-1, 1:], images)]


class _Blur:
    def __init__(self, optics: Optics) -> None:
        self._reach = optics.reach
        self._plan = LastPlan(lambda canvas, on: like(transfer(optics.white_psf, canvas), on))

    def __call__(self, sources: Array) -> Array:
        fast, (height, width) = kernels(sources), sources.shape[-2:]
        canvas: Shape = fast_shape((height, width), -(-self._reach // 2))
        spectra = fast.rfft2(sources, canvas) * self._plan(canvas, sources)
        return fast.irfft2(spectra, canvas)[:, :height, :width]
