"""How much of a coded view its mask fails to explain.

A real mask lies a little off the measured one, is blurred, and is smeared by the prism. So copies
of it that are moved by a pixel explain a share of the view's pattern. Any pattern explains some of
a scene's texture by chance, and copies that are moved far away show how much.
"""

from functools import lru_cache, partial

import numpy as np

from snapcube.frontend.correction.blocks import Blocks, EvenScenes
from snapcube.optics import Optics

_BLOCK, _MOST_BLOCKS = (16, 32), 2048
_BRIGHTEST, _FEWEST, _KEPT = 96, 8, 256  # blocks: used, needed, and remembered between frames
_SPECTRA = 8  # smooth ones
_MOVES = (0, 0), (1, 0), (-1, 0), (0, 1)  # down and across
_FAR = 11  # rows
_SIGNIFICANT = 3.0  # standard errors


class MaskErrors:
    """For views of one shape."""

    def __init__(self, optics: Optics, view_shape: tuple[int, int]) -> None:
        blocks = Blocks.sample(view_shape, _BLOCK, _MOST_BLOCKS)
        self._places, scenes = blocks.places, EvenScenes(optics, view_shape, _SPECTRA)
        self._basis = lru_cache(_KEPT)(partial(_basis, scenes, blocks))
        cube = optics.cube_shape(view_shape)
        white = scenes(*np.indices((_BLOCK[0], cube[1])))[..., 0]
        white = white[:, min(view_shape[1] - cube[1], cube[1] // 2) :]  # where all bands land
        self._contrast = float(white.std() / white.mean())

    def variance(self, view: np.ndarray) -> float:
        """The mean over the view. 0 unless it stands out from chance."""
        if len(self._places) < _FEWEST:
            return 0.0
        blocks = view.take(self._places)
        brightest = np.argsort(blocks.mean(1))[-_BRIGHTEST:]
        shares = np.array([_shares(blocks[n], self._basis(n)) for n in brightest.tolist()])
        near, far = shares.reshape(len(shares), 2, len(_MOVES), -1).sum(3).swapaxes(0, 1)
        # The blocks in which the pattern is clearest decide.
        excess = (near - far) * near[:, :1]
        right, wrong = excess[:, 0], excess[:, 1:].sum(1)
        if wrong.sum() <= _SIGNIFICANT * np.linalg.norm(wrong - wrong.mean()):
            return 0.0
        share = wrong.sum() / (wrong.sum() + max(right.sum(), 0))
        return float(share * self._contrast**2 * np.square(view).mean())


def _basis(scenes: EvenScenes, blocks: Blocks, block: int) -> np.ndarray:
    """What each move of the mask adds to those before it; and then the same, far away."""
    rows, columns = blocks.rows[block], blocks.columns[block]
    near, far = (
        _steps(np.hstack([scenes(rows + start + y, columns + x) for y, x in _MOVES]))
        for start in (0, _FAR)
    )
    beyond_own = np.linalg.qr(np.hstack([near[:, :_SPECTRA], far]))[0][:, _SPECTRA:]
    return np.hstack([np.linalg.qr(near)[0], beyond_own])


def _shares(block: np.ndarray, basis: np.ndarray) -> np.ndarray:
    steps = _steps(block)[:, 0].astype(float)
    return np.square(steps @ basis) / (steps @ steps + 1e-300)


def _steps(block: np.ndarray) -> np.ndarray:
    """(pixels, n) from each pixel to the next: they hold the mask's pattern, and little scene."""
    steps = np.diff(block.reshape(*_BLOCK, -1), axis=1)
    return steps.reshape(-1, steps.shape[2])
