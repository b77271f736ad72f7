"""All that a solver knows of a camera."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from array_api_compat import device

from snapcube.backends import Array, kernels, like, namespace
from snapcube.optics.fourier import fast_shape, frequencies
from snapcube.optics.tiling import Shape

if TYPE_CHECKING:
    from snapcube.optics.base import Optics

HOST = np.empty(0)
_INEXACT_ITERATIONS = 3  # a solver that iterates shares the work among its steps

# From cycles per pixel (down, across) to the scene's (..., K, K) covariance at those frequencies.
Covariance = Callable[[np.ndarray, np.ndarray], np.ndarray]
Variance = Callable[[np.ndarray, np.ndarray], np.ndarray]  # one (...) for every coefficient
ProximalState = Any  # a frame's views, and what the steps so far have found out; a tuple of arrays
Proximal = Callable[..., tuple[Array, ProximalState]]  # from a mean and a state


class Statistics(Protocol):
    """What optics use of a `Prior`."""

    @property
    def basis(self) -> np.ndarray: ...

    def covariance(self, down: np.ndarray, across: np.ndarray) -> np.ndarray: ...


class Operator(ABC):
    """`views = A scene` for one size of cube, where a scene is (..., K, *scene_shape) coefficients.

    The scene may be larger than the cube, because light spills in. `crop` cuts the cube out.
    Its sides are multiples of `multiple`, and arrays live where `prototype` does.
    """

    mask: Array | None = None  # (1, *scene_shape): what multiplies the scene before it is blurred
    tv_weight = 1.0  # relative to a lens's: more where a step leaves the scene rougher

    def __init__(
        self, optics: "Optics", basis: np.ndarray, frame: Shape, multiple: int, prototype: Array
    ) -> None:
        self.frame, self.basis = frame, basis
        self.margin = optics.reach  # pixels of scene above the frame and to its left
        self.scene_shape = fast_shape(frame, self.margin, multiple)
        # Where in the views the light of the scene's first pixel is centred.
        self.view_offset = -self.margin, -self.margin
        self.noise_sigma = optics.floored_noise

    @abstractmethod
    def forward(self, scene: Array) -> Array: ...

    @abstractmethod
    def adjoint(self, views: Array) -> Array: ...

    @abstractmethod
    def brightness(self, views: Array) -> Array:
        """(..., 1, *frame): a first guess at the first coefficient."""

    @abstractmethod
    def proximal_state(
        self, views: Array, valid: Array | None = None, last: ProximalState = None
    ) -> ProximalState:
        """What steps start from. `last` is where they ended on a frame like this one."""

    @abstractmethod
    def proximal(
        self, covariance: Covariance, noise_scale: float = 1.0, iterations: int | None = None
    ) -> Proximal:
        """From a mean m, to the x that minimises `|A x - views|²/N + |x - m|²/S`.

        S is `covariance` and N the noise's, times `noise_scale²`. What has no closed form takes so
        many `iterations`, or by default enough. The next two are this step in other terms, and a
        kind overrides them only to save time.
        """

    def inexact_proximal(self, variance: Variance, noise_scale: float = 1.0) -> Proximal:
        """`proximal`, for a solver that iterates: it is given `m / S`, and may go only part way."""

        def covariance(down: np.ndarray, across: np.ndarray) -> np.ndarray:
            return variance(down, across)[..., None, None] * np.eye(self.basis.shape[1])

        step = self.proximal(covariance, noise_scale, _INEXACT_ITERATIONS)
        return self._after_filter(step, variance(*frequencies(self.scene_shape)))

    def _after_filter(self, step: Proximal, gains: np.ndarray) -> Proximal:
        """`step`, from a mean whose spectrum is first multiplied by `gains`."""

        def filtered(mean: Array, state: ProximalState) -> tuple[Array, ProximalState]:
            fast, shape = kernels(mean), self.scene_shape
            return step(fast.irfft2(fast.rfft2(mean, shape) * like(gains, mean), shape), state)

        return filtered

    def data_correction(self, variance: float) -> Callable[[Array, ProximalState], Array]:
        """The change that takes a scene toward the views, if its errors are white noise."""
        white = variance * np.eye(self.basis.shape[1])
        step = self.proximal(lambda down, across: white, iterations=_INEXACT_ITERATIONS)
        return lambda scene, state: step(scene, state)[0] - scene

    def direct_correction(self, variance: float) -> Callable[[Array, ProximalState], Array]:
        """`data_correction`, where the gaps may be taken to agree with the scene, to save time."""
        return self.data_correction(variance)

    def coverage(self, prototype: Array) -> Array:
        """(1, *scene_shape): the mask, or without one, 1 in the cube and 0 beyond its edge."""
        if self.mask is not None:
            return self.mask
        xp = namespace(prototype)
        inside = xp.zeros((1, *self.scene_shape), dtype=xp.float32, device=device(prototype))
        (height, width), margin = self.frame, self.margin
        inside[:, margin : margin + height, margin : margin + width] = 1.0
        return inside

    def crop(self, scene: Array) -> Array:
        (height, width), margin = self.frame, self.margin
        return scene[..., margin : margin + height, margin : margin + width]

    def extend(self, framed: Array) -> Array:
        """Grow frame-sized images to the scene's size by repeating their edges."""
        rows, columns = (
            (self.margin, total - self.margin - side)
            for total, side in zip(self.scene_shape, self.frame, strict=True)
        )
        return kernels(framed).pad_edges(framed, rows, columns)

    def grey_scene(self, views: Array, rank: int) -> Array:
        """A first guess: the views' brightness, in the colour of the first basis vector."""
        xp, brightness = namespace(views), self.extend(self.brightness(views))
        return xp.concat([brightness, *[xp.zeros_like(brightness)] * (rank - 1)], axis=-3)
