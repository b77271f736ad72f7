"""Fresnel propagation of any field in the aperture (Hazineh et al., Eq. 13)."""

import math

import numpy as np

from snapcube_calib.design.geometry import Geometry, phasor, refuse_beyond

_FEWEST_SAMPLES, _MOST_SAMPLES = 256, 4096  # across the aperture; the fewest draw a round rim
_MOST_PRODUCTS = 5e11  # about a minute of one core
_FIELD_COST = 100  # making one sample of a field takes as long as so many products


class FresnelPropagator:
    """Two matrix products take the field straight to the points of the sensor that matter.

    `stray` is the most, in cycles per µm along either axis, by which the field's local frequency
    differs from that of a wave converging on the axis. Sampling repeats the sensor's image, and the
    pitch is chosen to keep every repeat off the patch.
    """

    def __init__(self, geometry: Geometry, stray: float) -> None:
        self._geometry, wavelengths = geometry, geometry.lines.wavelengths
        patch = geometry.reach / (wavelengths.min() * geometry.distance)
        needed = 2 * geometry.radius * 1.1 * (max(stray, patch) + patch)
        count = max(_FEWEST_SAMPLES, 2 * math.ceil(needed / 2))
        refuse_beyond(count**2, _MOST_SAMPLES**2)
        points = geometry.size * len(geometry.across_a_pixel(wavelengths.min())[0])
        refuse_beyond(points, _MOST_SAMPLES)
        refuse_beyond(
            len(wavelengths) * count * (points + _FIELD_COST) * (count + points), _MOST_PRODUCTS
        )
        self._pitch = 2 * geometry.radius / count
        self.axis = (np.arange(count) - (count - 1) / 2) * self._pitch
        inside = (geometry.radius - np.hypot(self.axis[:, None], self.axis)) / self._pitch
        self._aperture = (inside + 0.5).clip(0, 1).astype(np.float32)

    def __call__(self, field: np.ndarray, wavelength: float) -> np.ndarray:
        """The share of the aperture's light on each pixel, from a field sampled at `axis`."""
        geometry = self._geometry
        nodes, weights = geometry.across_a_pixel(wavelength)
        pixels = np.arange(geometry.size) - geometry.size // 2
        points = (pixels[:, None] + nodes).reshape(-1, 1) * geometry.pixel
        spread = wavelength * geometry.distance
        kernel = phasor((points - self.axis) ** 2 / (2 * spread))
        arriving = kernel @ (field * self._aperture) @ kernel.T
        intensity = arriving.real**2 + arriving.imag**2
        rows = weights @ intensity.reshape(geometry.size, len(nodes), -1)
        means = rows.reshape(geometry.size, geometry.size, -1) @ weights
        return means * (self._pitch**2 * geometry.pixel / (spread * geometry.radius)) ** 2 / np.pi
