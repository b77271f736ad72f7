"""Making real views fit the solvers' model, which has no depth, glints or stray light."""

from typing import NamedTuple

from snapcube.backends import Array, may_have_any, namespace
from snapcube.frontend.compensation.glints import Glints, without_glints
from snapcube.frontend.compensation.parallax import SMALLEST_SIDE, Aligner, Apertures, Geometry
from snapcube.frontend.compensation.stray_light import StrayLight
from snapcube.frontend.pyramid import frame_mean
from snapcube.optics import Optics
from snapcube.optics.measurement import Measurement


class Compensated(NamedTuple):
    views: Array  # (C, H, W), for the solver
    known: Array | None  # (C, H, W) bool: false where the solver has to fill a gap
    saturated: Array | None  # (C, H, W) bool: those of the gaps that were clipped
    valid: Array | None  # (H, W) bool, on the cube's grid
    parallax: Array | None
    checks: list[tuple[str, Array]]  # each flag that may be raised, and whether it is
    geometry: Geometry | None

    @property
    def measurement(self) -> Measurement:
        return Measurement(self.views, self.known, self.saturated)


class Compensation:
    """`apertures` is None where all views look through one lens."""

    def __init__(self, optics: Optics, apertures: Apertures | None) -> None:
        self._optics = optics
        self._glints = Glints(optics) if optics.has_halo and optics.has_core else None
        self._stray_light = None if optics.mask is None else StrayLight(optics)
        self._align = Aligner(optics, apertures) if apertures else None

    def __call__(
        self,
        views: Array,
        valid: Array | None = None,
        saturated: Array | None = None,
        last: Geometry | None = None,
    ) -> Compensated:
        """The masks are a `Measurement`'s, and `last` is from the frame before."""
        xp, is_small = namespace(views), min(views.shape[-2:]) < SMALLEST_SIDE
        checks = [] if saturated is None else [("saturated", xp.any(saturated))]
        repaired = None
        # An array's filters measure colour in place, so there a hot pixel's harm stays near it.
        if self._align is None and (hot := self._optics.hot_pixels(views)) is not None:
            views = views - hot
            repaired = xp.abs(hot) > frame_mean(xp.abs(views))  # less may be noise, and is no loss
        if self._stray_light:
            views, drowned = self._stray_light(views)
            if drowned is not None and may_have_any(drowned):
                valid = ~drowned if valid is None else valid & ~drowned
        if saturated is not None and self._optics.has_halo and not is_small:
            if self._glints:
                views = self._glints(views, valid, saturated)
            else:
                views, painted = without_glints(views, saturated, self._optics.reach)
                valid, saturated = valid & ~painted, saturated & ~painted
        if self._align is None or is_small:
            on_cube = self._valid_on_cube(valid, repaired)
            return Compensated(views, valid, saturated, on_cube, None, checks, None)
        found = self._align(views, valid, saturated, last)
        marks = found.valid, found.parallax, checks + found.checks, found.geometry
        return Compensated(found.views, None, None, *marks)

    def _valid_on_cube(self, valid: Array | None, repaired: Array | None) -> Array | None:
        if repaired is not None and may_have_any(repaired):
            valid = ~repaired if valid is None else valid & ~repaired
        return None if valid is None else namespace(valid).all(self._optics.aligned(valid), axis=0)
