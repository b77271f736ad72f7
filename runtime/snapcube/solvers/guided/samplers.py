"""Ways to draw (samples, K, *scene_shape) scenes from one tile's posterior."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from snapcube.backends import Array, like, namespace
from snapcube.optics.operator import Operator, Proximal
from snapcube.solvers.guided.ddim import Timestep, ddim_step
from snapcube.solvers.guided.denoiser import Encoding, Observation
from snapcube.solvers.guided.noise import Noise
from snapcube.solvers.guided.predictor import Predictor
from snapcube.solvers.guided.shared import Deviation

TV_WEIGHT = 100.0
_PAPER_SIDE = 256  # of the frames on which the paper chose its guidance scale


@dataclass(frozen=True)
class ProximalSampler:
    """Fourier guidance: each prediction takes the proximal step, so no backward pass is needed."""

    timesteps: Sequence[Timestep]
    proximal: Proximal
    relaxation: float

    def __call__(
        self, model: Predictor, seen: Observation, encoding: Encoding, noise: Noise
    ) -> Array:
        noisy = encoding.draw(noise)
        proximal_state = seen.operator.proximal_state(seen.views, seen.valid)
        for now, then in zip(self.timesteps, [*self.timesteps[1:], None], strict=True):
            decoded = encoding.decode(model.clamp(model.clean(noisy, encoding.condition, now)))
            consistent, proximal_state = self.proximal(decoded.scene, proximal_state)
            if then:
                scene = decoded.scene + self.relaxation * (consistent - decoded.scene)
                encoding, clean = encoding.carry(decoded, scene)
                # All the noise is new: the predicted noise would undo what the step corrected.
                noisy = then.signal * model.clamp(clean) + then.sigma * encoding.draw(noise)
        return consistent


@dataclass(frozen=True)
class FlowSampler:
    """Fourier guidance for the shared denoiser, whose encoder has taken the proximal steps.

    Euler's method on the velocity keeps a sample's size, where a few DDIM steps would shrink it.
    """

    timesteps: Sequence[Timestep]

    def __call__(
        self, model: Predictor, seen: Observation, encoding: Encoding, noise: Noise
    ) -> Array:
        assert isinstance(encoding, Deviation)
        noisy, angle = encoding.draw(noise), math.pi / 2 / len(self.timesteps)
        for t in self.timesteps:
            velocity = (t.signal * noisy - model.clean(noisy, encoding.condition, t)) / t.sigma
            noisy = noisy - angle * velocity
        return encoding.consistent(encoding.decode(model.clamp(noisy)).scene)


class DdimSampler:
    """Algorithm 1: each timestep has `loops` steps of one length down the loss's gradient.

    With none it is plain DDIM, where the measurement acts only through the encoding.
    """

    def __init__(
        self,
        timesteps: Sequence[Timestep],
        loops: int,
        guidance_scale: float,
        operator: Operator,
        prototype: Array,
    ) -> None:
        self._timesteps, self._loops = timesteps, loops
        # The length is spread over all the pixels. Scaled, it moves each as far in any frame.
        self._length = guidance_scale * math.sqrt(math.prod(operator.frame)) / _PAPER_SIDE
        self._variance = like(operator.noise_sigma.astype("float32")[:, None, None] ** 2, prototype)

    def __call__(
        self, model: Predictor, seen: Observation, encoding: Encoding, noise: Noise
    ) -> Array:
        def predict(noisy: Array, t: Timestep) -> tuple[Array, Array]:
            """The clean variable and the noise that the next step is made of."""
            first, guided = model.clean(noisy, encoding.condition, t), noisy
            for loop in range(self._loops):
                clean = model.clean(guided, encoding.condition, t) if loop else first
                gradient = self._loss_gradient(model, seen, encoding, clean)
                gradient = model.vjp(guided, encoding.condition, t, gradient)
                guided = guided - self._length * _unit(gradient)
            # As in the authors' code, the update keeps the first prediction of the noise.
            clean = model.clamp(first + (guided - noisy) / t.signal)
            return clean, (noisy - t.signal * first) / t.sigma

        noisy = encoding.draw(noise)
        for now, then in pairwise(self._timesteps):
            noisy = ddim_step(*predict(noisy, now), encoding.draw(noise), now, then)
        return encoding.decode(predict(noisy, self._timesteps[-1])[0]).scene

    def _loss_gradient(
        self, model: Predictor, seen: Observation, encoding: Encoding, clean: Array
    ) -> Array:
        xp, decoded = namespace(clean), encoding.decode(model.clamp(clean))
        rendered, weights = seen.operator.forward(decoded.scene), 2 * seen.valid / self._variance
        gradient = weights * (rendered - seen.views) + TV_WEIGHT * _tv_gradient(rendered)
        gradient = decoded.adjoint(seen.operator.adjoint(gradient))
        gradient = gradient * xp.astype(xp.abs(clean) <= model.limit, xp.float32)
        # Only the direction counts, and values near 1 also suit an engine in half precision.
        return _unit(gradient) * math.sqrt(math.prod(gradient.shape[1:]))


def _tv_gradient(images: Array) -> Array:
    """The gradient of the sum of absolute differences between neighbours."""
    xp = namespace(images)
    gradient = xp.zeros_like(images)
    across = xp.sign(images[..., 1:] - images[..., :-1])
    down = xp.sign(images[..., 1:, :] - images[..., :-1, :])
    gradient[..., 1:] += across
    gradient[..., :-1] -= across
    gradient[..., 1:, :] += down
    gradient[..., :-1, :] -= down
    return gradient


def _unit(variable: Array) -> Array:
    """Each sample on its own, so that none depends on the others in its batch."""
    xp, axes = namespace(variable), tuple(range(1, variable.ndim))
    return variable / (xp.sqrt(xp.sum(variable * variable, axis=axes, keepdims=True)) + 1e-20)
