"""Scenes of overlapping, shaded and textured shapes."""

import cv2
import numpy as np

from snapcube.synthetic.spectra import random_light, random_reflectances


def _noise(shape: tuple[int, int], grain: float, rng: np.random.Generator) -> np.ndarray:
    """Smooth unit noise with features about `grain` pixels wide."""
    coarse = rng.standard_normal([int(side / grain) + 2 for side in shape], np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def random_outline(radius: float, rng: np.random.Generator) -> np.ndarray:
    """(N, 2) corners of an ellipse, a blob, a box or a stroke around the origin."""
    turn = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    kind = rng.integers(4)
    if kind >= 2:
        turn = np.pi / 4 + np.arange(4) * np.pi / 2
    reach = np.ones_like(turn)
    if kind == 1:
        for lobes in (2, 3, 5):
            reach += rng.uniform(0, 0.4 / lobes) * np.cos(lobes * turn + rng.uniform(0, 6.3))
    squash = rng.uniform(0.02, 0.15) if kind == 3 else rng.uniform(0.5, 1)
    tilt = rng.uniform(0, np.pi) if rng.random() < 0.7 else rng.integers(2) * np.pi / 2
    corners = radius * reach * (np.cos(turn) + 1j * squash * np.sin(turn)) * np.exp(1j * tilt)
    return np.stack([corners.real, corners.imag], axis=1)


def _label_map(shape: tuple[int, int], materials: int, rng: np.random.Generator) -> np.ndarray:
    """Which material covers each pixel; 0 is the background."""
    labels = np.zeros(shape, np.uint8)
    smallest = np.exp(rng.uniform(np.log(5), np.log(50)))
    count = 2 + int(rng.uniform(0.05, 0.3) * labels.size / smallest**2)
    for radius in np.sort(smallest * (1 + rng.pareto(1.6, count)).clip(max=8))[::-1]:
        corners = random_outline(radius, rng) + rng.uniform(0, shape[::-1])
        material = int(rng.integers(1, materials))
        cv2.fillPoly(labels, [np.int32(corners * 16)], (material,), shift=4)  # type: ignore[list-item]
    return labels


def generate_scene(
    shape: tuple[int, int],
    wavelengths_nm: np.ndarray,
    rng: np.random.Generator,
    outdoor_share: float | None = None,
) -> np.ndarray:
    """A (B, H, W) float32 scene in [0, 1]. `outdoor_share` is that of `random_reflectances`."""
    materials = int(rng.integers(6, 60))
    labels = _label_map(shape, materials, rng)
    spectra = random_reflectances(materials, wavelengths_nm, rng, outdoor_share)
    spectra[0] *= rng.choice([0.05, 1.0])
    if rng.random() < 0.5:
        spectra *= random_light(wavelengths_nm, rng, outdoor_share)

    textures = np.stack([_noise(shape, grain, rng) for grain in (1.5, 4, 12, 40)])
    roughness = rng.exponential(0.12, (4, materials)) * (rng.random(materials) < 0.6)
    grain = (textures * roughness.astype(np.float32).clip(max=0.4)[:, labels]).sum(0)
    shading = np.exp(grain + rng.uniform(0, 0.4) * _noise(shape, 150, rng))
    # Objects darken toward their outlines, as rounded ones do.
    outlines = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    depth = cv2.distanceTransform((outlines == 0).astype(np.uint8), cv2.DIST_L2, 3)
    shading *= 1 - rng.choice([0, rng.uniform(0.2, 0.8)]) * np.exp(-depth / rng.uniform(2, 15))

    cube = np.take(spectra.T, labels, axis=1) * shading.astype(np.float32)
    softness = rng.uniform(0.5, 1.3)
    for band in cube:
        cv2.GaussianBlur(band, (0, 0), softness, dst=band)
    return cube / cube.max()
