"""An endless supply of scenes from a few measured cubes."""

from collections.abc import Sequence

import cv2
import numpy as np

from snapcube.resampling import resampling_matrix
from snapcube.synthetic.scenes import generate_scene
from snapcube.synthetic.spectra import random_light

GENERATED_SHARE, WARPED_SHARE = 0.3, 0.5


class SceneSampler:
    """Draws square scenes that peak near 1. With no cubes, every scene is generated."""

    def __init__(
        self,
        cubes: Sequence[np.ndarray],
        wavelengths_nm: np.ndarray,
        zoom: tuple[float, float],
        repainted: float = 0.0,
        warped: float = WARPED_SHARE,
    ) -> None:
        self.repainted, self.warped = repainted, warped
        self.cubes, self.wavelengths_nm, self.zoom = cubes, wavelengths_nm, zoom

    def __call__(self, size: int, rng: np.random.Generator) -> np.ndarray:
        if not self.cubes or rng.random() < GENERATED_SHARE:
            scene = generate_scene((size, size), self.wavelengths_nm, rng)
            return scene * np.float32(rng.uniform(0.4, 1))
        scene = self._crop(self.cubes[int(rng.integers(len(self.cubes)))], size, rng)
        return np.tensordot(self._recolouring(rng), scene, 1)

    def _crop(self, cube: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
        span = min(round(size / np.exp(rng.uniform(*np.log(self.zoom)))), *cube.shape[1:])
        top, left = (rng.integers(side - span + 1) for side in cube.shape[1:])
        crop = cube[:, top : top + span, left : left + span]
        method = cv2.INTER_AREA if span > size else cv2.INTER_CUBIC
        scene = np.stack([cv2.resize(band, (size, size), interpolation=method) for band in crop])
        scene = np.rot90(scene.clip(0), int(rng.integers(4)), (1, 2))
        return scene[:, :, :: rng.choice([-1, 1])]

    def _recolouring(self, rng: np.random.Generator) -> np.ndarray:
        """A (B, B) matrix: maybe warp or reverse the spectra, maybe change the light."""
        nm = self.wavelengths_nm
        sampled = nm
        if rng.random() < self.warped:
            along = np.linspace(0, np.pi, len(nm))
            sampled = nm + np.ptp(nm) * rng.uniform(-0.17, 0.17) * np.sin(along)
            sampled = sampled[::-1] if rng.random() < 0.2 else sampled
        if self.repainted and rng.random() < self.repainted:
            turned = (sampled - nm[0]) / np.ptp(nm) * rng.uniform(0.8, 1.5) + rng.uniform(0, 2)
            sampled = nm[0] + np.ptp(nm) * np.abs((turned + 1) % 2 - 1)
        matrix = resampling_matrix(nm, sampled)
        if rng.random() < 0.35:
            matrix *= random_light(nm, rng)[:, None] ** rng.uniform(0.3, 1)
        return matrix
