"""Noticing that the views no longer line up."""

import logging
import math
import time
from itertools import product
from statistics import median_low

import cv2
import numpy as np

from snapcube.backends import Array, to_host
from snapcube.cube import Cube
from snapcube.frontend.edges import best_shift, correlation, edge_field, edge_spectrum, runner_up

logger = logging.getLogger(__name__)

DRIFT_LIMIT_PX = 1.0
"""Above this, coloured fringes show at edges, and the views need registering again."""

_PERIOD_S = 15.0
_PATCH, _SMALLEST_PATCH, _PATCHES_PER_SIDE = 128, 40, 3
_HALO_PX = 2.5  # anything broader belongs to the lens as much as to the scene
_COARSE_SIDE = 200
_FEWEST_MATCHES = 2
_GOOD_MATCH = 0.3
_CHANCE_MATCH = 24  # over the patch's side: twice the best score that noise reaches
_PEAK_RADIUS, _RIDGE = 3, 0.7  # a shift along a patch's one straight edge cannot be seen


class DriftMonitor:
    """Checks a stream now and then, more finely than every frame's own alignment does."""

    def __init__(self) -> None:
        self._pixels: float | None = None  # None until a scene has had enough texture
        self._due = -math.inf

    def check(self, cube: Cube, views: Array, baselines: Array) -> None:
        """Measure these views if it is time to, and mark their cube with the latest figure."""
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _PERIOD_S
            try:
                pixels = registration_drift(to_host(views), to_host(baselines))
                self._pixels = self._pixels if pixels is None else pixels
            except Exception:  # the cube does not depend on it
                logger.exception("the drift check failed")
        if self._pixels is not None:
            flags = ["drifted"] if self._pixels > DRIFT_LIMIT_PX else []
            cube.mark(*flags, drift_px=self._pixels)


def registration_drift(views: np.ndarray, baselines: np.ndarray | None = None) -> float | None:
    """Pixels by which the worst of the registered (C, H, W) views lies off the first.

    None if there is one view, or too little texture. It is the median over a few patches, so a
    near object's parallax does not count, and its cost hardly grows with the frame. With the
    (C, 2) `baselines`, no parallax counts.
    """
    side = min(views.shape[1:])
    if len(views) < 2 or side < _SMALLEST_PATCH * 1.25:
        return None
    drifts, factor = _patch_drifts(views, baselines), side // _COARSE_SIDE
    if len(drifts) < len(views) - 1 and factor > 1:  # a shift may be larger than a patch
        small = [cv2.resize(v, None, None, 1 / factor, 1 / factor, cv2.INTER_AREA) for v in views]
        coarse = _patch_drifts(np.stack(small), baselines)
        drifts += [drift * factor for drift in coarse if drift > _PEAK_RADIUS]
    return max(drifts, default=None)


def _patch_drifts(views: np.ndarray, baselines: np.ndarray | None) -> list[float]:
    """One figure for each view that could be matched."""
    side = int(np.clip(min(views.shape[1:]) * 0.6, _SMALLEST_PATCH, _PATCH))
    window = cv2.createHanningWindow((side, side), cv2.CV_32F)
    enough = max(_GOOD_MATCH, _CHANCE_MATCH / side)
    shifts: list[list[float]] = [[] for _ in views[1:]]
    for top, left in product(*(_starts(length, side) for length in views.shape[1:])):
        patches = views[:, top : top + side, left : left + side].astype(np.float32)
        fields = [edge_field(p - cv2.GaussianBlur(p, (0, 0), _HALO_PX)) for p in patches]
        spectra = [edge_spectrum(field, window, window.shape) for field in fields]
        here, origins = {0: np.zeros(2)}, {0: 0}  # each view's move, and the view that it is from
        for view in range(1, len(views)):
            # Where the first view's colour shows other edges, the view before is nearer in colour.
            for other in dict.fromkeys((0, view - 1)):
                scores = correlation(spectra[other], spectra[view])
                shift, score = best_shift(scores)
                if (
                    score > enough
                    and runner_up(scores, _PEAK_RADIUS, 2 * _PEAK_RADIUS) < _RIDGE * score
                ):
                    here[view] = shift + here.get(other, 0)
                    origins[view] = origins.get(other, other)
                    break
        moves = np.array(list(here.values()))
        if baselines is not None:
            along = baselines[list(here)] - baselines[list(origins.values())]
            moves -= along * (moves * along).sum() / max(np.square(along).sum(), 1e-9)
        for view, move in zip(list(here)[1:], moves[1:], strict=True):
            shifts[view - 1].append(float(np.hypot(*move)))
    return [median_low(found) for found in shifts if len(found) >= _FEWEST_MATCHES]


def _starts(length: int, side: int) -> np.ndarray:
    margin = length // (16 if length < 4 * side else 7)  # not every aperture sees the border
    count = int(np.clip(2 * length // side - 1, 2, _PATCHES_PER_SIDE))
    return np.linspace(margin, length - margin - side, count).astype(int)
