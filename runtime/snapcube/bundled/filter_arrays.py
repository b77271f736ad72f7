"""Writes the simulated filter arrays: python -m snapcube.bundled.filter_arrays"""

from pathlib import Path

import numpy as np

from snapcube.optics.filter_array.filters import Etalons, rows_of_peaks
from snapcube.optics.filter_array.optics import FilterArrayOptics

_NOISE = 0.005  # of white, at a fifth of it, for a well of 10,000 electrons


def simulated(side: int, nm: np.ndarray, etalons: Etalons, falloff: float) -> FilterArrayOptics:
    """The sensor responds less by `falloff` at either end of the range."""
    pattern, along = (side, side), np.linspace(-1, 1, len(nm))
    peaks = rows_of_peaks(pattern, nm[0] + 0.02 * np.ptp(nm), nm[-1] - 0.04 * np.ptp(nm))
    response = etalons.curves(peaks, pattern, nm) * (1 - falloff * along**2)
    response /= response.sum(1).max()
    noise = _NOISE * np.sqrt(response.sum(1))
    return FilterArrayOptics(nm, response, noise_sigma=noise, pattern=pattern)


CAMERAS = {
    "vis_4x4": (4, np.arange(460.0, 601, 10), Etalons(1.2, 0.05, 0.05, 0.1, 4), 0.15),
    "nir_5x5": (5, np.arange(680.0, 971, 10), Etalons(1.0, 0.04, 0.7, 0.1, 4), 0.5),
}

if __name__ == "__main__":
    for name, design in CAMERAS.items():
        path = Path(__file__).with_name("cameras") / f"{name}.npz"
        np.savez_compressed(path, **simulated(*design).to_arrays())  # type: ignore[arg-type]
