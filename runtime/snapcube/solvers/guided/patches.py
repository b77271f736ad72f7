"""The paper's denoiser: it sees one patch at a time, and knows its bands up to a scale."""

from functools import cached_property

import numpy as np

from snapcube.backends import Array, namespace
from snapcube.core.resampling import resampling_matrix
from snapcube.models.manifest import Patches
from snapcube.models.prior import RINGS, Prior
from snapcube.optics import Optics
from snapcube.optics.tiling import pad_to
from snapcube.solvers.guided.denoiser import Decoded, Denoiser, Encoding, Observation
from snapcube.solvers.guided.noise import Noise
from snapcube.solvers.guided.scales import Footprints, ScaleFit
from snapcube.solvers.guided.windows import Windows, checked_stride, stitch

_HEADROOM = 2.0  # a scene's brightest band, over the level of its views' highlights
_BLACK = 1e-6  # of the highlights
_LONGEST_TILE = 768  # without overlap; that is 80 MB for each copy of 31 bands
_FLAT_BELOW_RING = 10  # about 0.1 cycles per pixel


def signed(patches: Array, normalisation: str) -> Array:
    """(..., planes, h, w) patches as the graph takes them, with black at -1."""
    xp = namespace(patches)
    patches = xp.clip(patches, 0.0, None)
    if normalisation == "patch":
        patches = patches / (xp.max(patches, axis=(-3, -2, -1), keepdims=True) + _BLACK)
    return 2 * patches - 1


def frame_scale(optics: Optics) -> float:
    """What +1 stands for in a scene whose patches are not normalised one by one."""
    return _HEADROOM / float(optics.white_levels.mean())


class PatchDenoiser(Denoiser):
    limit = 1.0

    def __init__(
        self, optics: Optics, prior: Prior, spec: Patches, stride: int | None, prototype: Array
    ):
        stride = checked_stride(stride, spec.patch)
        self.spec, self.stride, self.multiple = spec, stride, stride
        self.overlap = spec.patch / stride
        self.basis = resampling_matrix(prior.wavelengths_nm, optics.wavelengths_nm)
        # A prediction's errors do not grow toward low frequencies as a scene does.
        rings = prior.ring_covariances[np.maximum(np.arange(len(RINGS)), _FLAT_BELOW_RING)]
        of_bands = prior.basis @ rings @ prior.basis.T
        self.covariance = Prior(prior.wavelengths_nm, np.eye(len(prior.basis)), of_bands).covariance
        self.halo = max(spec.patch, 4 * optics.reach)
        self.longest_tile = max(_LONGEST_TILE * stride // spec.patch, 4 * self.halo)
        self.footprints = Footprints(optics, self.basis, stride, prototype)
        self.frame_scale, self.aligned = frame_scale(optics), optics.aligned

    def encoding(self, observation: Observation) -> Encoding:
        return _PatchGrid(self, observation)


class _PatchGrid(Encoding):
    """Only the middle `stride` pixels of a patch, its core, go into the scene.

    The cores begin `lead` pixels before the scene does. They cover its margin too, because light
    comes in from beyond the frame.
    """

    def __init__(self, denoiser: PatchDenoiser, seen: Observation, lead: int = 0) -> None:
        spec, stride, margin = denoiser.spec, denoiser.stride, seen.operator.margin
        rows, columns = (-(-(lead + side + 2 * margin) // stride) for side in seen.operator.frame)
        self._denoiser, self._seen, self._lead, self._counts = denoiser, seen, lead, (rows, columns)
        rim = (spec.patch - stride) // 2
        self._core = (..., slice(rim, rim + stride), slice(rim, rim + stride))
        self._patches = Windows(self._counts, spec.patch, stride, (-lead - rim,) * 2, seen.views)
        framed = Windows(self._counts, spec.patch, stride, (-lead - rim - margin,) * 2, seen.views)
        self.condition = signed(framed.cut(denoiser.aligned(seen.views)), spec.normalisation)
        rescaled = spec.normalisation == "patch"
        self._fit = ScaleFit(denoiser.footprints, seen, self._counts, lead) if rescaled else None

    def draw(self, noise: Noise) -> Array:
        denoiser, (top, left) = self._denoiser, self._seen.corner
        shape = denoiser.basis.shape[1], denoiser.spec.patch, denoiser.spec.patch
        return noise.cells((top // denoiser.stride, left // denoiser.stride), self._counts, shape)

    def decode(self, clean: Array) -> Decoded:
        cores, canvas, lead = clean[self._core] + 1, self._seen.operator.scene_shape, self._lead
        fixed = self._denoiser.frame_scale / 2
        gain = self._fit(cores)[..., None, None, None] if self._fit else fixed
        image = stitch(cores * gain)
        bottom, right = (min(lead + canvas[axis], image.shape[axis]) for axis in (-2, -1))

        # The scales count as constants: at their optimum, the misfit does not change with them.
        def adjoint(gradient: Array) -> Array:
            return self._patches.cut(gradient) * (gain * self._used)

        return Decoded(pad_to(image[..., lead:bottom, lead:right], canvas), adjoint, self._encode)

    def carry(self, decoded: Decoded, scene: Array) -> tuple[Encoding, Array]:
        """The grid moves by half a stride, so the next patches straddle the seams and mend them."""
        lead = self._denoiser.stride // 2 - self._lead
        moved = _PatchGrid(self._denoiser, self._seen, lead)
        return moved, moved._encode(scene)

    def _encode(self, scene: Array) -> Array:
        patches = self._patches.cut(scene) / self._denoiser.frame_scale
        return signed(patches, self._denoiser.spec.normalisation)

    @cached_property
    def _used(self) -> Array:
        """1 where a patch's pixel is one of the scene's."""
        return self._patches.used(self._seen.operator.scene_shape, self._core)
