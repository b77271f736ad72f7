"""From registered views of a scene with depth, to the views that a flat one would give.

The work is done on binned views, and parallax is matched on cells of 2×2 bins. It is counted in
steps of disparity: one moves the farthest view by one bin. Every frame of a size takes the same
work, and nothing is read back from the device.
"""

from typing import NamedTuple

import numpy as np

from snapcube.backends import Array, LastPlan, in_parallel, kernels, like, namespace
from snapcube.exposure import NOMINAL_LEVEL, peak_level
from snapcube.frontend.compensation.parallax.baselines import Apertures, Fit, fit_baselines
from snapcube.frontend.compensation.parallax.consistency import ConsistencyCheck
from snapcube.frontend.compensation.parallax.deconvolution import Deconvolution
from snapcube.frontend.compensation.parallax.features import (
    ENERGY,
    ORIENTATION,
    edge_features,
    slope_variance,
)
from snapcube.frontend.compensation.parallax.inpainting import Inpainting
from snapcube.frontend.compensation.parallax.matching import match
from snapcube.frontend.compensation.parallax.occlusion import (
    hidden_cells,
    outside,
    shifts,
    steepness,
)
from snapcube.frontend.pyramid import as_float, downsampled, frame_mean
from snapcube.optics import Optics
from snapcube.optics.tiling import pad_to, round_up
from snapcube.synthetic.spectra import reaches_infrared

SMALLEST_SIDE = 32
_LONGEST_SIDE = 640  # bins, so that the range of parallax grows with the frame
_MOST_STEPS = 16  # each way from the frame's typical parallax
_FLAT_STEPS = 0.2  # the mean relief that edges in unlike places give a flat scene
_RIM = 2  # bins
_TOUCHED = 0.02  # of a bin: with more of it lost, it is missing


class Geometry(NamedTuple):
    """What the next frame of a stream starts from."""

    baselines: Array  # (C, 2)
    steps: Array  # (1, h, w): the parallax of each cell
    weight: Array | float = 1.0  # 0 if the scene has changed since


class Aligned(NamedTuple):
    views: Array  # (C, H, W), with a guess wherever one is missing
    valid: Array  # (H, W) bool: every view measured this place
    parallax: Array  # (H, W) pixels
    checks: list[tuple[str, Array]]  # each flag that may be raised, and whether it is
    geometry: Geometry


class Aligner:
    def __init__(self, optics: Optics, apertures: Apertures) -> None:
        self._apertures, self._inpaint = apertures, Inpainting(optics)
        self._sees_infrared = reaches_infrared(optics.wavelengths_nm)
        self._compare = ConsistencyCheck(optics)
        self._deconvolution = LastPlan(lambda factor, _: Deconvolution(optics, factor))

    def __call__(
        self, views: Array, valid: Array | None, saturated: Array | None, last: Geometry | None
    ) -> Aligned:
        xp, fast, (height, width) = namespace(views), kernels(views), views.shape[-2:]
        factor = 2 * -(-max(height, width) // (2 * _LONGEST_SIDE))
        shape = round_up(height, 2 * factor), round_up(width, 2 * factor)
        views, deconvolution = pad_to(views, shape), self._deconvolution(factor, views)
        binned = fast.shrink(views, factor)
        level = peak_level(xp.abs(views[:, ::5, ::5])) / NOMINAL_LEVEL  # a copy is quicker
        binned /= level
        deconvolved = deconvolution.apply(binned)
        cells, noise = (
            downsampled(deconvolved),
            like(deconvolution.slope_noise[:, None, None], views),
        )
        lost = (
            xp.zeros_like(binned) if valid is None else downsampled(pad_to(~valid, shape), factor)
        )
        seen = as_float(fast.box_mean(lost) < _TOUCHED)
        for rim in (slice(0, _RIM), slice(-_RIM, None)):  # deconvolution rings there
            seen[:, rim, :], seen[:, :, rim] = 0.0, 0.0

        features = edge_features(deconvolved, slope_variance(cells, noise), seen)
        (baselines, _, has_moved), steps, costs = self._measure(features, last)
        steps = _flattened(steps) if self._sees_infrared else steps
        longest = _longest(baselines)
        moves = baselines / longest  # bins, for each step
        hidden = hidden_cells(steps, moves, costs, downsampled(features[ENERGY, ...]))
        cells, light, known = (
            fast.displace(each, steps[0, ...] / 2, moves)
            for each in (cells, downsampled(binned), downsampled(seen))
        )
        absent = xp.maximum(hidden, as_float(outside(steps / 2, moves)))
        consistency = self._compare(cells, light, known * (1 - absent), hidden, noise)
        # Views that match nowhere stay as they are.
        steps, absent = (each * as_float(~consistency.failed) for each in (steps, absent))

        fine = fast.enlarge(steps, 2)
        parallax = fast.enlarge(fine * (factor / longest), factor)[0, ...]

        def registered(bins: Array, cubic: bool = False) -> Array:
            return fast.displace(bins, fine[0, ...], moves, cubic)

        def wanted_bins() -> tuple[Array, Array]:
            missing = xp.maximum(as_float(registered(lost) > _TOUCHED), fast.enlarge(absent, 2))
            moved = registered(deconvolved, cubic=True)
            change = self._inpaint(moved, missing, steps) - moved
            if saturated is not None:  # what clipped was at least as bright as it read
                clipped = registered(downsampled(pad_to(saturated, shape), factor))
                change *= as_float((change > 0) | (clipped < _TOUCHED))
            return missing, binned + deconvolution.undo(moved + missing * change - deconvolved)

        def warped() -> tuple[Array, Array]:
            return fast.displace(views, parallax, baselines, True), registered(binned, cubic=True)

        (missing, wanted), (aligned, its_bins) = in_parallel(wanted_bins, warped, prototype=views)
        # Finer detail than a bin is only moved, and is dropped where it may be another surface's.
        at_edge = xp.clip(4 * steepness(fine) - 1, 0.0, 1.0) * shifts(moves)
        detailed = (1 - missing) * (1 - at_edge)
        aligned = fast.blend_enlarged(aligned, detailed, (wanted - detailed * its_bins) * level)

        unreliable = fast.enlarge(as_float(consistency.unreliable | has_moved), 2)
        guessed = xp.maximum(xp.max(missing, axis=0, keepdims=True), unreliable)
        maps = aligned, fast.enlarge(guessed, factor)[0, ...] < 0.5, parallax
        aligned, trusted, parallax = (each[..., :height, :width] for each in maps)
        checks = [
            ("misaligned", consistency.misaligned | has_moved),
            ("blocked", consistency.blocked),
        ]
        return Aligned(aligned, trusted, parallax, checks, Geometry(baselines, steps))

    def _measure(self, features: Array, last: Geometry | None) -> tuple[Fit, Array, Array]:
        """The baselines, each cell's steps, and how badly the views match there."""
        xp, reach = namespace(features), min(_MOST_STEPS, min(features.shape[-2:]) // 4)
        cells = xp.stack([downsampled(features[number, ...]) for number in ORIENTATION])
        fit = fit_baselines(cells, self._apertures, last.baselines if last else None)
        if self._apertures.coincide:  # behind a beam splitter
            nothing = xp.zeros_like(cells[0, :1, ...])
            return fit, nothing, nothing
        steps = like(np.arange(-reach, reach + 1, dtype=np.float32), features)
        longest = _longest(fit.baselines)
        steps = steps + xp.round(fit.typical * (2 * longest))
        earlier = (last.steps, last.weight) if last else ()
        return fit, *match(features, steps, fit.baselines / longest, *earlier)


def _flattened(steps: Array) -> Array:
    """Plants' edges lie elsewhere in the infrared than in the visible, which looks like a fraction
    of a step. If a frame shows no more relief than that, only whole steps are believed."""
    xp, mean = namespace(steps), frame_mean(steps)
    relief = steps - mean * as_float(xp.abs(mean) > _FLAT_STEPS / 2)
    is_false = (frame_mean(xp.abs(relief)) < _FLAT_STEPS) & (xp.abs(relief) < 1)
    return steps - relief * as_float(is_false)


def _longest(baselines: Array) -> Array:
    """The most pixels, across or down, by which a pixel of parallax moves a view."""
    xp = namespace(baselines)
    return xp.clip(xp.max(xp.abs(baselines)), 1e-3, None)
