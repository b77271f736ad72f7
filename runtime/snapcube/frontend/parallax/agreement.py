"""Whether the lined-up views show the same scene."""

from typing import NamedTuple

import numpy as np

from snapcube.backends import Array, kernels, like, namespace
from snapcube.frontend.parallax.features import edge_features, slope_variance, slopes
from snapcube.frontend.pyramid import as_float, finer, frame_mean, pooled
from snapcube.optics import Optics

_CONTRAST = 0.12
_NOISE_GAIN = 2.5
_FAINT = 0.25
_WINDOW = 4  # cells
_LEAST_CORRELATION, _LEAST_OVERALL = 0.2, 0.28
_EDGES, _EDGES_OVERALL = 0.03, 0.002  # the energy below which a surface counts as even
_NOTABLE = 0.02  # of the frame: more than this raises a flag
_DARKEST = 0.005  # of the brightest view, behind filters that leak nothing
_LIT_SIGMAS = 10
_FAINTEST_PICTURE = 0.07  # of the contrast that the other views have


class Agreement(NamedTuple):
    doubtful: Array  # (1, h, w) bool
    failed: Array  # 0-D bool, as are the rest: nowhere do the views line up
    misaligned: Array
    blocked: Array


class Comparison:
    def __init__(self, optics: Optics) -> None:
        shares = optics.throughput.clip(0) / optics.white_levels[:, None]
        lit = shares.max(0) > 0.1 * shares.max()
        # No spectrum makes a view darker than this, beside the brightest.
        leaks = (shares[:, lit] / shares[:, lit].max(0)).min(1)
        self._darkest = np.maximum(leaks / 2, _DARKEST).astype(np.float32)[:, None, None]
        self._order = np.argsort(shares @ optics.wavelengths_nm)  # neighbours share most edges
        self._white = optics.white_levels[:, None, None]

    def __call__(self, views: Array, light: Array, known: Array, noise: Array) -> Agreement:
        """`views` are sharpened, and `light` is as it was measured. `noise` is that of a slope."""
        xp, fast = namespace(views), kernels(views)
        features = edge_features(views - fast.box_mean(views), slope_variance(views, _NOISE_GAIN * noise) + (_CONTRAST * (views + 0.2)) ** 2, known, signed=False)
        length = xp.sqrt(xp.sum(features * features, axis=0))
        features = features * xp.clip((length - _FAINT) / _FAINT, 0.0, 1.0)
        features = xp.take(features, like(self._order, views), axis=1)
        shared = xp.sum(features[:, 1:, ...] * features[:, :-1, ...], axis=0)
        energy = xp.sum(features * features, axis=0)
        shared, energy = (fast.box_mean(pooled(each, _WINDOW)) for each in (shared, energy))

        def disagree(shared: Array, energy: Array, correlation: float, edges: float) -> Array:
            # Only edges that two views have can disagree: one view's alone is just a colour.
            possible = xp.mean(xp.sqrt(xp.abs(energy[1:, ...] * energy[:-1, ...])), axis=0)
            self.dbg.append((xp.mean(shared, axis=0) / (possible+1e-9), possible))
            return ((xp.mean(shared, axis=0) < correlation * possible) & (possible > edges))[None, ...]

        self.dbg = []
        apart = disagree(shared, energy, _LEAST_CORRELATION, _EDGES)
        overall = frame_mean(shared), frame_mean(energy)
        failed = xp.any(disagree(*overall, _LEAST_OVERALL, _EDGES_OVERALL))
        white = like(self._white, views)
        light, noise = pooled(light, _WINDOW) / white, noise / white
        dark = self._dark(light, noise)
        blank = xp.any(self._dark(frame_mean(light), noise / 10)) | _shows_no_picture(views, known)
        doubtful = as_float(apart | dark | failed | blank)
        return Agreement(
            finer(doubtful, views, _WINDOW) > 0.25,
            failed | blank,
            failed | (xp.mean(as_float(apart)) > _NOTABLE),
            blank | (xp.mean(as_float(dark)) > _NOTABLE),
        )

    def _dark(self, light: Array, noise: Array) -> Array:
        xp = namespace(light)
        brightest = xp.max(light, axis=0, keepdims=True)
        lit = (brightest > frame_mean(brightest) / 3) & (brightest > xp.max(noise))
        return lit & xp.any(light < like(self._darkest, light) * brightest, axis=0, keepdims=True)


def _shows_no_picture(views: Array, known: Array) -> Array:
    """Whether a view has none of the edges that the rest have, as behind a cap or a smear."""
    xp = namespace(views)
    inside = as_float(kernels(known).box_mean(xp.min(known, axis=0, keepdims=True)) > 0.999)
    across, down = (slope * inside for slope in slopes(views))
    edges = xp.stack([(across - down) * (across + down), 2 * across * down])
    others = (xp.sum(edges, axis=1, keepdims=True) - edges) / (views.shape[0] - 1)
    products = xp.sum(edges * others, axis=0)
    chance = 3 * xp.sqrt(xp.sum(products * products, axis=(1, 2)))
    levels = xp.clip(xp.mean(views * inside, axis=(1, 2)), 0.0, None)
    brightness = xp.clip(levels / (xp.max(levels) + 1e-20), None, 1.0)
    expected = xp.sum(others * others, axis=(0, 2, 3)) * brightness**2
    return xp.any(xp.abs(xp.sum(products, axis=(1, 2))) + chance < _FAINTEST_PICTURE**2 * expected)
