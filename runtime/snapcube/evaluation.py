"""Scoring a reconstruction method on scenes whose truth is known."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

import numpy as np

from snapcube.core.errors import SnapcubeError
from snapcube.optics import Optics, render
from snapcube.synthetic.scenes import generate_scene

Result = TypeVar("Result")
Scenes = Mapping[str, np.ndarray]  # (B, H, W), on the camera's wavelengths
_SMALLEST_FRAME = 16  # SSIM's window needs 11
_STREAM = 7  # training draws from other streams, so it never meets these scenes


def generated_scenes(optics: Optics, count: int = 8, side: int = 256) -> dict[str, np.ndarray]:
    """Always the same ones. Each fills a frame `side` pixels wide."""
    rng = np.random.default_rng(np.random.SeedSequence(0, spawn_key=[_STREAM]))
    shape, nm = (side + 2 * optics.reach,) * 2, optics.wavelengths_nm
    return {f"generated {n + 1}": generate_scene(shape, nm, rng) for n in range(count)}


def trials(
    reconstruct: Callable[[np.ndarray], Result], optics: Optics, scenes: Scenes, seed: int = 0
) -> Iterator[tuple[Result, np.ndarray]]:
    """For each scene, what `reconstruct` makes of its noisy views, and the true bands."""
    reach = optics.reach
    for name, scene in scenes.items():
        if min(scene.shape[1:]) < 2 * reach + _SMALLEST_FRAME:
            raise SnapcubeError(
                f"the scene {name} is too small for PSFs this wide; it needs "
                f"{2 * reach + _SMALLEST_FRAME} pixels each way"
            )
    for whole in scenes.values():
        height, width = (n - n % m for n, m in zip(whole.shape[1:], optics.pattern, strict=True))
        scene = whole[:, :height, :width]
        views = render(optics, scene)
        noise = np.random.default_rng(seed).standard_normal(views.shape, np.float32)
        truth = scene[:, reach : scene.shape[1] - reach, reach : scene.shape[2] - reach]
        yield reconstruct(views + optics.noise_sigma[:, None, None] * noise), truth
