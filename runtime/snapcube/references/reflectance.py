"""Reconstructing under the light that a white reference shows, and dividing by that white."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from snapcube.backends import LastPlan, like, to_host
from snapcube.core.errors import SnapcubeError
from snapcube.core.frame import Frame
from snapcube.core.region import Region
from snapcube.cube import Cube
from snapcube.exposure import exposure_ratio, gain_ratio
from snapcube.frontend import Frontend, white_balance_from_patch
from snapcube.references.frames import Exposure, checksum, mean_frame
from snapcube.references.illuminants import barely_lit, estimate_illuminant, softened
from snapcube.references.regression import regressed_illuminant
from snapcube.references.shading import brightness_map, colour_maps, spans_field
from snapcube.references.white import (
    WhiteReference,
    above_zero,
    brightness_of,
    check_bright,
    check_surface,
    check_white,
)
from snapcube.solvers.reconstruction import Reconstruction


class Reflectance:
    """Solvers expect light that is about white, so where the white shows its colour, the optics
    of `reconstruction` take that colour. `radiance` has the optics as they are.
    """

    def __init__(self, white: WhiteReference, radiance: Reconstruction) -> None:
        self.white, self.radiance, self.reconstruction = white, radiance, radiance
        self.even = white.radiance  # (B,) what it makes of an even field under that light
        optics = radiance.camera.optics
        light = estimate_illuminant(optics, white.radiance)
        if white.illuminant is not None:
            light = softened(optics.wavelengths_nm, white.illuminant)
        if light is not None or white.colouring is not None:
            self.reconstruction = replace(radiance, light=light, colouring=white.colouring)
        if white.illuminant is not None:  # a solver may only guess an even field's colour
            left, tinted = white.illuminant / light, self.reconstruction.optics
            self.even = left * (radiance.optics.levels(white.radiance) / tinted.levels(left)).mean()
        elif light is not None:
            self.even = above_zero(self.reconstruction.even_field(radiance.optics.levels(light)))
        self._unlit_nm = optics.wavelengths_nm[barely_lit(optics, white.spectrum)]
        self._shading = LastPlan(lambda white, prototype: like(np.array(white.shading), prototype))

    def check_size(self, cube_shape: tuple[int, ...]) -> None:
        if self.white.shading is not None and self.white.shading.shape != cube_shape:
            raise SnapcubeError(
                f"the white reference is of a {self.white.shading.shape} field, and this cube "
                f"would be {cube_shape}; take the white again at this size"
            )

    def divide(self, cube: Cube, exposure: Exposure) -> Cube:
        """Reflectance, from a cube of `reconstruction`."""
        if len(self._unlit_nm):
            cube.mark(unlit_bands_nm=self._unlit_nm.tolist())
        if self.white.illuminant is None and self.radiance.optics.channels == 1:
            cube.mark("unknown_illuminant")
        white = self.white
        shading = None if white.shading is None else self._shading(white, cube.coefficients)
        return cube.relative_to(self._divisor(exposure), shading)

    def multiply(self, cube: Cube) -> Cube:
        """Undo `divide`."""
        white = self._divisor(Exposure(*map(cube.info.get, Exposure._fields)))
        shading = np.float32(1) if self.white.shading is None else self.white.shading
        coefficients = to_host(cube.coefficients) * shading
        return Cube(coefficients, cube.basis * white[:, None], cube.wavelengths_nm)

    def _divisor(self, exposure: Exposure) -> np.ndarray:
        """(B,): what `reconstruction` makes of a perfect white."""
        white = self.even if self.white.tint is None else self.even * self.white.tint
        return white * exposure_ratio(exposure, self.white.exposure)


def measure_white(
    current: Reconstruction,
    frontend: Frontend | None,
    frames: Iterable[np.ndarray | Frame],
    region: Region | None,
    level: float,
) -> tuple[Reflectance, Frontend | None]:
    """The `Reflectance` by which a region reads exactly its `level`, and a frontend with its gains.

    Without a `frontend` the frames are views, and without a `region` the target fills them.
    """
    optics = current.camera.optics
    if frontend:
        frame = mean_frame(frames, frontend.check, frontend.calibration)
        measurement = frontend.process(frame)
        amplification = gain_ratio(frame.gain_db, frontend.calibration.gain_db)
        noise = frontend.noise.ratio(frontend.check(frame), amplification)
    else:
        frame = mean_frame(frames, current.check_views, None)
        measurement, noise = current.measure_views(frame.raw), 1.0
    shape = optics.cube_shape(measurement.views.shape[1:])
    region = region or Region(0, 0, *shape[::-1])
    measurement = replace(measurement, views=current.compensated(measurement).views)
    gains = white_balance_from_patch(measurement, region, optics)
    radiance = replace(current, gains=gains)
    frontend = frontend and Frontend(frontend.calibration, gains, current.device.prototype)

    def read(reconstruction: Reconstruction) -> Cube:
        if frontend:
            return reconstruction.of_counts(frontend, frontend.check(frame), frame.gain_db)[0]
        return reconstruction.of_views(frame.raw)

    cube, is_one_view = read(radiance), optics.channels == 1
    spectrum = (check_bright if is_one_view else check_white)(optics, cube, region, level)
    white = WhiteReference(gains, spectrum, None, Exposure.of(frame), frame=checksum(frame.raw))
    if is_one_view:
        brightness = brightness_of(optics, cube)
        light = regressed_illuminant(current.optics, measurement, noise, brightness, region)
        white = replace(white, illuminant=light)
    is_whole, measured = spans_field(region, shape), np.zeros(shape, bool)
    measured[region.window] = cube.valid[region.window] | ~cube.valid[region.window].any()
    if is_whole:
        white = replace(white, colouring=colour_maps(to_host(measurement.views), measured))
    found = Reflectance(white, radiance)
    if found.reconstruction is not radiance:
        cube = read(found.reconstruction)
    if is_one_view:  # only now, as a lamp's lines mottle a cube whose optics are not tinted
        check_surface(found.reconstruction.optics, cube, region, white.spectrum)
    if is_whole:
        brightness = brightness_of(found.reconstruction.optics, cube)
        white = replace(white, shading=brightness_map(brightness, measured))
    reading = above_zero(cube.spectrum(measured if is_whole else region.window) / level)
    is_plain = found.reconstruction is radiance and not is_whole
    found.white = replace(white, tint=None if is_plain else reading / found.even)
    return found, frontend
