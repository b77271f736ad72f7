"""The white reference: what is measured on a white patch, and what cubes are then divided by."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from snapcube.calibration import Calibration
from snapcube.errors import SnapcubeError
from snapcube.frontend.white import exposure_ratio, light_behind
from snapcube.optics import Optics
from snapcube.reconstruction import Reconstruction

_EVEN_SIDE = 64  # pixels of an even white field
_FAINTEST = 1e-6  # of a white's peak


class Exposure(NamedTuple):
    exposure_us: float | None = None
    gain_db: float | None = None

    @classmethod
    def of(cls, source: Any) -> "Exposure":
        """A frame's or a calibration's. Bare counts have none."""
        return cls(*(getattr(source, name, None) for name in cls._fields))


@dataclass(frozen=True, eq=False)
class WhiteReference:
    """It suits any method, and a calibration can hold it."""

    gains: np.ndarray  # (C,) white balance
    radiance: np.ndarray  # (B,) of a perfect white
    tint: np.ndarray | None  # (B,) the patch's reading over an even field's, under the same light
    exposure: Exposure

    @classmethod
    def held_by(cls, calibration: Calibration | None) -> "WhiteReference":
        if calibration is None or calibration.white_reference is None:
            raise SnapcubeError(
                "reflectance needs a white reference, and the calibration has none; "
                "name a white patch in the scene"
            )
        spectra = calibration.white_reference, calibration.white_tint
        return cls(calibration.white_balance, *spectra, Exposure.of(calibration))

    def put_in(self, calibration: Calibration) -> Calibration:
        return replace(
            calibration,
            white_balance=self.gains,
            white_reference=self.radiance / exposure_ratio(self.exposure, calibration),
            white_tint=self.tint,
        )


class Lighting:
    """A method at work under the light that a white reference shows.

    Solvers expect light that is about white, so where the views tell its colour, the optics take
    that colour. `plain` is the method on the optics as they are.
    """

    def __init__(self, white: WhiteReference, optics: Optics, plain: Reconstruction) -> None:
        self.white, self.reconstruction, self._even = white, plain, white.radiance
        if (light := light_behind(optics, white.radiance)) is not None:
            self.reconstruction = plain.through(plain.optics.tinted(light))
            levels = plain.optics.levels(light)[:, None, None]
            even = self.reconstruction.of_views(np.tile(levels, (_EVEN_SIDE, _EVEN_SIDE)))
            self._even = _positive(even.spectrum())

    @classmethod
    def measured(
        cls,
        read_patch: Callable[[Reconstruction], np.ndarray],
        gains: np.ndarray,
        exposure: Exposure,
        optics: Optics,
        plain: Reconstruction,
    ) -> "Lighting":
        """From a patch, which then reads as exactly white."""
        white = WhiteReference(gains, _positive(read_patch(plain)), None, exposure)
        lighting = cls(white, optics, plain)
        if lighting.reconstruction is not plain:
            reading = _positive(read_patch(lighting.reconstruction))
            lighting.white = replace(white, tint=reading / lighting._even)
        return lighting

    def divisor(self, exposure: Exposure) -> np.ndarray:
        """(B,): what `reconstruction` makes of a perfect white."""
        white = self._even if self.white.tint is None else self._even * self.white.tint
        return white * exposure_ratio(exposure, self.white.exposure)


def _positive(spectrum: np.ndarray) -> np.ndarray:
    return spectrum.clip(_FAINTEST * spectrum.max())
