"""Several metalenses that share one aperture (Hazineh et al., Eq. 9 to 12)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.fft

from snapcube_calib.design.base import Design
from snapcube_calib.design.fresnel import FresnelPropagator
from snapcube_calib.design.geometry import phasor
from snapcube_calib.design.nanostructures import Nanostructures

_LEVELS = 1024  # of the phase that a lens asks for
_FAINTEST_ORDER = 2e-5  # of the brightest order's light on the patch; fainter ones are left out


class Focus(NamedTuple):
    wavelength: float
    across: float = 0.0
    down: float = 0.0


@dataclass(frozen=True, eq=False)
class Metalens(Design):
    """Angular lenses each take a sector. Interleaved ones each take cells at random.

    Cells are smaller than the wavelength, so what reaches the patch from interleaved lenses is the
    mean of their fields. The rest is scattered widely, and counts as light outside the PSF.
    """

    foci: tuple[Focus, ...]
    interleaved: bool = False
    nanostructures: Nanostructures | None = None

    def light(self) -> tuple[np.ndarray, np.ndarray]:
        geometry, lines = self.geometry, self.geometry.lines
        responses = np.stack([self._response(focus) for focus in self.foci], axis=1)
        passed = lines.averaging @ (np.abs(responses) ** 2).mean((1, 2))
        responses, stray = self._without_faint_orders(responses)
        propagate = FresnelPropagator(geometry, stray)
        layers = self._layers(propagate.axis)
        spots = np.zeros((len(passed), geometry.size, geometry.size))
        for line, response in enumerate(responses.reshape(len(responses), -1) / len(layers)):
            field = response.take(layers[0])
            for layer in layers[1:]:
                field += response.take(layer)
            spot = propagate(field, lines.wavelengths[line])
            spots[lines.bands[line]] += lines.weights[line] * spot
        return passed[None], spots[None] / passed[:, None, None].clip(1e-30)

    def _response(self, focus: Focus) -> np.ndarray:
        """(L, levels): what each line meets where this lens asks for each level of phase."""
        wanted, wavelengths = (np.arange(_LEVELS) + 0.5) / _LEVELS, self.geometry.lines.wavelengths
        if self.nanostructures is None:  # a lossless pillar delays every colour by one length
            return phasor(wanted * focus.wavelength / wavelengths[:, None])
        offered = self.nanostructures.at(np.array([focus.wavelength]))[0]
        nearest = np.abs(offered[:, None] - phasor(wanted)).argmin(0)
        return self.nanostructures.at(wavelengths)[:, nearest]

    def _without_faint_orders(self, responses: np.ndarray) -> tuple[np.ndarray, float]:
        """Band-limit the (L, lenses, levels) responses; also the propagator's `stray`.

        Where the phase wraps, the field jumps, which no grid can sample. As a Fourier series it is
        a sum of smooth lenses, the diffraction orders, of which only a few light the patch.
        """
        geometry, orders = self.geometry, np.fft.fftfreq(_LEVELS, 1 / _LEVELS)
        designed, across, down = np.array(self.foci).T[..., None]
        wavelengths = geometry.lines.wavelengths[:, None, None]
        power = orders * wavelengths / designed  # 1 is in focus
        blur = geometry.radius * np.abs(1 - power)
        strengths = scipy.fft.fft(responses)
        finest = np.maximum(geometry.reach, wavelengths * geometry.distance / (2 * geometry.radius))
        on_patch = np.abs(strengths / np.maximum(blur, finest)) ** 2
        kept = on_patch > _FAINTEST_ORDER * on_patch.max((1, 2), keepdims=True)
        farthest = blur + np.abs(power) * np.maximum(np.abs(across), np.abs(down))
        stray = (kept * farthest / (wavelengths * geometry.distance)).max()
        return scipy.fft.ifft(strengths * kept).astype(np.complex64), float(stray)

    def _layers(self, axis: np.ndarray) -> list[np.ndarray]:
        """Maps of `lens * levels + level` over the aperture: one for each interleaved lens."""
        count, layers = len(self.foci), []
        turns = np.arctan2(axis[:, None], axis) / (2 * np.pi)
        sectors = np.floor(turns * count).astype(np.int16) % count
        for number, (wavelength, across, down) in enumerate(self.foci):
            # Eq. 10 to Fresnel's order, so that the lens is as perfect here as it is in the world.
            path = axis * (2 * across - axis) + (axis * (2 * down - axis))[:, None]
            cycles = path / (2 * self.geometry.distance * wavelength)
            levels = np.floor(cycles * _LEVELS).astype(np.int64) % _LEVELS
            layers.append((number * _LEVELS + levels).astype(np.int16))
        return layers if self.interleaved else [np.choose(sectors, layers)]
