"""Scenes from 400 to 1000 nm, with the shapes and textures of scenes on any other grid."""

import math

import numpy as np
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from snapcube.synthetic.spectra import random_lights, random_reflectances
from snapcube_export.training.tensors import mixed, upload

_SURFACES, _LIGHTS, _MATERIALS = 15_000, 500, 12
_OUTDOOR_SHARES = 0, 0.3, 0.8, 1, 1  # of one scene's materials
_LIT_SHARE = 0.6  # the others are reflectances
_DARK = 0.01


class Landscapes:
    """Each pixel blends the materials whose own pixels are most like it in colour."""

    def __init__(self, nm: np.ndarray, rng: np.random.Generator) -> None:
        surfaces = (random_reflectances(_SURFACES, nm, rng, share) for share in (0, 1))
        self._surfaces = np.stack([_unlike_the_library(each, nm, rng) for each in surfaces])
        self._lights = random_lights(_LIGHTS, nm, rng)

    def __call__(self, scene: Tensor, rng: np.random.Generator) -> Tensor:
        colours = scene[:: max(len(scene) // 4, 1)].clamp(min=0) + _DARK
        brightness = colours.mean(0)
        features = ((colours / brightness).sqrt() + rng.uniform(0, 1) * brightness.sqrt()).flatten(
            1
        )
        anchors = features[
            :, upload(rng.integers(features.shape[1], size=_MATERIALS), scene.device)
        ]
        distances = (features[:, None] - anchors[..., None]).square().sum(0)
        softness = math.exp(rng.uniform(-2.5, 0.5)) * distances.mean() + 1e-6
        shares = (-distances / softness).softmax(0).unflatten(1, scene.shape[1:])
        shading = (brightness / brightness.max()) ** rng.uniform(0.2, 1)
        return mixed(upload(self._materials(rng).T, scene.device), shares * shading)

    def spectra(self, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        """(*shape, B): pixels of many such scenes."""
        outside = np.broadcast_to(rng.random(shape) < np.mean(_OUTDOOR_SHARES), (2, *shape))
        main, other = self._surfaces[outside.astype(int), rng.integers(_SURFACES, size=(2, *shape))]
        lights, lit = (
            self._lights[rng.integers(_LIGHTS, size=shape)],
            rng.random(shape) < _LIT_SHARE,
        )
        spectra = main + 0.6 * rng.random((*shape, 1), np.float32) ** 2 * (other - main)
        spectra = np.where(lit[..., None], spectra * lights, spectra)
        peaks = 0.1 + 0.7 * rng.random((*shape, 1), np.float32)
        return spectra * (peaks / spectra.max(-1, keepdims=True))

    def _materials(self, rng: np.random.Generator) -> np.ndarray:
        outside = rng.random(_MATERIALS) < rng.choice(_OUTDOOR_SHARES)
        spectra = self._surfaces[outside.astype(int), rng.integers(_SURFACES, size=_MATERIALS)]
        return (
            spectra * self._lights[rng.integers(_LIGHTS)] if rng.random() < _LIT_SHARE else spectra
        )


def _unlike_the_library(
    spectra: np.ndarray, nm: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Moved and bent, since its canopies are simulated, and shade has another colour."""
    spectra = np.array([np.interp(nm + rng.normal(0, 5), nm, each) for each in spectra])
    for most, bands in (0.5, len(nm) / 8), (0.08, len(nm) / 30):
        bends = gaussian_filter1d(rng.standard_normal(spectra.shape), bands)
        spectra *= np.exp(rng.uniform(0, most, (len(spectra), 1)) * bends)
    return spectra.astype(np.float32)
