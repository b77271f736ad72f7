"""What the frontend hands an array's network from scenes with depth, glints and motion."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np
import torch
from torch import Tensor

from snapcube.frontend.compensation import Compensation
from snapcube.frontend.compensation.parallax import Apertures
from snapcube.optics import Optics
from snapcube.synthetic.layers import random_cover, random_glints, random_layers, seen_from
from snapcube_export.training.cameras import add_noise
from snapcube_export.training.tensors import upload

_GLINT_SHARE, _LAYERED_SHARE, _MOVING_SHARE = 0.35, 0.75, 0.4
_GLINT_RIM = np.ones((7, 7), np.uint8)


def as_in_video(views: Tensor, optics: Optics, rng: np.random.Generator) -> Tensor:
    """Now and then, with more noise on one object: a stream gathers no light where things move."""
    if rng.random() > _MOVING_SHARE:
        return views
    moving = cv2.GaussianBlur(random_cover(tuple(views.shape[1:]), rng), (0, 0), 3)
    sigma = np.float32(rng.uniform(1, 3.2)) * optics.noise_sigma[:, None, None]
    return views + upload(moving * sigma, views.device) * torch.randn_like(views)


def compensated_pairs(
    optics: Optics,
    scenes: Callable[[int, np.random.Generator], Tensor],
    side: int,
    count: int,
    rng: np.random.Generator,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Views, and the (B, side, side) scene of the first aperture, which is NaN at a glint."""
    camera = optics.operator(np.eye(len(optics.wavelengths_nm)), (side, side))
    usual, size = Apertures(optics.aperture_grid), side + 2 * optics.reach
    baselines = usual.regular[rng.integers(len(usual.regular))] * rng.choice([-1, 1])
    compensate = Compensation(optics, usual._replace(baselines=baselines))
    for _ in range(count):
        is_layered = rng.random() < _LAYERED_SHARE
        depth = rng.integers(2, 4) if is_layered else 1
        cubes = [scenes(size, rng).contiguous().numpy() for _ in range(depth)]
        if not is_layered or rng.random() < _GLINT_SHARE:
            cubes[0] = cubes[0] + random_glints((size, size), rng)
        if is_layered:
            layers = random_layers(cubes, rng)
            seen = [seen_from(baseline, layers) for baseline in baselines]
            views = np.stack([camera.forward(each)[view] for view, each in enumerate(seen)])
        else:
            seen, views = cubes, camera.forward(cubes[0])
        full = (rng.uniform(1.1, 1.8) * optics.white_levels).astype(np.float32)[:, None, None]
        views = np.minimum(add_noise(torch.tensor(views)[None], optics, rng)[0].numpy(), full)
        clipped, scene = views >= full, camera.crop(seen[0])
        masks = (~clipped, clipped) if clipped.any() else ()
        glints = cv2.dilate((scene.min(0) > 1.2).astype(np.uint8), _GLINT_RIM) > 0
        yield compensate(views, *masks).views, np.where(glints, np.float32("nan"), scene)
