"""Cameras like a given one, and their noise, so that a model serves optics it never saw."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from snapcube.optics import Optics
from snapcube.synthetic.spectra import random_light
from snapcube_export.training.tensors import upload

_UNCHANGED_SHARE, _TINTED_SHARE, _DIM_SHARE = 0.35, 0.2, 0.17
_FAINTEST_LIGHT, _MOST_GAIN = 0.01, 4.0


def vary_optics(optics: Optics, rng: np.random.Generator) -> Optics:
    """The optics as another workshop might have built them; one time in three, unchanged.

    Some are tinted, as they are once a white is taken under a lamp.
    """
    optics = optics if rng.random() < _UNCHANGED_SHARE else optics.varied(rng)
    if rng.random() >= _TINTED_SHARE:
        return optics
    tinted = optics.tinted(random_light(optics.wavelengths_nm, rng) + _FAINTEST_LIGHT)
    return tinted.with_gains((optics.white_levels / tinted.white_levels).clip(max=_MOST_GAIN))


def with_other_filters(optics: Optics, rng: np.random.Generator) -> Optics:
    """An array of 3 to 9 of these lenses, behind smooth filters that span the bands."""
    nm, count = optics.wavelengths_nm, int(rng.integers(3, 10))
    along = (np.arange(count) + rng.uniform(0.2, 0.8, count)) / count
    width = np.ptp(nm) * rng.uniform(0.04, 0.16) * rng.uniform(0.8, 1.2, (count, 1))
    response = np.exp(-0.5 * ((nm - nm[0] - np.ptp(nm) * along[:, None]) / width) ** 2)
    response *= optics.white_levels.mean() / response.sum(1, keepdims=True)
    lenses = (np.arange(count) + 0.5) * optics.channels // count
    noise = optics.noise_sigma.mean(keepdims=True)
    return replace(optics, response=response, psf=optics.psf[lenses.astype(int)], noise_sigma=noise)


def with_dim_light_noise(
    optics: Optics, rng: np.random.Generator, share: float = _DIM_SHARE
) -> Optics:
    """Now and then, with the noise that a dim scene has once it is scaled back up."""
    return optics.with_noise_scale(2 ** rng.uniform(1, 5)) if rng.random() < share else optics


def add_noise(views: Tensor, optics: Optics, rng: np.random.Generator) -> Tensor:
    """Read and shot noise about as strong as the optics state, on (N, C, H, W) views."""
    each = len(views), 1, 1, 1
    # Underexposing a frame and scaling it back up is the same as raising its noise.
    far, near = rng.uniform(-1.4, 1.4, each), rng.normal(0, 0.15, each)
    exposure = np.exp(np.where(rng.random(each) < 0.25, far, near))
    variance = (optics.noise_sigma[:, None, None] / exposure) ** 2
    shot_share = rng.uniform(0, 0.9, each) * (rng.random(each) < 0.5)
    per_electron = shot_share * variance / (0.2 * optics.white_levels[:, None, None])
    terms = np.array([variance * (1 - shot_share), per_electron], np.float32)
    read, shot = upload(terms, views.device)
    return views + (read + shot * views.clamp(min=0)).sqrt() * torch.randn_like(views)
