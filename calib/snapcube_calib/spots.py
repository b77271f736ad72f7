"""From frames of a point of light to clean patches around it, one a view and wavelength."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from snapcube.calibration import Calibration
from snapcube.errors import SnapcubeError
from snapcube.frontend.averaging import average_frames
from snapcube_calib.captures import Captures, Shot, settings_of
from snapcube_calib.sensor import clipping_level, repaired

T = TypeVar("T")

_MOST_THREADS = 4
_BIN = 4
_BACKGROUND_FROM = 0.8  # PSF sizes from the spot
_FEWEST_BACKGROUND = 100
_SPIKE_RATIO = 10  # no lens lights one pixel this much more than the next
_EXPOSURE_TOLERANCE = 0.15
_RING = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)


@dataclass(frozen=True)
class Patches:
    """One view of the spot, in counts per millisecond above the background."""

    planes: np.ndarray  # (wavelengths, h, w)
    noise: np.ndarray  # (wavelengths,) of one pixel
    seen: np.ndarray  # (h, w) bool
    to_output: np.ndarray  # homography from a patch's pixels
    centre: np.ndarray  # rough (x, y) of the spot in the patch


@dataclass(frozen=True)
class Spots:
    wavelengths_nm: np.ndarray
    paths: list[Path]  # a file for each wavelength, for messages
    views: list[Patches]
    mended_core: bool = False  # a bad pixel lay in the bright part


def translation(shift: np.ndarray) -> np.ndarray:
    return np.array([[1, 0, shift[0]], [0, 1, shift[1]], [0, 0, 1]], float)


def locate(image: np.ndarray, size: float) -> np.ndarray | None:
    """The (x, y) of the brightest blob of about `size` pixels, if one stands out."""
    blob = cv2.GaussianBlur(image, (0, 0), max(size / 4, 0.7))
    blob -= cv2.blur(image, (int(2 * size) | 1,) * 2)
    row, column = np.unravel_index(blob.argmax(), blob.shape)
    if blob[row, column] <= 9 * np.quantile(np.abs(blob), 0.25) / 0.32:
        return None
    return np.array([column, row], float)


def read_spots(captures: Captures, shots: list[Shot], calibration: Calibration, size: int) -> Spots:
    return _Sweep(captures, shots, calibration, size).read()


class _Sweep:
    def __init__(
        self, captures: Captures, shots: list[Shot], calibration: Calibration, size: int
    ) -> None:
        self._captures, self._calibration, self._size = captures, calibration, size
        self._folder = shots[0].path.parent
        self._groups: dict[float, list[Shot]] = defaultdict(list)
        self._backgrounds: dict[float, list[Shot]] = defaultdict(list)
        timed = any(shot.exposure_ms for shot in shots)
        for shot in shots:
            is_background = any(word in shot.path.stem.lower() for word in ("dark", "background"))
            if (shot.nm is None and not is_background) or (timed and shot.exposure_ms is None):
                raise SnapcubeError(
                    f"the name of {shot.path} lacks its wavelength or exposure; name it like "
                    "550nm_16ms.tif, or dark_16ms.tif if the light was off"
                )
            if is_background or shot.nm is None:
                self._backgrounds[self._exposure(shot)].append(shot)
            else:
                self._groups[shot.nm].append(shot)
        if not self._groups:
            raise SnapcubeError(f"{self._folder} has only dark frames; add the lit ones")
        self._nm = sorted(self._groups)
        for group in self._groups.values():
            group.sort(key=self._exposure)

    def _exposure(self, shot: Shot) -> float:
        """Milliseconds, with gain counted as more of them."""
        exposure_ms, gain_db = settings_of(shot, self._captures.description)
        return (exposure_ms or 1.0) * 10 ** ((gain_db or 0) / 20)

    def _each_wavelength(self, work: Callable[[list[Shot]], T]) -> Iterator[T]:
        """Decoding frames is most of the work, and it releases the interpreter."""
        pool = ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1))
        try:
            yield from pool.map(work, (self._groups[nm] for nm in self._nm))
        finally:
            pool.shutdown(cancel_futures=True)

    def read(self) -> Spots:
        calibration = self._calibration
        binned = average_frames(self._each_wavelength(self._binned))
        self._windows, centres, matrices = [], [], []
        for view, (x, y, width, height) in enumerate(calibration.layout.boxes.tolist()):
            part = binned[-(-y // _BIN) : (y + height) // _BIN, -(-x // _BIN) : (x + width) // _BIN]
            if (found := locate(part, self._size / _BIN)) is None:
                raise SnapcubeError(
                    f"{self._folder} shows no spot of light in view {view}; aim at the pinhole, "
                    "darken the room and lengthen the exposures"
                )
            corner = np.array([x, y])
            spot = (found + -(-corner // _BIN)) * _BIN + (_BIN - 1) / 2
            reach = self._size + 2 * _BIN
            start = np.maximum(spot.astype(int) - reach, corner)
            stop = np.minimum(spot.astype(int) + reach + 1, corner + np.array([width, height]))
            self._windows.append(np.s_[start[1] : stop[1], start[0] : stop[0]])
            centres.append(spot - start)
            matrices.append(calibration.homographies[view] @ translation(start - corner))
        self._far = [self._far_pixels(*pair) for pair in zip(self._windows, centres, strict=True)]
        self._darks = {
            exposure: self._cut(average_frames(self._captures.all_frames(shots)))
            for exposure, shots in self._backgrounds.items()
        }
        merged = list(self._each_wavelength(self._merge))
        views = []
        for view, window in enumerate(self._windows):
            planes, noise, _ = zip(*(each[view] for each in merged), strict=True)
            seen = cv2.medianBlur(calibration.usable[window].astype(np.uint8), 5) > 0
            views.append(
                Patches(np.array(planes), np.array(noise), seen, matrices[view], centres[view])
            )
        mended = any(flag for each in merged for _, _, flag in each)
        return Spots(
            np.array(self._nm), [self._groups[nm][0].path for nm in self._nm], views, mended
        )

    def _binned(self, group: list[Shot]) -> np.ndarray:
        """The longest exposure, small and without hot pixels."""
        frame = next(self._captures.frames(group[-1]))
        signal = np.subtract(frame, self._calibration.dark, dtype=np.float32)
        signal *= self._calibration.usable
        height, width = (side // _BIN for side in signal.shape)
        smooth = cv2.medianBlur(signal, 3)[: height * _BIN, : width * _BIN]
        return cv2.resize(smooth, (width, height), interpolation=cv2.INTER_AREA)

    def _far_pixels(self, window: tuple[slice, slice], centre: np.ndarray) -> np.ndarray:
        usable = self._calibration.usable[window]
        rows, columns = np.indices(usable.shape)
        distance = np.maximum(np.abs(columns - centre[0]), np.abs(rows - centre[1]))
        for start in (_BACKGROUND_FROM * self._size, self._size / 2 + 2):
            if (far := usable & (distance > start)).sum() >= _FEWEST_BACKGROUND:
                return far
        raise SnapcubeError(
            f"{self._folder}: PSFs of {self._size} pixels leave no background in sub-images this "
            f"small; lower psf_size in {self._captures.description_path.name}"
        )

    def _cut(self, frame: np.ndarray) -> list[np.ndarray]:
        return [frame[window].astype(np.float32) for window in self._windows]

    def _merge(self, group: list[Shot]) -> list[tuple[np.ndarray, float, bool]]:
        """For each view: the plane, its noise, and whether its bright part had to be mended."""
        taken = [(s, self._cut(frame)) for s in group for frame in self._captures.frames(s)]
        shots = [shot for shot, _ in taken]
        return [
            self._merge_view(view, shots, np.array([patches[view] for _, patches in taken]))
            for view in range(len(self._windows))
        ]

    def _merge_view(
        self, view: int, shots: list[Shot], counts: np.ndarray
    ) -> tuple[np.ndarray, float, bool]:
        calibration, window, far = self._calibration, self._windows[view], self._far[view]
        usable, times = calibration.usable[window], np.array([self._exposure(s) for s in shots])
        rates, valid, clipped = [], [], []
        for time, patch in zip(times, counts, strict=True):
            dark = self._darks[time][view] if time in self._darks else calibration.dark[window]
            signal = (patch - dark) * usable
            level, noise = _background(signal[far])
            signal = (signal - level) * usable
            good = (
                usable
                & ~_spikes(signal, max(noise, calibration.noise.read))
                & (dark < clipping_level(calibration))
            )
            full = good & (patch >= clipping_level(calibration))
            # Charge spills into the neighbours of a full pixel.
            valid.append(good & (cv2.dilate(full.view(np.uint8), _RING) == 0) & ~full)
            clipped.append(full)
            rates.append(signal / time)
        weights = np.array(valid) * times[:, None, None] ** 2
        known = weights.any(0)
        if (lost := np.any(clipped, 0) & ~known).any():
            raise SnapcubeError(
                f"{shots[0].path} is the shortest exposure at its wavelength, and {lost.sum()} "
                f"pixels of view {view} are saturated even there; add a shorter one"
            )
        self._check_exposures(shots, rates, valid)
        merged = (weights * rates).sum(0) / np.where(known, weights.sum(0), 1)
        plane = repaired(merged / np.where(usable, calibration.flat[window], 1), known)
        noise = _background(plane[far])[1]
        mended = plane[~known].max(initial=0) > max(0.3 * plane.max(), 20 * noise)
        return plane, noise, bool(mended)

    def _check_exposures(
        self, shots: list[Shot], rates: list[np.ndarray], valid: list[np.ndarray]
    ) -> None:
        """Each exposure must agree with the next, on the pixels that both measure well."""
        for at in range(len(shots) - 1):
            floor = 10 * self._calibration.noise.read / self._exposure(shots[at])
            both = valid[at] & valid[at + 1] & (rates[at] + rates[at + 1] > 2 * floor)
            short, long = rates[at][both].sum(), rates[at + 1][both].sum()
            if both.sum() >= 20 and abs(long - short) > _EXPOSURE_TOLERANCE * max(long, short):
                raise SnapcubeError(
                    f"{shots[at + 1].path} is {long / max(short, 1e-9):.2f} times as bright as "
                    f"{shots[at].path.name} predicts; check the exposures in their names and the "
                    "lamp, turn gamma off, or set saturation if the sensor clips early"
                )


def _background(values: np.ndarray) -> tuple[float, float]:
    """Mean and standard deviation. A median would be off by up to half a count in every pixel."""
    low, middle, high = np.quantile(values, (0.02, 0.5, 0.98))
    kept = values[np.abs(values - middle) <= 1.25 * (high - low) + 1e-6]
    return float(kept.mean()), float(kept.std())


def _spikes(signal: np.ndarray, noise: float) -> np.ndarray:
    """Hot pixels that the dark frames did not show, and cosmic rays."""
    around = cv2.medianBlur(signal, 5)
    shoulders = (cv2.dilate(signal, _RING) - around).clip(0)
    return signal - around > _SPIKE_RATIO * shoulders + 6 * np.sqrt(noise**2 + around.clip(0))
