"""Scenes with depth and glints, as each aperture of an array sees them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from snapcube.synthetic.scenes import random_outline

_EDGE_PX = 0.7


class Layer(NamedTuple):
    cube: np.ndarray  # (B, H, W)
    parallax: np.ndarray  # (H, W) pixels for each step of the array; it changes slowly
    cover: np.ndarray | None = None  # (H, W), from 0 to 1; the farthest layer has none


def seen_from(baseline: np.ndarray, layers: Sequence[Layer]) -> np.ndarray:
    """The (B, H, W) scene from an aperture so many (x, y) steps off. The farthest is first."""

    first, *nearer = (_Warp(baseline, layer.parallax) for layer in layers)
    covers = [warp(layer.cover).clip(max=1) for warp, layer in zip(nearer, layers[1:], strict=True)]
    scene = np.empty(layers[0].cube.shape, np.float32)
    for band, image in enumerate(scene):  # one at a time, as a scene may be large
        image[...] = first(layers[0].cube[band])
        for warp, layer, cover in zip(nearer, layers[1:], covers, strict=True):
            image += (warp(layer.cube[band]) - image) * cover
    return scene


class _Warp:
    def __init__(self, baseline: np.ndarray, parallax: np.ndarray) -> None:
        y, x = np.indices(parallax.shape, np.float32)
        self._maps = x - parallax * float(baseline[0]), y - parallax * float(baseline[1])

    def __call__(self, image: Any) -> np.ndarray:
        moved = cv2.remap(image, *self._maps, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        return moved.clip(0, out=moved)


def plane(shape: tuple[int, ...], middle: float, across: float = 0, down: float = 0) -> np.ndarray:
    """A surface's parallax, which changes by `across` and `down` from one side to the other."""
    y, x = (np.linspace(-0.5, 0.5, side, dtype=np.float32) for side in shape)
    return np.float32(middle) + np.float32(across) * x + np.float32(down) * y[:, None]


def filled(shape: tuple[int, ...], outline: np.ndarray) -> np.ndarray:
    """The cover of a polygon of (N, 2) corners, with a soft edge."""
    cover = np.zeros(shape, np.float32)
    cv2.fillPoly(cover, [np.rint(outline * 16).astype(np.int32)], (1,), shift=4)
    return cv2.GaussianBlur(cover, (0, 0), _EDGE_PX)


def random_cover(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    outline = random_outline(rng.uniform(0.12, 0.35) * min(shape), rng)
    return filled(shape, outline + rng.uniform(0.2, 0.8, 2) * shape[::-1])


def random_layers(cubes: Sequence[np.ndarray], rng: np.random.Generator) -> list[Layer]:
    """A slanted background, and a nearer object cut from each further cube."""
    shape, depth = cubes[0].shape[1:], rng.uniform(-7, 3)
    layers = [Layer(cubes[0], plane(shape, depth, *rng.normal(0, 2, 2)))]
    for cube in cubes[1:]:
        depth += rng.uniform(1, 9)
        cover = random_cover(shape, rng)
        layers.append(Layer(cube, plane(shape, depth, *rng.normal(0, 1, 2)), cover))
    return layers


def random_glints(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """(H, W): a few small highlights, of 4 to 35 times white."""
    glints = np.zeros(shape, np.float32)
    for _ in range(rng.integers(1, 6)):
        outline = random_outline(rng.uniform(2, 8), rng) + rng.uniform(0, shape[::-1])
        glints += np.float32(rng.uniform(4, 35)) * filled(shape, outline)
    return glints
