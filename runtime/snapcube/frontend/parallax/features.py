"""What views through different filters have in common: where their edges lie, and which way."""

from snapcube.backends import Array, empty, kernels, namespace
from snapcube.calibration_fields import TYPICAL_LEVEL
from snapcube.frontend.pyramid import finer, pooled

ORIENTATION = slice(0, 2)  # the features that do not change with an edge's sign
_NOISE_SIGMAS, _READ_SHARE = 3.5, 0.5
_NEARBY = 0.6  # beside strong edges, faint ones may be ringing
_SIGNED = 0.5  # most edges have one sign in every view, but leaves in the infrared do not


def slopes(images: Array) -> tuple[Array, Array]:
    """Across and down, over two pixels."""
    padded = kernels(images).pad_edges(images, (1, 1), (1, 1))
    return padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2], padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]


def slope_variance(views: Array, noise: Array) -> Array:
    """From the `noise` of a slope on a typical surface. Photons make brighter ones noisier."""
    shot = namespace(views).abs(views) * ((1 - _READ_SHARE) / TYPICAL_LEVEL)
    return (_NOISE_SIGMAS * noise) ** 2 * (shot + _READ_SHARE)


def edge_features(views: Array, variance: Array, seen: Array | None, signed: bool = True) -> Array:
    """(F, C, H, W): the slope with its angle doubled, and then as it is. A clear edge has length 1.

    `variance` is that of a slope that is no edge, and `seen` is 0 where a view holds no measurement.
    """
    xp, fast = namespace(views), kernels(views)
    across, down = slopes(fast.box_mean(views) if signed else views)
    scale = across * across
    scale += down * down
    nearby = xp.mean(fast.box_mean(pooled(scale, 4)), axis=0, keepdims=True)
    scale += finer(_NEARBY * nearby, views, 4)
    scale += variance
    scale = (1.0 if seen is None else seen) / xp.sqrt(scale)
    across *= scale
    down *= scale
    features = empty((4 if signed else 2, *views.shape), views)
    features[0, ...] = (across - down) * (across + down)
    features[1, ...] = 2 * across * down
    if signed:
        features[2, ...], features[3, ...] = _SIGNED * across, _SIGNED * down
    return features
