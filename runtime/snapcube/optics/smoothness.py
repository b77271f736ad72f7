"""The closed-form step under a prior on gradients, which `tv` and the recurrent network share.

Both are ADMM: a regulariser says which gradients it wants, and the step finds the scene that
comes closest to them while it agrees with the measurement.
"""

from typing import NamedTuple

import numpy as np

from snapcube.backends import Array, like, namespace
from snapcube.optics.fourier import frequencies
from snapcube.optics.lenses import LensOperator
from snapcube.optics.step import Step


def gradients(scene: Array) -> list[Array]:
    """Differences across and down. They wrap around, as the step's FFTs do."""
    xp = namespace(scene)
    return [xp.roll(scene, -1, axis=axis) - scene for axis in (-1, -2)]


def pull_toward(wanted: list[Array], scene: Array, leak: float) -> Array:
    """What `SmoothStep` takes, to seek these gradients and, `leak` times as hard, this scene."""
    xp, (across, down) = namespace(scene), wanted
    return xp.roll(across, 1, axis=-1) + xp.roll(down, 1, axis=-2) - across - down + leak * scene


class Progress(NamedTuple):
    scene: Array
    filled: Array  # the views, and the best guess at their gaps


class SmoothStep:
    """Gradients may differ from the wanted ones by about `spread`, in every coefficient."""

    def __init__(
        self, operator: LensOperator, spread: float, leak: float, noise_scale: float
    ) -> None:
        def softness(down: np.ndarray, across: np.ndarray) -> np.ndarray:
            return 1 / (4 * np.sin(np.pi * down) ** 2 + 4 * np.sin(np.pi * across) ** 2 + leak)

        def covariance(down: np.ndarray, across: np.ndarray) -> np.ndarray:
            return spread**2 * softness(down, across)[..., None, None] * np.eye(rank)

        rank = operator.transfer.shape[1]
        self.operator, self._step = operator, Step(operator, covariance, noise_scale)
        self._softness = like(softness(*frequencies(operator.scene_shape)), operator.transfer)

    def start(self, views: Array, unknown: Array) -> Progress:
        """The linear estimate."""
        scene = self.operator.grey_scene(views)
        return Progress(*self._step(scene, self.operator.surround(views), unknown))

    def __call__(self, pull: Array, filled: Array, unknown: Array) -> Progress:
        return Progress(*self._step(pull, filled, unknown, self._softness))
