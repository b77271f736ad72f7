"""How bright a frame is, so that solvers treat every exposure alike."""

from snapcube.backends import Array, namespace

DARK = 1e-20  # a frame whose level is below this holds nothing but zeros
NOMINAL_LEVEL = 0.4  # the `peak_level` at which a frame has the noise that its optics state


def peak_level(views: Array) -> Array:
    """(..., 1, 1, 1): about the level of the highlights in (..., C, H, W) views, and never 0.

    It is a fourth-power mean, so a glint hardly moves it. It scales exactly with the views.
    """
    xp, axes = namespace(views), (-3, -2, -1)
    largest = xp.max(xp.abs(views), axis=axes, keepdims=True) + 1e-30  # keeps the powers in range
    squares = (views / largest) ** 2
    return 2 * largest * xp.mean(squares * squares, axis=axes, keepdims=True) ** 0.25 + 1e-30
