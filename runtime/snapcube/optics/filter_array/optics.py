"""The optics of a camera with a spectral filter array."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from snapcube.backends import Array, LastPlan, kernels, like, namespace, run_jobs
from snapcube.core.errors import SnapcubeError
from snapcube.optics import tiling
from snapcube.optics.base import MAX_VIEWS, Optics, Wiener
from snapcube.optics.filter_array.aliasing import aliased_posterior
from snapcube.optics.filter_array.filters import random_curves
from snapcube.optics.filter_array.operator import MosaicOperator
from snapcube.optics.filter_array.planes import cells_in, repeated, split
from snapcube.optics.filter_array.prior import RANK, ImagePrior
from snapcube.optics.filter_array.wiener import PolyphaseFilter
from snapcube.optics.measurement import Measurement
from snapcube.optics.operator import Statistics
from snapcube.optics.posterior import Posterior
from snapcube.optics.tiling import Shape, Window

_OTHER_PATTERN_SHARE, _MISCALIBRATED_SHARE = 0.2, 0.25
_LAST_VISIBLE_NM = 710
_ONE_PASS_TILE = 1024  # solvers that ask for longer tiles make one pass, and need little memory


@dataclass(frozen=True, eq=False)
class FilterArrayOptics(Optics):
    """View c is the plane of the pixels at place c of the pattern, counted row by row.

    The cube is the image that the lens forms, with a spectrum at every pixel of the sensor.
    """

    psf: np.ndarray = field(init=False, repr=False)
    pattern: Shape = field()  # rows and columns
    frame: Shape | None = None  # the cube's size, which may end within a cell

    kind = "filter_array"
    operator_type = MosaicOperator
    entries = ("wavelengths_nm", "response", "noise_sigma", "pattern")
    view_counts = range(2, MAX_VIEWS + 1)
    filters_carry_colour = True

    def _check_shapes(self) -> None:
        pattern, shape = np.asarray(self.pattern), self.response.shape
        if pattern.shape != (2,) or (pattern % 1).any() or pattern.min() < 1:
            raise SnapcubeError("a filter array's pattern is two whole numbers: rows and columns")
        rows, columns = int(pattern[0]), int(pattern[1])
        if rows * columns not in self.view_counts:
            raise SnapcubeError(
                f"a filter array has 2 to {MAX_VIEWS} filters, not {rows}×{columns}; check it"
            )
        if shape != (rows * columns, self.wavelengths_nm.size):
            raise SnapcubeError(
                f"a {rows}×{columns} pattern needs a response of shape ({rows * columns}, "
                f"{self.wavelengths_nm.size}), one row for each place, not {shape}"
            )
        object.__setattr__(self, "pattern", (rows, columns))
        object.__setattr__(self, "psf", np.ones((*shape, 1, 1), np.float32))
        super()._check_shapes()

    def shifted(self, down: int, across: int) -> "FilterArrayOptics":
        """As a frame sees them that starts so many pixels further on."""
        places = np.arange(self.channels).reshape(self.pattern)
        order = np.roll(places, (-down, -across), (0, 1)).ravel()
        return replace(self, response=self.response[order], noise_sigma=self.noise_sigma[order])

    def hot_pixels(self, views: Array) -> None:
        return None

    # Geometry

    def aligned(self, views: Array) -> Array:
        height, width = self.cube_shape(views.shape[-2:])
        return repeated(views, self.pattern)[..., :height, :width]

    def valid_on_cube(self, valid: Array) -> Array:
        """A spectrum draws on its own cell, and on those beside it."""
        xp = namespace(valid)
        gaps = xp.astype(~xp.all(valid, axis=0), xp.float32)
        return self.aligned(kernels(gaps).box_mean(gaps) < 0.01)

    def view_shape(self, cube_shape: Shape) -> Shape:
        return cells_in(cube_shape, self.pattern)

    def cube_shape(self, view_shape: Shape) -> Shape:
        if self.frame and tuple(view_shape) == self.view_shape(self.frame):
            return self.frame
        return view_shape[0] * self.pattern[0], view_shape[1] * self.pattern[1]

    def lit_by(self, window: Window) -> Window:
        rows, columns = (
            slice(span.start // side, -(-span.stop // side))
            for span, side in zip(window, self.pattern, strict=True)
        )
        return rows, columns

    def sized(self, cube_shape: Shape) -> "FilterArrayOptics":
        return self if cube_shape == self.frame else replace(self, frame=cube_shape)

    def for_any_size(self) -> "FilterArrayOptics":
        return replace(self, frame=None)

    def longest_tile(self, wanted: int) -> int:
        return wanted * (2 if wanted > _ONE_PASS_TILE else 1)

    def in_tiles(self, work: Callable[..., Array], inputs: Sequence[Array], *sizes: int) -> Array:
        """Tiles begin where cells do."""
        (longest, halo, multiple), frame = sizes, self.cube_shape(inputs[0].shape[-2:])
        longest = self.longest_tile(longest)
        if max(frame) <= longest:
            return work(0, *inputs)[..., : frame[0], : frame[1]]
        multiple = math.lcm(multiple, *self.pattern)
        shape = tiling.round_up(frame[0], multiple), tiling.round_up(frame[1], multiple)
        inputs = [tiling.pad_to(planes, self.view_shape(shape)) for planes in inputs]
        pieces = tiling.tiles(shape, longest, halo, multiple)

        def job(number: int) -> Array:
            window = (..., *self.lit_by(pieces[number].read))
            return work(number, *(planes[window] for planes in inputs))

        results = run_jobs(job, len(pieces), inputs[0], longest <= _ONE_PASS_TILE)
        return tiling.joined(results, pieces, halo)[..., : frame[0], : frame[1]]

    # The forward model and its inverse

    def renderer(self, frame: Shape) -> Callable[[np.ndarray], np.ndarray]:
        def forward(scene: np.ndarray) -> np.ndarray:
            mosaic, (rows, columns) = np.empty(frame, np.float32), self.pattern
            for response, (y, x) in zip(self.response, np.ndindex(rows, columns), strict=True):
                place = np.s_[..., y::rows, x::columns]
                mosaic[place] = np.einsum("b,byx->yx", response, scene[place])
            return split(mosaic, self.pattern)

        return forward

    def image_prior(self, prior: Statistics, rank: int | None = None) -> ImagePrior:
        return ImagePrior(prior, self.wavelengths_nm, rank or RANK)

    def wiener(
        self,
        prior: Statistics,
        noise_scale: float = 1.0,
        full_res: int | None = None,
        multiple: int = 2,
    ) -> Wiener:
        return PolyphaseFilter(self, prior, noise_scale, full_res, multiple)

    def posterior(self, prior: Statistics) -> Posterior:
        return aliased_posterior(self, prior)

    def gap_filler(self, prior: Statistics) -> Callable[..., Array]:
        """A clipped pixel is at least as bright as its cell's others, as a glint is white."""
        levels = LastPlan(lambda _, on: like(self.white_levels[:, None, None], on))

        def filled(measurement: Measurement) -> Array:
            views, clipped = measurement.views, measurement.saturated
            if clipped is None:
                return views
            xp, white = namespace(views), levels((), views)
            level = xp.sum(views, axis=0) / float(self.white_levels.sum())
            return xp.where(clipped, xp.maximum(views, level * white), views)

        return filled

    # Models

    @property
    def default_model(self) -> str:
        return "vis_4x4" if self.wavelengths_nm[-1] <= _LAST_VISIBLE_NM else "nir_5x5"

    def varied(self, rng: np.random.Generator) -> "FilterArrayOptics":
        """Other filters, now and then in a pattern of another size, under another lamp."""
        nm, pattern = self.wavelengths_nm, self.pattern
        if rng.random() < _OTHER_PATTERN_SHARE:
            pattern = int(rng.integers(2, 7)), int(rng.integers(2, 7))
        along = np.linspace(-1, 1, len(nm))
        light = np.exp(rng.normal(0, 0.3) * along - rng.uniform(-0.1, 0.6) * along**2)
        response = random_curves(pattern, nm, rng) * light
        levels = response.sum(1) / response.sum(1).max()
        # Mostly shot noise, so a dim filter has more of it once the views are balanced.
        noise = np.mean(self.noise_sigma / self.white_levels) * np.exp(rng.uniform(-0.5, 0.5))
        response *= (self.peak_white / response.sum(1))[:, None]
        noise = noise * self.peak_white / np.sqrt(levels / levels.mean())
        return replace(self, pattern=pattern, response=response, noise_sigma=noise)

    def miscalibrated(self, rng: np.random.Generator) -> "FilterArrayOptics":
        """Light that comes in at a slant changes each filter's curve a little."""
        if rng.random() >= _MISCALIBRATED_SHARE:
            return self
        flaw = np.exp(rng.uniform(np.log(0.003), np.log(0.04)))
        errors = rng.normal(0, flaw, (self.channels, 1)) + rng.normal(0, flaw, self.response.shape)
        return replace(self, response=self.response * (1 + errors))
