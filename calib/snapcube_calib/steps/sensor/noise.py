"""Read and shot noise, from how dark and flat frames vary."""

import math
from collections.abc import Iterable, Iterator
from statistics import NormalDist, fmean

import numpy as np

from snapcube.calibration import Calibration, NoiseModel
from snapcube.calibration.fields import TYPICAL_LEVEL
from snapcube.references.frames import average_frames
from snapcube_calib.findings import Transfer

_SAMPLE_PIXELS, _MOST_PAIRS, _BINS = 40_000, 16, 12
_ROUNDING_VARIANCE = 1 / 12
_FEWEST_ABOVE_ZERO = 0.005  # of the pixels; fewer may all be hot


class Stack:
    """The mean of some frames, and how they vary. Memory does not grow with their number.

    `pitch` is the distance between pixels of one colour.
    """

    def __init__(self, frames: Iterable[np.ndarray], pitch: int = 1) -> None:
        self.count, self.pitch = 0, pitch
        self._samples: list[np.ndarray] = []
        self.mean = average_frames(self._watch(frames))

    def _watch(self, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for frame in frames:
            if not self.count:
                self._stride = max(2, math.isqrt(frame.size // _SAMPLE_PIXELS))
                while math.gcd(self._stride, self.pitch) > 1:  # so that it visits every colour
                    self._stride += 1
                self.lowest, self.highest = frame.copy(), frame.copy()
            self.lowest, self.highest = (
                np.minimum(self.lowest, frame),
                np.maximum(self.highest, frame),
            )
            if self.count <= _MOST_PAIRS:
                self._samples.append(self.sample(frame).astype(float))
            self.count += 1
            yield frame

    def sample(self, image: np.ndarray, across: int = 0) -> np.ndarray:
        stop = image.shape[1] - self.pitch + across
        return image[:: self._stride, across : stop : self._stride].ravel()

    @property
    def varies(self) -> bool:
        """False for a single frame, or copies of one."""
        return any((sample != self._samples[0]).any() for sample in self._samples[1:])

    def pairs(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Samples that differ only by noise. With one frame, neighbouring pixels have to do."""
        if not self.varies:
            return [(self._samples[0], self.sample(self.mean, self.pitch))]
        return list(zip(self._samples, self._samples[1:], strict=False))


def _variance(differences: np.ndarray) -> float:
    """Of one frame, without the outliers that cosmic rays and blinking pixels make."""
    squares = np.square(differences - differences.mean())
    return float(squares[squares <= 25 * max(np.quantile(squares, 0.68), 1)].mean() / 2)


def read_noise(dark: Stack) -> float:
    variance = fmean(_variance(first - second) for first, second in dark.pairs())
    return math.sqrt(max(variance, _ROUNDING_VARIANCE))


def counts_below_zero(dark: Stack) -> float:
    """How far below zero black lies, by the tail of its noise; infinite if no tail shows."""
    counts = dark.pairs()[0][0]
    if (above := float((counts > 0).mean())) >= 0.5:
        return 0.0
    if above < _FEWEST_ABOVE_ZERO:
        return math.inf
    zero, further = (NormalDist().inv_cdf(1 - share) for share in (above, above / 4))
    sigma = (float(np.quantile(counts, 1 - above / 4)) - 0.5) / (further - zero)
    return max(zero * sigma - 0.5, 0.0)  # counts are rounded, so zero reaches to a half


def fit_noise(
    flat: Stack, dark: np.ndarray, usable: np.ndarray, read: float
) -> tuple[NoiseModel, Transfer]:
    chosen, black = flat.sample(usable) & flat.sample(usable, flat.pitch), flat.sample(dark)
    signal, differences = (flat.sample(flat.mean) - black)[chosen], []
    for pair in flat.pairs():
        first, second = ((frame - black)[chosen] for frame in pair)
        level = (first.sum() + second.sum()) / 2  # a lamp that flickers is not sensor noise
        differences.append(first * (level / first.sum()) - second * (level / second.sum()))
    groups = np.array_split(np.argsort(signal), min(_BINS, len(signal)))
    stacked = np.array(differences)
    levels = np.array([signal[group].mean() for group in groups])
    variances = np.array([_variance(stacked[:, group]) for group in groups])
    shot = max(0.0, float(np.median((variances - read**2) / levels)))
    return NoiseModel(read, shot), Transfer(levels, variances)


def solver_noise(calibration: Calibration) -> np.ndarray:
    """(C,) the noise that solvers should expect in each view, on the optics' scale."""
    counts = TYPICAL_LEVEL * calibration.optics.white_levels / calibration.scale
    flat, usable, noise = calibration.flat, calibration.usable, calibration.noise
    of_view, views = calibration.layout.of_view, range(len(counts))
    flats = np.array([np.median(of_view(view, flat)[of_view(view, usable)]) for view in views])
    return np.sqrt(noise.read**2 + noise.shot * counts * flats) / flats * calibration.scale
