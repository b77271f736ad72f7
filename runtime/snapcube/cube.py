"""A spectral cube, kept as a few coefficients a pixel until someone asks for bands."""

import math
from collections.abc import Iterable, Mapping
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from snapcube.backends import Array, buffer_pool, like, namespace, to_host
from snapcube.backends.chunks import clip_at_zero, multiply_in_chunks
from snapcube.colour import srgb_codes, srgb_matrix
from snapcube.core.errors import SnapcubeError
from snapcube.core.resampling import resampling_matrix
from snapcube.intervals import INFO_KEY, ErrorShape

if TYPE_CHECKING:
    from snapcube.analysis import ClassSet, Index

QUANTITIES = ("radiance", "reflectance")
Region: TypeAlias = tuple[int | slice, int | slice] | np.ndarray

# What a pipeline may flag, with what it means to a user and the remedy.
FLAGS = {
    "saturated": ("Saturated", "Some pixels are clipped. Shorten the exposure, or dim the light."),
    "misaligned": (
        "Views not lined up",
        "Part of the scene differs between the lenses. Move back from it, or calibrate again.",
    ),
    "blocked": ("A lens is blocked", "One lens sees no picture. Uncover it, or clean it."),
    "drifted": ("Views out of register", "The lenses seem to have moved. Calibrate again."),
    "exposure_mismatch": (
        "The dark level may be wrong",
        "The gain or exposure is far from the dark reference's. Take a dark at these settings.",
    ),
    "unknown_exposure": (
        "Exposure unknown",
        "Reflectance is right only if this frame was exposed like the white. Give both exposures.",
    ),
    "unknown_illuminant": (
        "The lamp's colour is unknown",
        "Colours hold only in daylight. Take a white again, with its edges on a dark ground.",
    ),
    "unlit_bands": (
        "Some bands are barely lit",
        "Their reflectance is a guess. Leave them out, or use a lamp with a broader spectrum.",
    ),
    "unknown_bands": (
        "Some bands are out of range",
        "Outside 390 to 1010 nm, bands between filters are a guess. Train a model for that range.",
    ),
    "valid_map_lost": (
        "Valid map lost",
        "No pixel counts as valid. Copy the cube with all its files.",
    ),
}
BARELY_LIT = 0.05  # of the light's peak, over bands or over the field

_STRIP_PIXELS = 2**19
_METERED_PIXELS = 16_384
_UNLIT = 1e-3  # of the white's peak; dividing by less gives only noise


class Cube:
    """The spectrum at a pixel is `basis @ coefficients[:, row, column]`, clipped at 0.

    `coefficients` is (K, H, W) and `basis` is (B, K). Coefficients and maps may be on a GPU, and
    stay there until they are asked for. `info` is JSON-able metadata, saved with the cube.
    `checks` gives each flag that the cube may carry, with a 0-D array that says whether it does.
    """

    def __init__(
        self,
        coefficients: Array,
        basis: np.ndarray,
        wavelengths_nm: np.ndarray,
        quantity: str = "radiance",
        uncertainty: Array | None = None,
        info: dict[str, Any] | None = None,
        *,
        valid: Array | None = None,
        parallax: Array | None = None,
        checks: Mapping[str, Array] | None = None,
    ) -> None:
        xp = namespace(coefficients)
        self.coefficients = xp.astype(coefficients, xp.float32, copy=False)
        # Cubes that are made from this one share them.
        if isinstance(self.coefficients, np.ndarray) and self.coefficients.flags.writeable:
            self.coefficients = self.coefficients.view()
            self.coefficients.flags.writeable = False
        self.basis = np.array(basis, np.float32, order="C")
        self.wavelengths_nm = np.array(wavelengths_nm, np.float32)
        self.quantity = quantity
        self._info, self._checks = deepcopy(dict(info or {})), checks
        maps = {"uncertainty": uncertainty, "valid": valid, "parallax": parallax}
        self._maps = {name: values for name, values in maps.items() if values is not None}
        self._check()

    def _check(self) -> None:
        shape, grid = tuple(self.coefficients.shape), self.wavelengths_nm
        if len(shape) != 3 or 0 in shape or self.basis.shape != (*grid.shape, shape[0]):
            raise SnapcubeError(
                "a cube needs coefficients (K, height, width), a basis (bands, K) and wavelengths "
                f"(bands), but their shapes are {shape}, {self.basis.shape} and {grid.shape}"
            )
        if grid.ndim != 1 or not np.isfinite(grid).all() or (np.diff(grid) <= 0).any():
            raise SnapcubeError("a cube's wavelengths must be finite and increase")
        if self.quantity not in QUANTITIES:
            raise SnapcubeError(f"quantity must be radiance or reflectance, not {self.quantity!r}")
        for name, values in self._maps.items():
            if tuple(values.shape) != shape[1:]:
                raise SnapcubeError(
                    f"{name} must be one {shape[1:]} map, not {tuple(values.shape)}"
                )

    @classmethod
    def from_bands(
        cls,
        data: np.ndarray,
        wavelengths_nm: np.ndarray,
        quantity: str = "radiance",
        uncertainty: np.ndarray | None = None,
        info: dict[str, Any] | None = None,
        *,
        valid: np.ndarray | None = None,
        parallax: np.ndarray | None = None,
        copy: bool = True,
    ) -> "Cube":
        """From a (B, H, W) array. Without `copy`, the caller must leave its arrays alone."""
        data, bands = np.asarray(data), np.size(wavelengths_nm)
        if data.ndim != 3 or len(data) != bands:
            raise SnapcubeError(
                f"{bands} wavelengths need a ({bands}, height, width) array, not {data.shape}"
            )
        if data.dtype.kind not in "fiu" or not np.isfinite(data).all():
            raise SnapcubeError("a cube must hold finite real numbers; replace NaN and infinity")
        if copy:
            data = data.astype(np.float32)
            uncertainty, valid, parallax = deepcopy((uncertainty, valid, parallax))
        facts = wavelengths_nm, quantity, uncertainty, info
        return cls(data, np.eye(bands), *facts, valid=valid, parallax=parallax)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.data, dtype) if copy else np.asarray(self.data, dtype)

    def __repr__(self) -> str:
        first, last = self.wavelengths_nm[[0, -1]]
        return f"<Cube {'×'.join(map(str, self.shape))}, {first:g}-{last:g} nm, {self.quantity}>"

    @property
    def shape(self) -> tuple[int, int, int]:
        """(bands, height, width)"""
        _, height, width = self.coefficients.shape
        return len(self.basis), height, width

    @cached_property
    def data(self) -> np.ndarray:
        """Every band: (B, H, W) NumPy float32."""
        return _expand(self.basis, to_host(self.coefficients))

    @cached_property
    def uncertainty(self) -> np.ndarray | None:
        """(H, W) NumPy float32: the predicted squared error, summed over bands."""
        return self._host_map("uncertainty", np.float32)

    @cached_property
    def valid(self) -> np.ndarray:
        """(H, W) NumPy bool: false where the spectrum is a guess (clipped, unseen or occluded)."""
        valid = self._host_map("valid", bool)
        return np.ones(self.shape[1:], bool) if valid is None else valid

    @cached_property
    def parallax(self) -> np.ndarray | None:
        """(H, W) NumPy float32: pixels for each step of the array. Nearer things have more."""
        return self._host_map("parallax", np.float32)

    def _host_map(self, name: str, dtype: DTypeLike) -> np.ndarray | None:
        return np.array(to_host(self._maps[name]), dtype) if name in self._maps else None

    @property
    def maps(self) -> dict[str, Array]:
        """The (H, W) maps that this cube has, by the names that the constructor takes."""
        valid = self.valid if "valid" in self._maps or not self.valid.all() else None
        maps = {"uncertainty": self.uncertainty, "valid": valid, "parallax": self.parallax}
        return {name: values for name, values in maps.items() if values is not None}

    @property
    def invalid_fraction(self) -> float:
        """The share of the pixels that are not valid."""
        return 1 - int(np.count_nonzero(self.valid)) / self.valid.size

    @cached_property
    def info(self) -> dict[str, Any]:
        if (checks := self._checks) is not None:
            raised = [flag for flag, found in checks.items() if bool(to_host(found))]
            self._raise(raised)
            self._checks = None
        return self._info

    @property
    def flags(self) -> frozenset[str]:
        """Warnings about the cube, such as "saturated". Normally there are none."""
        return frozenset(self.info.get("flags", ()))

    def mark(self, *flags: str, **entries: Any) -> None:
        """Raise flags and add to `info`. Unlike reading `info`, this never waits for a GPU."""
        self._info.update(deepcopy(entries))
        if flags:
            self._raise(flags)

    def _raise(self, flags: Iterable[str]) -> None:
        self._info["flags"] = list(dict.fromkeys([*self._info.get("flags", ()), *flags]))

    def compact(self) -> "Cube":
        """The same cube in the host's memory, without the bands that reading `data` keeps."""
        facts = self.basis, self.wavelengths_nm, self.quantity
        return Cube(to_host(self.coefficients), *facts, info=self.info, **deepcopy(self.maps))

    def band(self, nm: float) -> np.ndarray:
        """The (H, W) image of the band nearest to `nm`."""
        grid = self.wavelengths_nm
        reach = np.diff(grid).max(initial=1) / 2
        if not grid[0] - reach <= nm <= grid[-1] + reach:
            raise SnapcubeError(f"no band at {nm:g} nm; choose from {grid[0]:g} to {grid[-1]:g}")
        weights = like(self.basis[np.abs(grid - nm).argmin()], self.coefficients)
        return np.maximum(to_host(weights @ self._pixels()), 0).reshape(self.shape[1:])

    def spectrum(self, region: Region = np.s_[:, :]) -> np.ndarray:
        """The (B,) mean over a `(row, column)` pixel, `np.s_[rows, columns]` or an (H, W) mask."""
        chosen = to_host(self._select(region, self.coefficients))
        return _expand(self.basis, chosen).mean((1, 2), np.float64).astype(np.float32)

    def interval(self, region: Region = np.s_[:, :]) -> np.ndarray:
        """(2, B): bounds that hold the truth of `spectrum(region)` in nine bands out of ten."""
        if "uncertainty" not in self._maps:
            raise SnapcubeError("this cube has no uncertainty; reconstruct it again from its frame")
        errors = to_host(self._select(region, self._maps["uncertainty"][None, ...]))
        half_widths = ErrorShape.held_in(self._info, len(self.basis)).half_widths(errors)
        return (self.spectrum(region) + np.outer([-1, 1], half_widths)).clip(0).astype(np.float32)

    def _select(self, region: Region, planes: Array) -> Array:
        count, height, width = planes.shape
        if isinstance(region, np.ndarray) and region.shape == (height, width) and region.any():
            xp, places = namespace(planes), like(np.flatnonzero(region), planes)
            return xp.take(xp.reshape(planes, (count, -1)), places, axis=1)[:, None, :]
        try:
            rows, columns = region
            return planes[:, _within(rows, height), _within(columns, width)]
        except (IndexError, TypeError, ValueError) as error:
            raise SnapcubeError(
                f"that region has no pixels in this {height}×{width} cube; give (row, column), "
                "np.s_[top:bottom, left:right] or a mask of that size"
            ) from error

    def relative_to(self, white: np.ndarray, shading: Array | None = None) -> "Cube":
        """Reflectance: this cube divided by the (B,) spectrum of a white reference.

        Bands that the light barely reaches are listed in `info["unlit_bands_nm"]`, and those that
        it leaves dark are filled from their neighbours. An (H, W) `shading`, on the cube's device,
        is how bright the white is at each pixel.
        """
        white, grid = np.asarray(white, np.float32), self.wavelengths_nm
        if white.shape != grid.shape or not np.isfinite(white).all():
            raise SnapcubeError(f"a white reference must be {len(grid)} finite values, one a band")
        if white.max() <= 0:
            raise SnapcubeError("the white reference is black; take it from a lit, white surface")
        lit = white > _UNLIT * white.max()
        scaling = resampling_matrix(grid[lit], grid) / white[lit]
        coefficients, maps = self.coefficients, dict(self._maps)
        if "valid" in vars(self):  # once read, it may have been edited
            maps["valid"] = like(self.valid.copy(), coefficients)
        if shading is not None:
            coefficients = coefficients / shading
            bright = shading > BARELY_LIT * namespace(shading).max(shading)
            maps["valid"] = bright & maps["valid"] if "valid" in maps else bright
        info = dict(self._info)
        if "uncertainty" in maps:
            shape, factor = ErrorShape.held_in(info, len(grid)).mixed(
                scaling @ np.eye(len(grid))[lit]
            )
            error, info[INFO_KEY] = maps["uncertainty"] * factor, shape.model_dump()
            maps["uncertainty"] = error if shading is None else error / shading**2
        # Reading `info` would wait for a GPU, so checks that are still open go on as they are.
        facts = scaling @ self.basis[lit], grid, "reflectance"
        cube = Cube(coefficients, *facts, checks=self._checks, info=info, **maps)
        dim = grid[white < BARELY_LIT * white.max()].tolist()
        if unlit := sorted({*self._info.get("unlit_bands_nm", ()), *dim}):
            cube.mark("unlit_bands", unlit_bands_nm=unlit)
        return cube

    def rgb(self, white_level: float | None = None) -> np.ndarray:
        """An (H, W, 3) uint8 sRGB picture, in which `white_level` is full scale.

        By default that is 1 for reflectance, and follows the highlights for radiance.
        """
        if white_level is not None and not 0 < white_level < math.inf:
            raise SnapcubeError(f"white_level must be a positive number, not {white_level}")
        to_rgb = srgb_matrix(self.wavelengths_nm, self.quantity) @ self.basis
        if white_level is None:
            white_level = 1.0 if self.quantity == "reflectance" else self._highlights(to_rgb)
        pixels, weights = self._pixels(), (to_rgb / white_level).astype(np.float32)
        if isinstance(pixels, np.ndarray):
            picture = _paint(weights, pixels)
        else:
            picture = to_host(srgb_codes(pixels.T @ like(weights.T, pixels)))
        return picture.reshape(*self.shape[1:], 3)

    def _highlights(self, to_rgb: np.ndarray) -> float:
        """The level that only glints exceed."""
        stride = math.isqrt(math.prod(self.shape[1:]) // _METERED_PIXELS) or 1
        sample = to_host(self.coefficients[:, ::stride, ::stride])
        levels = np.tensordot(to_rgb, sample, 1).max(0)
        # A small object on black is the subject, and no glint.
        level = float(max(np.quantile(levels, 0.995), levels.max() / 8))
        return level if level > 1e-30 else 1.0

    def _pixels(self) -> Array:
        rank = self.basis.shape[1]
        return namespace(self.coefficients).reshape(self.coefficients, (rank, -1))

    def index(self, index: "str | Index") -> np.ndarray:
        """The (H, W) float32 map of "NDVI", say, or of an expression such as "R800 / R670".

        It is NaN where a pixel is not valid, or its index is not defined.
        """
        from snapcube.analysis import Index

        return Index.parse(index).of(self)

    def classify(
        self, classes: "Mapping[str, Any] | ClassSet", max_angle_deg: float | None = None
    ) -> np.ndarray:
        """(H, W) int16: the class nearest in spectral angle, from 0, or -1 for none of them.

        A mapping gives each class's spectrum or region. Pixels that are not valid are in none.
        """
        from snapcube.analysis import ClassSet

        known = classes if isinstance(classes, ClassSet) else ClassSet.from_cube(self, classes)
        return (known if max_angle_deg is None else known.with_max_angle(max_angle_deg)).of(self)

    def to_xarray(self) -> Any:
        """A (wavelength, y, x) `DataArray`, with the maps as coordinates, and `info` in `attrs`."""
        from snapcube.storage.cubes.saving import to_xarray

        return to_xarray(self)

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write ENVI (.hdr), TIFF, netCDF (.nc), .npz, .npy or a PNG picture, by the suffix."""
        from snapcube.storage.cubes.saving import save_cube

        save_cube(self, Path(path), overwrite)


def _within(index: int | slice, size: int) -> slice:
    chosen = range(size)[index]
    if isinstance(chosen, int):
        return slice(chosen, chosen + 1)
    first, last = sorted((chosen[0], chosen[-1]))
    return slice(first, last + 1, abs(chosen.step))


def _expand(basis: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    bands, rank = basis.shape
    if bands == rank and np.array_equal(basis, np.eye(bands)):
        return np.maximum(coefficients, 0, order="C")
    data = buffer_pool.empty((bands, *coefficients.shape[1:]))

    def expand(part: np.ndarray, target: np.ndarray) -> None:
        pixels, out = part.reshape(rank, -1), target.reshape(bands, -1)
        multiply_in_chunks(basis, pixels, lambda chunk, values: clip_at_zero(values, out[:, chunk]))

    # Coefficients that were cut from wider ones are copied, so they go in strips. So do all others,
    # or a cube's rounding would depend on how it lies in memory.
    strips = min(max(coefficients[0].size // _STRIP_PIXELS, 1), coefficients.shape[1])
    for pair in zip(*(np.array_split(a, strips, 1) for a in (coefficients, data)), strict=True):
        expand(*pair)
    return data


def _paint(to_rgb: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    picture = np.empty((pixels.shape[1], 3), np.uint8)

    def encode(chunk: slice, linear: np.ndarray) -> None:
        if not np.isfinite(linear).all():
            raise SnapcubeError("cannot draw a cube that holds NaN or infinity; replace them")
        for channel, values in enumerate(linear):
            picture[chunk, channel] = srgb_codes(values)

    multiply_in_chunks(to_rgb, pixels, encode)
    return picture
