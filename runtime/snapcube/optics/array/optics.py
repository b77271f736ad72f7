"""The optics of a multi-aperture camera."""

import math
from collections.abc import Callable, Sequence

from snapcube.backends import Array
from snapcube.optics.base import MAX_VIEWS, Wiener
from snapcube.optics.lens.optics import LensOptics
from snapcube.optics.lens.wiener import WienerFilter
from snapcube.optics.operator import Statistics
from snapcube.optics.tiling import Shape, squarest_grid

_SHARP_REACH = 24  # pixels; with no halo to undo, many views need no wider filter
_FEW_VIEWS = 6


class ArrayOptics(LensOptics):
    """Once its views are registered, they are solved as one lens's are."""

    kind = "array"
    view_counts = range(2, MAX_VIEWS + 1)
    filters_carry_colour = True

    @property
    def aperture_grid(self) -> Shape:
        return squarest_grid(self.channels)

    def wiener(
        self,
        prior: Statistics,
        noise_scale: float = 1.0,
        full_res: int | None = None,
        multiple: int = 2,
    ) -> Wiener:
        if self.has_halo or self.channels <= _FEW_VIEWS:
            return super().wiener(prior, noise_scale, full_res, multiple)
        return WienerFilter(self, prior, noise_scale, full_res, _SHARP_REACH)

    def in_tiles(self, work: Callable[..., Array], inputs: Sequence[Array], *sizes: int) -> Array:
        """A filter holds an image for every view and coefficient, so many views get small tiles."""
        longest, halo, multiple = sizes
        smaller = max(math.ceil(longest * _FEW_VIEWS / self.channels), 4 * halo)
        return super().in_tiles(work, inputs, min(longest, smaller), halo, multiple)

    def aperture(self, view: int) -> LensOptics:
        own = slice(view, view + 1)
        return LensOptics(
            self.wavelengths_nm, self.response[own], self.psf[own], self.noise_sigma[own]
        )
