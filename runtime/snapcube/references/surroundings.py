"""Where a white card ends, and the even surfaces around it."""

from typing import NamedTuple

import cv2
import numpy as np

from snapcube.backends import to_host
from snapcube.core.region import Region
from snapcube.models.prior import Prior
from snapcube.optics import Optics
from snapcube.optics.measurement import Measurement
from snapcube.optics.tiling import Window
from snapcube.references.shading import falloff_of
from snapcube.references.white import above_zero, brightness_weights
from snapcube.solvers.admm import working_level
from snapcube.solvers.tv import TvSolver

_ALIKE = 0.2  # of the card's brightness
_MOST_CARD_PX, _SPARE_PX = 64, 8
_MOST_CONTEXT_PX = 16  # beyond where the card's light reaches
_MOST_SURFACES, _LEAST_SURFACE_PX = 48, 16
_MERGING = 60.0  # Felzenszwalb and Huttenlocher's k, for the root of brightness with white at 255


class Surfaces(NamedTuple):
    labels: np.ndarray  # (H, W); the card is 0
    level: float  # the card's brightness
    greys: np.ndarray  # each other surface's, over the card's
    shading: np.ndarray  # (H, W) the light's falloff, about 1


def around_card(
    optics: Optics, measurement: Measurement, brightness: np.ndarray, region: Region
) -> tuple[Optics, Measurement, np.ndarray]:
    """A small part of the frame: its optics, its views on the host, and where in it the card is."""
    smooth = cv2.blur(brightness, (3, 3))
    level = np.median(region.cut(smooth))
    alike = np.abs(smooth - level) < _ALIKE * level
    alike[region.window] = True
    parts = cv2.connectedComponents(alike.astype(np.uint8), connectivity=4)[1]
    card = parts == parts[region.y, region.x]
    rows, columns = window = _window_on(optics, brightness, card)
    views = to_host(measurement.views)
    valid = np.ones(views.shape, bool)
    if measurement.valid is not None:
        valid &= to_host(measurement.valid)
    for beside in slice(0, columns.start), slice(columns.stop, card.shape[1]):
        if beside.start < beside.stop:  # a prism throws its light in
            valid[(..., *optics.lit_by((rows, beside)))] = False
    lit = (..., *optics.lit_by(window))
    return optics.cut(card.shape, window), Measurement(views[lit].copy(), valid[lit]), card[window]


def _window_on(optics: Optics, brightness: np.ndarray, card: np.ndarray) -> Window:
    """The card, or the part of it with the strongest edges, and all whose light mixes with that."""
    contrast = cv2.morphologyEx(brightness, cv2.MORPH_GRADIENT, np.ones((5, 5))) * card
    strength = cv2.blur(contrast**2, (_MOST_CARD_PX,) * 2, borderType=cv2.BORDER_CONSTANT)
    middle = np.unravel_index(np.where(card, strength, -1).argmax(), card.shape)
    shear = np.subtract(optics.view_shape(card.shape), card.shape)
    spans = []
    for axis, side in enumerate(card.shape):
        held = np.flatnonzero(card.any(1 - axis))
        size = min(held[-1] + 1 - held[0], _MOST_CARD_PX)
        start = np.clip(middle[axis] - size // 2, held[0], held[-1] + 1 - size)
        margin = shear[axis] + optics.reach + min(optics.reach, _MOST_CONTEXT_PX) + _SPARE_PX
        spans.append(slice(int(max(start - margin, 0)), int(min(start + size + margin, side))))
    return spans[0], spans[1]


def find_surfaces(optics: Optics, part: Measurement, noise: float, card: np.ndarray) -> Surfaces:
    """In what `tv` makes of the views, as it needs no weights."""
    from skimage.segmentation import felzenszwalb

    relative_noise = max(noise / float(working_level(part.views).max()), 1)
    solver = TvSolver(optics.with_noise_scale(relative_noise), Prior.load())
    weights = (brightness_weights(optics) @ solver.basis).astype(np.float32)
    brightness = above_zero(np.tensordot(weights, solver.solve(part).coefficients, 1))
    image, merging = np.sqrt(brightness / np.median(brightness[card])), _MERGING
    while (labels := felzenszwalb(image, merging, 0, _LEAST_SURFACE_PX)).max() >= _MOST_SURFACES:
        merging *= 1.5
    labels = (labels - np.bincount(labels[card]).argmax()) % (labels.max() + 1)
    inner = cv2.erode((labels == 0).astype(np.uint8), np.ones((3, 3))) > 0
    lit = falloff_of(brightness, inner if inner.any() else labels == 0)
    on_card = lit[labels == 0]
    lit = lit.clip(on_card.min(), on_card.max())  # beyond the card, nothing is known of it
    greys = np.bincount(labels.ravel(), (brightness / lit).ravel()) / np.bincount(labels.ravel())
    return Surfaces(labels, float(on_card.mean()), greys[1:], lit / on_card.mean())
