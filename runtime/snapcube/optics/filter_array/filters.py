"""The curves of Fabry-Pérot filters on a sensor, from formulas: for simulation and for training."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from snapcube.core.resampling import resampling_matrix
from snapcube.optics.tiling import Shape

_EDGE_NM = 1.5  # of the filter that blocks all light outside the range


@dataclass(frozen=True)
class Etalons:
    """Widths are relative to the distance from one filter's peak to the next one's."""

    width: float = 1.2  # at half the height
    crosstalk: float = 0.1  # the share of each neighbour's light that a pixel reads
    veil: float = 0.2  # likewise, of the mean over all filters
    second_peak: float = 0.15  # the height of the next order, where that lies in the range
    order: int = 6

    def curves(self, peaks_nm: np.ndarray, pattern: Shape, nm: np.ndarray) -> np.ndarray:
        """(C, B): what each place reads from each band. `peaks_nm` go row by row."""
        fine = np.arange(nm[0] - 10.0, nm[-1] + 11)
        half_width = self.width * np.ptp(peaks_nm) / max(len(peaks_nm) - 1, 1) / 2
        curves = sum(
            height / (1 + ((fine - peaks_nm[:, None] * share) / half_width) ** 2)
            for share, height in ((1, 1), (self.order / (self.order + 1), self.second_peak))
        )
        cell = np.reshape(curves, (*pattern, -1))
        beside = sum(np.roll(cell, step, axis) for step in (-1, 1) for axis in (0, 1))
        curves = (cell + self.crosstalk * beside + self.veil * cell.mean((0, 1))).reshape(
            -1, len(fine)
        )
        passed = expit((fine - nm[0] + 5) / _EDGE_NM) * expit((nm[-1] + 5 - fine) / _EDGE_NM)
        return (curves * passed) @ resampling_matrix(nm, fine)


def rows_of_peaks(pattern: Shape, first_nm: float, last_nm: float) -> np.ndarray:
    """(C,): as such sensors are made, they rise along each row, and from the last row up."""
    return np.linspace(first_nm, last_nm, pattern[0] * pattern[1]).reshape(pattern)[::-1].ravel()


def random_curves(pattern: Shape, nm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(C, B): another sensor's filters over these bands, each with its own height."""
    count, span = pattern[0] * pattern[1], np.ptp(nm)
    ends = nm[0] + span * rng.uniform(0, 0.06), nm[-1] - span * rng.uniform(0, 0.06)
    peaks = rows_of_peaks(pattern, *ends) + rng.normal(0, 0.15 * span / count, count)
    cell, kind = peaks.reshape(pattern), rng.random()
    if kind < 0.1:
        cell = rng.permutation(peaks)
    elif kind < 0.2:  # the same steps of the cavity's depth, etched in another order
        cell = rng.permutation(rng.permutation(cell), axis=1)
    elif kind < 0.3:
        cell = cell.ravel().reshape(pattern[::-1]).T
    elif kind < 0.5:
        cell = cell[:: rng.choice((-1, 1)), :: rng.choice((-1, 1))]
    etalons = Etalons(
        rng.uniform(0.5, 1.4),
        0.14 * rng.random() ** 2,
        1.2 * rng.random() ** 4,
        rng.uniform(0, 0.3) * (rng.random() < 0.5),
        int(rng.integers(3, 12)),
    )
    return etalons.curves(cell.ravel(), pattern, nm) * np.exp(rng.normal(0, 0.12, (count, 1)))
