"""The parallax at which the views agree best: a plane sweep, smoothed over a pyramid."""

import numpy as np

from snapcube.backends import Array, gathered, kernels, like, namespace
from snapcube.frontend.pyramid import as_float, coarser, finer, frame_mean, is_coarsest, pooled

# Costs are in units of a clear edge that one view has and the others lack.
_SLANT, _JUMP = 0.15, 0.24  # what it costs to differ from the coarser level by one step, or more
_LEVEL_GAIN = 2.0  # a coarser cell has four times the pixels, but they are not independent
_ZERO_BIAS = 0.002  # with nothing to go by, the scene lies at the chart's distance
_LAST_BIAS = 0.03  # or where it lay in the last frame
# From no evidence to clear evidence: squared steps over the frame, a cost in one place, and steps.
_DEPTH_SPREAD, _DEPTH_GAIN, _DISTANCE = (0.015, 0.03), (0.04, 0.06), (0.1, 0.16)
_STEP_NOISE = 0.6  # steps: smaller changes between neighbours are only rounding
_LEAST_FRACTION, _MOST_FRACTION = 0.08, 0.75  # of a step
_FRACTION_NOISE, _POOLING_GAIN = 0.01, 3.0  # its variance, and how that falls with each level


def match(
    features: Array, steps: Array, moves: Array, last: Array | None = None, weight: Array = 1.0
) -> tuple[Array, Array]:
    """(1, H / 2, W / 2): the best of the (D,) consecutive `steps`, to a fraction; and its cost.

    One step moves each of the (F, C, H, W) features by the (C, 2) pixels in `moves`. `last` is
    where to stay, in steps, if the frame does not say otherwise.
    """
    xp, fast, views = namespace(features), kernels(features), features.shape[1]
    shifts = xp.round(steps[:, None, None] * moves)
    costs = fast.box_mean(fast.plane_sweep(features, shifts))
    # More views match by chance less often, so their costs need less smoothing.
    unit, steps = 4 * (views - 1) / views**2, steps[:, None, None]
    above = coarser(costs) * (_LEVEL_GAIN / unit)
    if last is not None:
        above = above + _LAST_BIAS * weight * xp.clip(xp.abs(steps - coarser(last)), None, 2.0)
    bias = _ZERO_BIAS * xp.clip(xp.abs(steps), None, 4.0)
    total = finer(unit * (_message(above) + bias), costs) + costs
    best = xp.clip(_lowest(total), 1, steps.shape[0] - 2)

    cells = best.shape[1] * best.shape[2]
    index = best * cells + like(np.arange(cells, dtype=np.int32).reshape(best.shape), best)
    before, at, after = (gathered(costs, index + offset * cells) / unit for offset in (-1, 0, 1))
    # Shifts are rounded to whole pixels, so each step is worth a little more or less than it says.
    centred = moves - xp.mean(moves, axis=0)
    worth = xp.sum(shifts * centred, axis=(1, 2)) / xp.sum(centred * centred)
    lower, whole, upper = (gathered(worth, best + offset) for offset in (-1, 0, 1))
    slope = (before - after) * (upper - lower) / 4
    curvature = before + after - 2 * at
    found = _fractional(whole, curvature, slope)
    weights = xp.clip(curvature, 0.0, None) + 1e-6
    middle = _weighted_mean(found, weights)
    middle = middle + _weighted_mean(xp.clip(found - middle, -1.0, 1.0), weights)
    nearest = xp.reshape(xp.argmax(-xp.abs(steps - middle)), (1,))
    gain = xp.max(fast.box_mean(pooled(xp.take(costs, nearest, axis=0) / unit - at)))
    spread = _weighted_mean(xp.clip((found - middle) ** 2, None, 1.0), weights)
    # Coloured edges fake a little parallax. A scene is flat unless it clearly shows more.
    has_depth = xp.maximum(_ramp(spread, _DEPTH_SPREAD), _ramp(gain, _DEPTH_GAIN))
    flat = middle * _ramp(xp.abs(middle), _DISTANCE)
    return flat + has_depth * (found - flat), at


def _weighted_mean(values: Array, weights: Array) -> Array:
    xp = namespace(values)
    return xp.sum(values * weights) / xp.sum(weights)


def _ramp(value: Array, ends: tuple[float, float]) -> Array:
    return namespace(value).clip((value - ends[0]) / (ends[1] - ends[0]), 0.0, 1.0)


def _fractional(whole: Array, curvature: Array, slope: Array) -> Array:
    """The lowest point of a parabola through the costs around each cell's `whole` step.

    One cell's leans away from every edge. Pooled, those leanings cancel.
    """
    xp, weights = namespace(whole), pooled(curvature)
    weights = xp.clip(weights, 0.0, None) + 1e-4
    nearby = finer(pooled(curvature * whole + slope) / weights, whole) - whole
    # What matches best at the chart's distance stays there, unless its surroundings say otherwise.
    first_guess = whole + nearby * as_float((xp.abs(nearby) < _MOST_FRACTION) & (whole != 0))
    own = xp.clip(curvature, 0.0, None) + 1e-4
    layers = _shrunk(first_guess * own, own, 0.0, _STEP_NOISE, None)
    pull = pooled(curvature * (whole - layers) + slope)
    fraction = _shrunk(pull, weights, _FRACTION_NOISE, _LEAST_FRACTION, _MOST_FRACTION)
    return layers + finer(fraction, layers)


def _message(costs: Array) -> Array:
    """What this level and all coarser ones say that each step costs."""
    xp = namespace(costs)
    if is_coarsest(costs):
        total = costs + _relaxed(frame_mean(costs) * _LEVEL_GAIN**3)
    else:
        total = costs + finer(_message(coarser(costs) * _LEVEL_GAIN), costs)
    return kernels(costs).box_mean(xp.astype(_relaxed(total), xp.float32, copy=False))


def _relaxed(costs: Array) -> Array:
    """The cheapest way to each step, from any step."""
    xp = namespace(costs)
    costs = xp.clip(costs - xp.min(costs, axis=0, keepdims=True), None, _JUMP)
    slanted = costs + _SLANT
    costs[1:, ...] = xp.minimum(costs[1:, ...], slanted[:-1, ...])
    costs[:-1, ...] = xp.minimum(costs[:-1, ...], slanted[1:, ...])
    return costs


def _lowest(costs: Array) -> Array:
    """`argmin` over the first axis, which NumPy would transpose for."""
    xp = namespace(costs)
    numbers = like(np.arange(costs.shape[0], dtype=np.uint8)[:, None, None], costs)
    lowest = xp.astype(costs == xp.min(costs, axis=0, keepdims=True), xp.uint8)
    return xp.astype(xp.max(lowest * numbers, axis=0, keepdims=True), xp.int32)


def _shrunk(
    weighted: Array, weights: Array, noise: float, least: float, limit: float | None
) -> Array:
    """`weighted / weights`, keeping at each scale only the detail that stands out from noise.

    So a flat scene gets one value, and one at the chart's distance gets none.
    """
    xp, values, above = namespace(weighted), weighted / weights, 0.0
    if not is_coarsest(weighted):
        coarse = _shrunk(pooled(weighted), pooled(weights), noise / _POOLING_GAIN, least, limit)
        above = finer(coarse, weighted)
    elif weighted.shape[-2:] != (1, 1):
        whole = frame_mean(weighted), frame_mean(weights)
        above = _shrunk(*whole, noise / _POOLING_GAIN**3, least, limit)
    detail = (values if limit is None else xp.clip(values, -limit, limit)) - above
    power, threshold = (detail * detail) ** 2, (noise / weights + least**2) ** 2
    return above + detail * power / (power + threshold)
