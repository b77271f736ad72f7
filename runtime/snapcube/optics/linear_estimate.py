"""The best linear estimate, solved for on each frame, where no fixed filter gives it."""

from typing import TYPE_CHECKING, Any

from snapcube.backends import Array, LastPlan, kernels, namespace
from snapcube.optics.measurement import Measurement
from snapcube.optics.operator import Operator, Proximal, Statistics
from snapcube.optics.tiling import Shape, pad_to, round_up

if TYPE_CHECKING:
    from snapcube.optics.base import Optics


class LinearEstimate:
    """`options` are those of the operator's `proximal`."""

    def __init__(
        self,
        optics: "Optics",
        prior: Statistics,
        noise_scale: float = 1.0,
        full_res: int | None = None,
        multiple: int = 1,
        **options: Any,
    ) -> None:
        def make_plan(views: Shape, prototype: Array) -> tuple[Operator, Proximal]:
            operator = optics.operator(prior.basis, optics.cube_shape(views), prototype=prototype)
            return operator, operator.proximal(prior.covariance, noise_scale, **options)

        self._rank, self._full_size, self._multiple = prior.basis.shape[1], full_res, multiple
        self.reach, self._plan = 4 * optics.reach, LastPlan(make_plan)

    def _solve(self, views: Array, valid: Array | None) -> tuple[Operator, Array]:
        operator, step = self._plan(tuple(views.shape[-2:]), views)
        return operator, step(
            operator.grey_scene(views, self._rank), operator.proximal_state(views, valid)
        )[0]

    def __call__(self, views: Array) -> list[Array]:
        """As `Optics.wiener` describes it, padded to sides in multiples."""
        operator, scene = self._solve(views, None)
        height, width = (round_up(side, self._multiple) for side in operator.frame)
        scene = pad_to(operator.crop(scene), (height, width))
        if self._full_size is None:
            return [scene]
        full, half = scene[..., : self._full_size, :, :], scene[..., self._full_size :, :, :]
        return [full, kernels(scene).shrink(half, 2)]

    def filled(self, measurement: Measurement) -> Array:
        """The views, with the most likely value in each gap."""
        views, valid = measurement.views, measurement.valid
        if valid is None:
            return views
        operator, scene = self._solve(views, valid)
        return namespace(views).where(valid, views, operator.forward(scene))
