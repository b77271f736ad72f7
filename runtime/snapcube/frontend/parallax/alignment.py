"""From registered views of a scene with depth, to the views that a flat one would give."""

from typing import NamedTuple

import numpy as np

from snapcube.backends import Array, LastPlan, kernels, like, namespace
from snapcube.exposure import NOMINAL_LEVEL, peak_level
from snapcube.frontend.parallax.agreement import Comparison
from snapcube.frontend.parallax.baselines import Apertures, fit_baselines
from snapcube.frontend.parallax.features import ORIENTATION, edge_features, slope_variance, slopes
from snapcube.frontend.parallax.halos import Halos
from snapcube.frontend.parallax.matching import match
from snapcube.frontend.parallax.occlusion import Filling, occluded, outside
from snapcube.frontend.pyramid import as_float, coarser, finer, pooled
from snapcube.optics import Optics
from snapcube.tiling import pad_to, round_up

SMALLEST_SIDE = 32
_LONGEST_SIDE = 640  # of the binned views, so that the range of parallax grows with the frame
_MOST_STEPS = 16  # each way from the frame's typical parallax
_DEPTH_EDGE = 2.0


class Geometry(NamedTuple):
    """What the next frame of a stream starts from."""

    baselines: Array  # (C, 2)
    steps: Array  # (1, h, w): the parallax of each cell
    weight: Array | float = 1.0  # 0 if the scene has changed since


class Aligned(NamedTuple):
    views: Array  # (C, H, W), with a guess wherever one is missing
    valid: Array  # (H, W) bool: every view measured this place
    parallax: Array  # (H, W) pixels
    misaligned: Array  # 0-D bool, as is the next
    blocked: Array
    geometry: Geometry


class Aligner:
    """It works on binned views, and matches cells of 2×2 bins. A step of parallax moves the
    farthest view by one bin. Every frame of a size takes the same work, and nothing is read back.
    """

    def __init__(self, optics: Optics, apertures: Apertures) -> None:
        self._apertures, self._fill, self._compare = apertures, Filling(optics), Comparison(optics)
        self._halos = LastPlan(lambda factor, _: Halos(optics, factor))

    def __call__(
        self, views: Array, valid: Array | None, saturated: Array | None, last: Geometry | None
    ) -> Aligned:
        xp, fast, (height, width) = namespace(views), kernels(views), views.shape[-2:]
        factor = 2 * -(-max(height, width) // (2 * _LONGEST_SIDE))
        shape = round_up(height, 2 * factor), round_up(width, 2 * factor)
        views, halos = pad_to(views, shape), self._halos(factor, views)
        binned = fast.shrink(views, factor)
        level = peak_level(coarser(binned)) / NOMINAL_LEVEL
        binned = binned / level
        sharp = halos.remove(binned)
        noise = like(halos.slope_noise.astype(np.float32)[:, None, None], views)
        lost = xp.zeros_like(binned) if valid is None else coarser(pad_to(~valid, shape), factor)
        seen = as_float(fast.box_mean(lost) < 1e-3)

        geometry = self._measure(edge_features(sharp, slope_variance(sharp, noise), seen), last)
        baselines, steps = geometry.baselines, geometry.steps
        moves = baselines / (self._apertures.longest or 1)  # bins, for each step

        def lined_up(cells: Array) -> Array:
            return fast.displace(cells, steps[0, ...] / 2, moves)

        hidden = occluded(steps, moves / 2)
        known = lined_up(coarser(seen)) * (1 - hidden) * as_float(~outside(steps / 2, moves))
        agreement = self._compare(lined_up(coarser(sharp)), lined_up(coarser(binned)), known, noise)
        # Views that match nowhere stay as they are.
        steps, hidden = (each * as_float(~agreement.failed) for each in (steps, hidden))

        fine = fast.enlarge(steps, 2)
        lost = (fast.displace(lost, fine[0, ...], moves) > 0.02) | outside(fine, moves)
        missing = xp.maximum(as_float(lost), fast.enlarge(hidden, 2))
        moved = fast.displace(sharp, fine[0, ...], moves, cubic=True)
        behind = 1 - 0.98 * xp.clip(2 * (steps - finer(fast.box_mean(pooled(steps)), steps)), 0.0, 1.0)
        change = self._fill(moved, missing, behind, NOMINAL_LEVEL) - moved
        if saturated is not None:  # what clipped was at least as bright as it read
            clipped = fast.displace(coarser(pad_to(saturated, shape), factor), fine[0, ...], moves)
            change = change * as_float((change > 0) | (clipped < 0.02))
        wanted = binned + halos.restore(moved + missing * change - sharp)

        # Finer detail than a bin is only moved, and is dropped where it may be another surface's.
        across, down = slopes(fine)
        smooth = xp.clip(2 - _DEPTH_EDGE * 2 * xp.sqrt(across * across + down * down), 0.0, 1.0)
        still = as_float(xp.sum(xp.abs(moves), axis=1) == 0)[:, None, None]
        detailed = (1 - missing) * xp.maximum(smooth, still)
        rest = (wanted - detailed * fast.displace(binned, fine[0, ...], moves, cubic=True)) * level
        parallax = fast.enlarge(fine * (factor / (self._apertures.longest or 1)), factor)[0, ...]
        aligned = fast.displace(views, parallax, baselines, cubic=True)
        aligned *= fast.enlarge(detailed, factor)
        aligned += fast.enlarge(rest, factor)

        guessed = xp.maximum(
            xp.max(missing, axis=0, keepdims=True), fast.enlarge(as_float(agreement.doubtful), 2)
        )
        frame = np.s_[..., :height, :width]
        sound = fast.enlarge(guessed, factor)[0, ...] < 0.5
        flags = agreement.misaligned, agreement.blocked
        return Aligned(
            aligned[frame], sound[frame], parallax[frame], *flags, geometry._replace(steps=steps)
        )

    def _measure(self, features: Array, last: Geometry | None) -> Geometry:
        xp, longest = namespace(features), self._apertures.longest
        cells = xp.stack([coarser(each) for each in xp.unstack(features[ORIENTATION, ...])])
        fit = fit_baselines(cells, self._apertures, last.baselines if last else None)
        if not longest:  # behind a beam splitter
            return Geometry(fit.baselines, xp.zeros_like(cells[0, :1, ...]))
        reach = min(_MOST_STEPS, min(features.shape[-2:]) // 4)
        steps = like(np.arange(-reach, reach + 1, dtype=np.float32), features)
        steps = steps + xp.round(fit.typical * (2 * longest))
        earlier = (last.steps, last.weight) if last else ()
        return Geometry(fit.baselines, match(features, steps, fit.baselines / longest, *earlier))
