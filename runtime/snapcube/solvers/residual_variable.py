"""What the compact denoiser works on: the network's error, in units of its own estimate of it.

Nearly all of that error is smooth colour, so the variable has a quarter of the resolution.
"""

from snapcube.backends import Array, namespace

BIN = 4  # pixels
UNIT = 0.2  # of the predicted error; this gives each coefficient a spread near 1
_DIM = 0.01  # of the working level


def condition(estimate: Array, error: Array) -> Array:
    """(..., K + 1, h, w) features, from a binned estimate and its error at the working level."""
    xp = namespace(estimate)
    brightness = xp.abs(estimate[..., :1, :, :]) + _DIM
    parts = [
        xp.log(brightness) / 2 + 1,
        estimate[..., 1:, :, :] / brightness,
        error / brightness / 2,
    ]
    return xp.concat(parts, axis=-3)
