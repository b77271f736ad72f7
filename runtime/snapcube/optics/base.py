"""What every kind of camera tells the rest of snapcube, whatever the size of its frames."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np

from snapcube.backends import Array, namespace
from snapcube.core.errors import SnapcubeError
from snapcube.exposure import NOMINAL_LEVEL
from snapcube.optics import tiling
from snapcube.optics.hot_pixels import impossible_ratio, isolated_excess
from snapcube.optics.linear_estimate import LinearEstimate
from snapcube.optics.operator import HOST, Operator, Statistics
from snapcube.optics.posterior import Posterior, linear_posterior
from snapcube.optics.tiling import Shape, Window

MAX_VIEWS, MAX_BANDS, MAX_PSF_SIDE = 64, 1024, 1025
# Of white. No PSF or flat field is known better, so even a quiet frame differs this much from the
# model. Solvers that are told of less amplify that error, and take longer to settle.
NOISE_FLOOR = 1e-3
_CORE_PX, _HALO_SHARE = 4, 0.1
_UNTILED = 2**24  # pixels: longer than any frame


class Wiener(Protocol):
    reach: int  # pixels that a tile needs from its neighbours

    def __call__(self, views: Array) -> list[Array]: ...


@dataclass(frozen=True, eq=False)
class Optics(ABC):
    """View c is `sum over b of response[c, b] * (psf[c, b] convolved with mask * band b)` + noise.

    A kind of camera subclasses this in a folder of its own, and is listed in `kinds.py`. It gives
    `kind`, `operator_type` and `varied`, and overrides what else differs.
    """

    wavelengths_nm: np.ndarray  # (B,), increasing
    response: np.ndarray  # (C, B)
    psf: np.ndarray  # (C, B, k, k), origin at index k // 2
    noise_sigma: np.ndarray  # (C,); one number serves every view
    mask: Array = field(default=None, init=False)  # (H, W); None if all light passes
    step: int = field(default=0, init=False)  # pixels from each band to the next, behind a prism
    pattern: Shape = field(default=(1, 1), init=False)  # the cube's pixels for each of a view's

    kind: ClassVar[str]  # as files name it
    operator_type: ClassVar[type[Operator]]
    entries: ClassVar[tuple[str, ...]] = ("wavelengths_nm", "response", "psf", "noise_sigma")
    view_counts: ClassVar[range] = range(1, MAX_VIEWS + 1)
    # If so, the views move with the scene, so one plan serves every tile of a frame.
    is_shift_invariant: ClassVar[bool] = False
    # Otherwise much of it has to be inferred, from how a lens or a mask spreads the light.
    filters_carry_colour: ClassVar[bool] = False
    has_mosaic: ClassVar[bool] = False  # whether the views are a Bayer sensor's colours

    def __post_init__(self) -> None:
        for name in self.entries:
            values = np.asarray(getattr(self, name))
            if values.dtype.kind not in "bfiu" or not np.isfinite(values).all():
                raise SnapcubeError(f"the optics' {name} must hold finite real numbers")
            object.__setattr__(self, name, values.astype(np.float32))
        self._check_shapes()
        self._check_values()
        object.__setattr__(self, "noise_sigma", np.resize(self.noise_sigma, self.channels))

    def _check_shapes(self) -> None:
        grid, response, psf = self.wavelengths_nm.shape, self.response.shape, self.psf.shape
        if len(grid) != 1 or len(psf) != 4 or 0 in psf or not psf[:2] == response == psf[:1] + grid:
            raise SnapcubeError(
                "optics need wavelengths_nm (bands), response (views, bands) and psf "
                f"(views, bands, size, size), but their shapes are {grid}, {response} and {psf}"
            )
        if psf[0] > MAX_VIEWS or psf[1] > MAX_BANDS or max(psf[2:]) > MAX_PSF_SIDE:
            raise SnapcubeError(
                f"optics have at most {MAX_VIEWS} views, {MAX_BANDS} bands and PSFs "
                f"{MAX_PSF_SIDE} pixels wide, but psf has shape {psf}; crop or bin it"
            )
        if psf[0] not in self.view_counts:
            raise SnapcubeError(f"{self.kind} optics cannot have {psf[0]} views; check their kind")
        if self.noise_sigma.size not in (1, self.channels):
            raise SnapcubeError("the optics' noise_sigma must be one number, or one for each view")

    def _check_values(self) -> None:
        if (np.diff(self.wavelengths_nm) <= 0).any() or self.wavelengths_nm[0] < 100:
            raise SnapcubeError("the optics' wavelengths_nm must increase, and be in nanometres")
        if (self.noise_sigma < 0).any():
            raise SnapcubeError("the optics' noise_sigma cannot be negative")
        if (self.white_levels <= 0).any():
            raise SnapcubeError("a view of these optics sees no light; check response and psf")

    # Files

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Optics":
        """This kind of optics. `optics_from_arrays` reads any kind."""
        if missing := [name for name in cls.entries if name not in arrays]:
            raise SnapcubeError(f"the optics lack {', '.join(missing)}")
        return cls(**{name: arrays[name] for name in cls.entries})

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(getattr(self, name)) for name in (*self.entries, "kind")}

    @cached_property
    def fingerprint(self) -> str:
        values = (np.asarray(getattr(self, name)).tobytes() for name in self.entries)
        return hashlib.sha256(b"".join(values)).hexdigest()[:16]

    # Light

    @property
    def channels(self) -> int:
        return len(self.response)

    @cached_property
    def throughput(self) -> np.ndarray:
        """(C, B): what each view reads from a scene that is 1 in one band."""
        return self.response * self.psf.sum((2, 3))

    @cached_property
    def white_levels(self) -> np.ndarray:
        """What each view reads from a scene that is 1 in every band."""
        return self.throughput.sum(1)

    @property
    def peak_white(self) -> float:
        """The most that a pixel can read from that scene."""
        return float(self.white_levels.max())

    @property
    def floored_noise(self) -> np.ndarray:
        return np.maximum(self.noise_sigma, NOISE_FLOOR * self.white_levels)

    def levels(self, spectrum: np.ndarray) -> np.ndarray:
        """What each view reads from a scene that has this spectrum everywhere."""
        return (self.throughput @ spectrum).astype(np.float32)

    def with_gains(self, gains: np.ndarray) -> "Optics":
        """The optics as seen after each view is multiplied by its white-balance gain."""
        return replace(
            self, response=self.response * gains[:, None], noise_sigma=self.noise_sigma * gains
        )

    def with_noise_scale(self, factor: float) -> "Optics":
        """The optics as a frame sees them whose noise is so many times the usual."""
        return self if factor == 1 else replace(self, noise_sigma=factor * self.floored_noise)

    def tinted(self, light: np.ndarray) -> "Optics":
        """The optics between reflectances and views, under a light of this colour."""
        response = self.response * light
        return replace(self, response=response * self.response.sum() / response.sum())

    # Blur

    def taps(self, basis: np.ndarray) -> np.ndarray:
        """(C, K, k, k): the PSF of each basis vector."""
        weighted = (self.psf * self.response[..., None, None]).reshape(*self.response.shape, -1)
        return (basis.T.astype(np.float32) @ weighted).reshape(
            self.channels, -1, *self.psf.shape[2:]
        )

    def binned(self, factor: int) -> "Optics":
        """The optics between a binned scene and binned views."""
        weights = []
        for size in self.psf.shape[2:]:
            reach = size // 2 // factor + 1
            offsets = (np.arange(size) - size // 2) / factor - np.arange(-reach, reach + 1)[:, None]
            weights.append((1 - np.abs(offsets)).clip(0))
        return replace(self, psf=weights[0] @ self.psf @ weights[1].T)

    @cached_property
    def white_psf(self) -> np.ndarray:
        """(C, k, k): how each view blurs a white point. Each sums to 1."""
        taps = self.taps(np.ones((len(self.wavelengths_nm), 1)))[:, 0]
        return taps / self.white_levels[:, None, None]

    @cached_property
    def has_halo(self) -> bool:
        """Whether lenses throw much of a point's light far from it."""
        y, x = np.indices(self.psf.shape[2:]) - np.array(self.psf.shape[2:])[:, None, None] // 2
        far = self.white_psf[:, np.hypot(x, y) > _CORE_PX].sum(1).max()
        return self.is_shift_invariant and bool(far > _HALO_SHARE)

    @cached_property
    def has_core(self) -> bool:
        """Whether every view's image of a white point is brightest in its middle."""
        shape = self.psf.shape[2:]
        peaks = np.unravel_index(self.white_psf.reshape(self.channels, -1).argmax(1), shape)
        return bool(np.abs(np.transpose(peaks) - np.array(shape) // 2).max() < _CORE_PX)

    @cached_property
    def _hot_ratio(self) -> float | None:
        return impossible_ratio(self.white_psf, self.step)

    def hot_pixels(self, views: Array) -> Array | None:
        """What hot pixels add to the views. None if a point of light would look the same."""
        if self._hot_ratio is None:
            return None
        noise = float((self.noise_sigma / self.white_levels).max()) / (NOMINAL_LEVEL / 2)
        return isolated_excess(views, self._hot_ratio, noise, step=self.step)

    # Geometry

    @property
    def reach(self) -> int:
        """From how many pixels beyond the cube's edge light spills into the views."""
        return max(self.psf.shape[-2:]) // 2

    @property
    def aperture_grid(self) -> Shape:
        """The rows and columns of apertures, unless a calibration lays them out otherwise."""
        return 1, 1

    @property
    def has_parallax(self) -> bool:
        return self.aperture_grid != (1, 1)

    def aperture(self, view: int) -> "Optics":
        """The aperture that gives this view, on its own."""
        return self

    @property
    def planes(self) -> int:
        """How many images `aligned` gives."""
        return self.channels

    def aligned(self, views: Array) -> Array:
        """The views as images on the cube's grid, for a network that knows no physics."""
        return views

    def valid_on_cube(self, valid: Array) -> Array:
        """(H, W): the pixels of the cube that draw on none of the views' gaps."""
        return namespace(valid).all(self.aligned(valid), axis=0)

    def view_shape(self, cube_shape: Shape) -> Shape:
        return cube_shape

    def cube_shape(self, view_shape: Shape) -> Shape:
        """Refuses views that these optics cannot give."""
        return view_shape

    def lit_by(self, window: Window) -> Window:
        """The part of the views that belongs to a part of the cube."""
        return window

    def sized(self, cube_shape: Shape) -> "Optics":
        """Optics like these for a cube of just this size, where the size matters to them."""
        return self

    def cut(self, cube_shape: Shape, window: Window) -> "Optics":
        """The optics between a part of a cube of this size, and the views that it lights."""
        return self

    def for_any_size(self) -> "Optics":
        """Optics that take views of any size, as `sized` would make them. For simulations."""
        return self

    def longest_tile(self, wanted: int) -> int:
        return wanted if self.is_shift_invariant else _UNTILED

    def in_tiles(self, work: Callable[..., Array], inputs: Sequence[Array], *sizes: int) -> Array:
        """`tiling.in_tiles`, from images on the views' grid to images on the cube's."""
        if self.is_shift_invariant:
            return tiling.in_tiles(work, inputs, *sizes)
        height, width = self.cube_shape(inputs[0].shape[-2:])
        return work(0, *inputs)[..., :height, :width]

    # The forward model and its inverse

    def operator(
        self, basis: np.ndarray, frame: Shape, multiple: int = 1, prototype: Array = HOST
    ) -> Operator:
        return self.operator_type(self, basis, frame, multiple, prototype)

    def renderer(self, frame: Shape) -> Callable[[np.ndarray], np.ndarray]:
        """The forward model for scenes in bands, on the host."""
        return self.operator(np.eye(len(self.wavelengths_nm)), frame).forward

    def image_prior(self, prior: Any, rank: int | None = None) -> Any:
        """The prior that one-pass solvers work in, from the scene's on this camera's bands."""
        return prior

    def wiener(
        self,
        prior: Statistics,
        noise_scale: float = 1.0,
        full_res: int | None = None,
        multiple: int = 2,
    ) -> Wiener:
        """The best linear estimate, for a tile from `in_tiles` with this `multiple`.

        Coefficients after the first `full_res` come at half resolution.
        """
        return LinearEstimate(self, prior, noise_scale, full_res, multiple)

    def posterior(self, prior: Statistics) -> Posterior:
        """What the best linear estimate leaves unknown."""
        return linear_posterior(self, prior)

    def gap_filler(self, prior: Statistics) -> Callable[..., Array]:
        """From a measurement, to its views with the most likely value in each gap."""
        return LinearEstimate(self, prior).filled

    # Models

    @property
    def default_model(self) -> str:
        """The name of the bundled model, and of the recipe for training one."""
        return self.kind

    @property
    def bundled_models(self) -> tuple[str, ...]:
        """Those that may serve it, in the order in which to try them."""
        return (self.default_model,)

    @abstractmethod
    def varied(self, rng: np.random.Generator) -> "Optics":
        """As another workshop might have built them, so that a model serves optics it never saw."""

    def miscalibrated(self, rng: np.random.Generator) -> "Optics":
        """What such a camera really does, where its calibration is known to miss some of it."""
        return self


def varied_response(response: np.ndarray, nm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One view's response, moved, made wider or narrower, and scaled."""
    moved = np.interp(nm + rng.normal(0, 7), nm, response).clip(0) ** rng.uniform(0.7, 1.3)
    return moved * response.sum() / moved.sum() * rng.uniform(0.8, 1.2)
