"""The measured or simulated optics of a camera, independent of any frame size."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from snapcube.errors import SnapcubeError


@dataclass(frozen=True, eq=False)
class Optics:
    """View c is `sum over b of response[c, b] * (psf[c, b] convolved with band b)`, plus noise."""

    wavelengths_nm: np.ndarray  # (B,), increasing
    response: np.ndarray  # (C, B)
    psf: np.ndarray  # (C, B, k, k), origin at index k // 2
    noise_sigma: np.ndarray  # (C,); one number serves every view

    def __post_init__(self) -> None:
        for field in fields(self):
            values = np.asarray(getattr(self, field.name))
            if values.dtype.kind not in "fiu" or not np.isfinite(values).all():
                raise SnapcubeError(f"the optics' {field.name} must hold finite real numbers")
            object.__setattr__(self, field.name, values.astype(np.float32))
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
        if self.noise_sigma.size not in (1, self.channels):
            raise SnapcubeError("the optics' noise_sigma must be one number, or one for each view")

    def _check_values(self) -> None:
        if (np.diff(self.wavelengths_nm) <= 0).any() or self.wavelengths_nm[0] < 100:
            raise SnapcubeError("the optics' wavelengths_nm must increase, and be in nanometres")
        if (self.noise_sigma < 0).any():
            raise SnapcubeError("the optics' noise_sigma cannot be negative")
        if (self.white_levels <= 0).any():
            raise SnapcubeError("a view of these optics sees no light; check response and psf")

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Optics":
        """Read the arrays of an optics file."""
        if "mask" in arrays:
            raise SnapcubeError("coded-aperture optics are not supported; give optics with a psf")
        names = [field.name for field in fields(cls)]
        if missing := [name for name in names if name not in arrays]:
            raise SnapcubeError(f"the optics lack {', '.join(missing)}")
        return cls(*(arrays[name] for name in names))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def channels(self) -> int:
        return len(self.response)

    @property
    def kind(self) -> str:
        """The family of cameras that one trained model serves."""
        return {1: "lens", 3: "colour"}.get(self.channels, "array")

    @property
    def reach(self) -> int:
        """How many pixels light can land from where it belongs."""
        return max(self.psf.shape[-2:]) // 2

    @cached_property
    def white_levels(self) -> np.ndarray:
        """What each view reads from a scene that is 1 in every band."""
        return (self.response * self.psf.sum((2, 3))).sum(1)

    def levels(self, spectrum: np.ndarray) -> np.ndarray:
        """What each view reads from a scene that has this spectrum everywhere."""
        return ((self.response * self.psf.sum((2, 3))) @ spectrum).astype(np.float32)

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for values in self.to_arrays().values():
            digest.update(values.tobytes())
        return digest.hexdigest()[:16]

    def with_gains(self, gains: np.ndarray) -> "Optics":
        """The optics as seen after each view is multiplied by its white-balance gain."""
        return replace(
            self, response=self.response * gains[:, None], noise_sigma=self.noise_sigma * gains
        )

    def tinted(self, light: np.ndarray) -> "Optics":
        """The optics between reflectances and views, under a light of this colour."""
        response = self.response * light
        return replace(self, response=response * self.response.sum() / response.sum())
