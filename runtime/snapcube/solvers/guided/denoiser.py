"""What the sampler needs to know about a denoiser, besides its graphs.

A denoiser works on a variable of its own choice: patches of bands, say, or a small residual. That
has the shape (samples, *pieces, planes, h, w), where each piece is one input of the graph.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from snapcube.backends import Array
from snapcube.engines import Engine
from snapcube.optics import Operator
from snapcube.optics.measurement import Measurement
from snapcube.optics.operator import Covariance
from snapcube.optics.tiling import Shape
from snapcube.solvers.guided.noise import Noise


@dataclass(frozen=True)
class Observation:
    """One tile of a frame, on the scale where the frame's highlights are at 1."""

    operator: Operator  # in the denoiser's basis
    views: Array  # (C, H, W)
    valid: Array  # (C, H, W) float32: 1 where measured, else 0
    features: list[Array]  # this tile of `Denoiser.features`
    corner: Shape  # in the frame; a multiple of `Denoiser.multiple`


class Decoded(NamedTuple):
    scene: Array  # (samples, K, *operator.scene_shape)
    adjoint: Callable[[Array], Array]  # from a gradient on the scene to one on the variable
    inverse: Callable[[Array], Array]  # from a scene near this one to a variable that gives it


class Encoding(ABC):
    """How the variable stands for one tile's scene."""

    condition: Array  # (*pieces, F, h, w): the graph's second input

    @abstractmethod
    def draw(self, noise: Noise) -> Array:
        """Noise in the variable's shape, taken from this tile's place."""

    @abstractmethod
    def decode(self, clean: Array) -> Decoded:
        """The scene that a variable without noise stands for."""

    def carry(self, decoded: Decoded, scene: Array) -> tuple["Encoding", Array]:
        """The encoding for the next pass of fourier guidance, and the corrected scene in it."""
        return self, decoded.inverse(scene)

    def result(self, mean: Array, variance: Array, samples: int) -> tuple[Array, Array | None]:
        """The cube and its (H, W) squared error, from the statistics of so many samples."""
        return mean, variance if samples > 1 else None


class Denoiser(ABC):
    basis: np.ndarray  # (B, K), on the camera's wavelengths
    covariance: Covariance  # of the errors that the proximal step corrects
    limit: float = math.inf  # a clean variable is clamped to ± this
    overlap: float = 1.0  # how many pieces cover a pixel, along each axis
    longest_tile: int
    halo: int  # pixels that a tile needs from its neighbours
    multiple: int  # of a tile's corner
    scene_multiple: int = 1  # of the sides of the operator's scene

    def features(self, measurement: Measurement) -> list[Array]:
        """(..., H, W) images that are worked out once for the whole frame."""
        return []

    def with_fixed_inputs(self, engine: Engine) -> Engine:
        """The graph or its gradient's, with any inputs that never change filled in."""
        return engine

    @abstractmethod
    def encoding(self, observation: Observation) -> Encoding:
        """Called once for each tile, whatever the number of samples."""
