"""Glare, dark, flat, bad pixels, registration, demosaicking, white balance and field."""

from functools import cached_property

import numpy as np
from array_api_compat import device, is_numpy_array

from snapcube.backends import Array, gather, host, kernels, like, may_have_any, namespace, uploaded
from snapcube.calibration import Calibration
from snapcube.calibration.fields import positive
from snapcube.core.frame import Frame
from snapcube.frontend.checks import FrameCheck
from snapcube.frontend.correction.bad_pixels import plan_repairs
from snapcube.frontend.correction.bayer import BayerViews
from snapcube.frontend.correction.field import FieldCorrection
from snapcube.frontend.correction.filter_array import FilterPlanes
from snapcube.frontend.correction.glare import GlareRemoval
from snapcube.frontend.correction.noise import SensorNoise
from snapcube.frontend.placement import Placement
from snapcube.optics.measurement import Measurement

_HOST = np.empty(0)


class Frontend:
    """Raw frames to views on the scale of `calibration.optics.with_gains(gains)`.

    `gains` replace the calibration's white balance. Measurements live where the array `on` does.
    The same frame always gives the same measurement. Call it from one thread at a time.
    """

    def __init__(
        self, calibration: Calibration, gains: np.ndarray | None = None, on: Array = _HOST
    ) -> None:
        self.calibration = calibration
        self._prototype = prototype = on
        self.gains = positive(
            "the white-balance gains",
            calibration.white_balance if gains is None else gains,
            (calibration.optics.channels,),
        )
        self.check = FrameCheck(calibration)  # the host's half of `process`
        self._mosaic: BayerViews | FilterPlanes | None = None
        if calibration.layout.mosaic:
            self._mosaic = BayerViews(calibration, self.gains, prototype)
        elif calibration.layout.pattern:
            self._mosaic = FilterPlanes(calibration)
        scales = (calibration.scale * self.gains.astype(float)).astype(np.float32)
        self._apertures = [
            _Aperture(calibration, box, scale, prototype)
            for box, scale in enumerate([scales[self._mosaic.map]] if self._mosaic else scales)
        ]
        glare = calibration.glare
        self._remove_glare = (
            GlareRemoval(calibration, glare, calibration.dark, prototype) if glare else None
        )
        self._field = FieldCorrection.of(calibration, prototype)
        seen = np.stack([aperture.seen for aperture in self._apertures])
        seen = self._mosaic.seen(seen[0]) if self._mosaic else seen
        seen.flags.writeable = not is_numpy_array(prototype)  # every measurement shares it
        self._seen = None if seen.all() else like(seen, prototype)

    @cached_property
    def noise(self) -> SensorNoise:
        return SensorNoise(self.calibration, self.gains)

    def process(self, raw: np.ndarray | Frame, pixel_format: str | None = None) -> Measurement:
        """Check a frame of sensor counts, and the format that it came in, and correct it."""
        return self.measure(self.check(raw, pixel_format))

    def measure(self, counts: np.ndarray) -> Measurement:
        """Upload checked counts, and correct them."""
        with uploaded(counts, self._prototype) as there:
            return self.correct(there, self.may_clip(counts))

    def may_clip(self, counts: np.ndarray) -> bool:
        """False spares a device the work on saturated pixels, which it cannot skip by itself."""
        if is_numpy_array(self._prototype):
            return True  # the host's kernels find out as they go
        clipped = counts >= self.calibration.saturation
        clipped &= self.check.in_use
        return bool(clipped.any())

    def correct(self, counts: Array, may_clip: bool = True) -> Measurement:
        """The device's half of `process`, for checked counts that are already there."""
        xp = namespace(counts)
        shape = (len(self._apertures), *self.calibration.image_shape)
        views = xp.empty(shape, dtype=xp.float32, device=device(counts))
        lit, saturated = False, None
        direct = self._remove_glare(counts) if self._remove_glare else counts
        for view, aperture in enumerate(self._apertures):
            # Clipping at dark would bias its noise upward, so black starts at the floor.
            lit = aperture.correct(direct, self.check.floor, out=views[view, ...]) | lit
            if may_clip and (clipped := aperture.saturated(counts)) is not None:
                if saturated is None:
                    saturated = xp.zeros(shape, dtype=xp.bool, device=device(counts))
                saturated[view, ...] = clipped
        views, valid = kernels(views).keep_if(lit, views), self._seen
        if self._mosaic:
            views = self._mosaic.views(views[0, ...])
            saturated = None if saturated is None else self._mosaic.spread(saturated[0, ...])
        if self._field:
            views = self._field(views)
        if saturated is not None:
            valid = ~saturated if valid is None else valid & ~saturated
        return Measurement(views, valid, saturated, self.gains)


class _Aperture:
    """One sub-image's maps, and its way onto the output's grid."""

    def __init__(
        self, calibration: Calibration, view: int, scale: np.ndarray, prototype: Array
    ) -> None:
        self._saturation = calibration.saturation
        self._window = window = calibration.layout.windows[view]
        usable = np.ascontiguousarray(calibration.usable[window])
        self._usable = like(usable, prototype)
        # With a dark level of full scale, an unusable pixel can never pass for light.
        dark = np.where(usable, calibration.dark[window], np.float32(calibration.full_scale))
        flat = np.where(usable, calibration.flat[window], np.float32(1))
        self._dark, self._gain = like(dark, prototype), like(scale / flat, prototype)

        repairs = plan_repairs(usable, calibration.layout.places, calibration.optics.step)
        self._sources = like(repairs.sources, prototype)
        self._weights = like(repairs.weights, prototype)
        self._scatter = kernels(prototype).Scatter(repairs.targets, usable.shape, prototype)

        self._warp, self.seen = None, ~repairs.lost
        if view:
            geometry = Placement.of(calibration, view).warp_map, usable.shape
            self._warp = kernels(prototype).Warp(*geometry, prototype)
            self._scratch = namespace(prototype).empty_like(self._dark)
            host_warp = self._warp if is_numpy_array(prototype) else host.Warp(*geometry, _HOST)
            self.seen = ~host_warp.spread(repairs.lost, outside=True)

    def correct(self, counts: Array, floor: float, out: Array) -> Array:
        """Write the view to `out`, and return whether it holds any light."""
        image = self._scratch if self._warp else out
        lit = kernels(out).flat_field(counts[self._window], self._dark, self._gain, floor, image)
        if self._weights.shape[0]:
            repaired = namespace(image).sum(gather(image, self._sources) * self._weights, axis=1)
            image = self._scatter(image, repaired)
        if self._warp:
            self._warp(image, out)
        elif image is not out:
            out[...] = image
        return lit

    def saturated(self, counts: Array) -> Array | None:
        """The output pixels that draw on a clipped one; None if there are known to be none."""
        clipped = (counts[self._window] >= self._saturation) & self._usable
        if not may_have_any(clipped):
            return None
        if self._weights.shape[0]:
            repaired = namespace(clipped).any(gather(clipped, self._sources), axis=1)
            clipped = self._scatter(clipped, repaired)
        return self._warp.spread(clipped) if self._warp else clipped
