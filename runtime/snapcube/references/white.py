"""The white reference: what is measured on a white target, and what cubes are then divided by."""

from dataclasses import dataclass, replace

import numpy as np

from snapcube.backends import to_host
from snapcube.calibration import Calibration
from snapcube.core.errors import SnapcubeError
from snapcube.core.region import Region
from snapcube.cube import Cube
from snapcube.exposure import exposure_ratio
from snapcube.optics import Optics
from snapcube.references.frames import Exposure, checksum
from snapcube.references.illuminants import check_colour
from snapcube.references.shading import check_even, spans_field

_FAINTEST = 1e-6  # of a white's peak
_DIMMEST = 0.1  # of the optics' white; below this, a card cannot be told from a dark surface


@dataclass(frozen=True, eq=False)
class WhiteReference:
    """It suits any method, and a calibration can hold it."""

    gains: np.ndarray  # (C,) white balance
    radiance: np.ndarray  # (B,) of a perfect white
    tint: np.ndarray | None  # (B,) the patch's reading over an even field's, under the same light
    exposure: Exposure
    shading: np.ndarray | None = None  # (H, W) brightness of a whole field, about 1
    colouring: np.ndarray | None = None  # (C, H, W) what each view has of it, about 1
    frame: int | None = None  # the checksum of the frame that it came from
    # (B,) with a peak of 1. Only from one view, if its mask or the card's edges showed it.
    illuminant: np.ndarray | None = None

    def __post_init__(self) -> None:
        for name, values in vars(self).items():
            if isinstance(values, np.ndarray):  # a pipeline goes on using them
                object.__setattr__(self, name, values := values.astype(np.float32))
                values.flags.writeable = False

    @property
    def spectrum(self) -> np.ndarray:
        """(B,): the best that is known of the light's, on any scale."""
        return self.radiance if self.illuminant is None else self.illuminant

    @classmethod
    def held_by(cls, calibration: Calibration | None) -> "WhiteReference":
        if calibration is None or calibration.white_reference is None:
            raise SnapcubeError(
                "reflectance needs a white reference, and the calibration has none; "
                "name a white patch in the scene"
            )
        spectra = calibration.white_reference, calibration.white_tint
        maps = calibration.white_shading, calibration.white_colouring
        held = cls(calibration.white_balance, *spectra, Exposure.of(calibration), *maps)
        return replace(held, illuminant=calibration.white_illuminant)

    def put_in(self, calibration: Calibration) -> Calibration:
        if not (calibration.exposure_us and self.exposure.exposure_us):
            calibration = replace(calibration, exposure_us=self.exposure.exposure_us)
        return replace(
            calibration,
            white_balance=self.gains,
            white_reference=self.radiance / exposure_ratio(self.exposure, calibration),
            white_tint=self.tint,
            white_shading=self.shading,
            white_colouring=self.colouring,
            white_illuminant=self.illuminant,
        )

    def knows_exposure(self, exposure: Exposure, counts: np.ndarray) -> bool:
        """Whether a frame's exposure is known, beside the white's."""
        if exposure.exposure_us and self.exposure.exposure_us:
            return True
        return self.frame is not None and self.frame == checksum(counts)

    def suits_views(self, exposure: Exposure) -> bool:
        """Likewise. Views that give none are on the optics' scale, as a calibration's white is."""
        is_calibrations = self.frame is None and not exposure.exposure_us
        return is_calibrations or bool(exposure.exposure_us) == bool(self.exposure.exposure_us)


def check_white(optics: Optics, cube: Cube, region: Region, level: float) -> np.ndarray:
    """The (B,) radiance of a perfect white, from a patch that may really be white or grey."""
    white = check_bright(optics, cube, region, level)
    check_surface(optics, cube, region, white)
    return white


def check_bright(optics: Optics, cube: Cube, region: Region, level: float) -> np.ndarray:
    """The first half of `check_white`."""
    white = above_zero(cube.spectrum(region.window) / level)
    if (brightest := (optics.levels(white) / optics.white_levels).max()) < _DIMMEST:
        raise SnapcubeError(
            f"{_name(region, cube)} is too dark: by it, white would fill {brightest:.0%} of the "
            "camera's range; check that the card fills it, or add light or lengthen the exposure"
        )
    return white


def check_surface(optics: Optics, cube: Cube, region: Region, spectrum: np.ndarray) -> None:
    """Refuse a patch that is uneven in the cube, or whose `spectrum` is no lamp's."""
    name = _name(region, cube)
    check_even(region.cut(brightness_of(optics, cube)), region.cut(cube.valid), name)
    check_colour(optics, spectrum, name)


def _name(region: Region, cube: Cube) -> str:
    is_whole = spans_field(region, cube.shape[1:])
    return "the white of the whole field" if is_whole else f"the white patch at {region}"


def brightness_of(optics: Optics, cube: Cube) -> np.ndarray:
    """(H, W): the light that the views gather, which any method gets right."""
    weights = brightness_weights(optics) @ cube.basis
    return np.tensordot(weights.astype(np.float32), to_host(cube.coefficients), 1)


def brightness_weights(optics: Optics) -> np.ndarray:
    """(B,), which sum to 1."""
    return (optics.throughput / optics.white_levels[:, None]).mean(0)


def above_zero(spectrum: np.ndarray) -> np.ndarray:
    return spectrum.clip(_FAINTEST * spectrum.max())
