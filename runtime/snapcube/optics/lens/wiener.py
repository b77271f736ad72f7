"""The best linear estimate, as a fixed bank of finite convolutions.

The proximal step is solved once on a small canvas. Its impulse response then serves every frame
size, so a new size costs a few FFTs, and tiles agree with the whole frame.
"""

import numpy as np
import scipy.fft

from snapcube.backends import Array, LastPlan, kernels, like, namespace
from snapcube.optics.base import Optics
from snapcube.optics.fourier import fast_shape, mixed_images, shift, transfer
from snapcube.optics.lens.operator import LensOperator
from snapcube.optics.operator import Statistics
from snapcube.optics.posterior import MISMATCH
from snapcube.optics.tiling import Shape

SMALLEST_REACH = 64


class WienerFilter:
    """Views to coefficients. After the first `full_res`, they come at half resolution."""

    def __init__(
        self,
        optics: Optics,
        prior: Statistics,
        noise_scale: float = 1.0,
        full_res: int | None = None,
        smallest_reach: int = SMALLEST_REACH,
    ) -> None:
        reach = max(smallest_reach, 2 * optics.reach)
        side = 2 * (reach - optics.reach)
        operator = LensOperator(optics, prior.basis, (side, side), multiple=4)
        step = operator.proximal(prior.covariance, noise_scale, mismatch=MISMATCH)
        gain = step.gain * operator.to_frame
        self.taps = scipy.fft.fftshift(scipy.fft.irfft2(gain, operator.scene_shape), (-2, -1))
        self.reach = self.taps.shape[-1] // 2
        self._full_size = len(self.taps) if full_res is None else full_res
        self._plan = LastPlan(self._transfers)

    def _transfers(self, canvas: Shape, prototype: Array) -> list[Array]:
        (full, half), centring = np.split(self.taps, [self._full_size]), half_size_factor(canvas)
        halved = np.array([lower_half(transfer(taps, canvas)) * centring for taps in half])
        return [like(transfer(full, canvas), prototype), like(halved, prototype)]

    def __call__(self, views: Array) -> list[Array]:
        """(full_res, H, W), then the rest, if any, at (H / 2, W / 2); H and W are even."""
        fast, reach, (height, width) = kernels(views), self.reach, views.shape[-2:]
        canvas = fast_shape((height, width), reach, multiple=4)
        # The scene goes on past the frame. Repeating the edge comes within 0.1 dB of knowing it.
        rows, columns = (reach, canvas[0] - height - reach), (reach, canvas[1] - width - reach)
        spectra = fast.rfft2(fast.pad_edges(views, rows, columns), canvas)
        estimates = []
        for step, matrices in enumerate(self._plan(canvas, views), start=1):
            if matrices.shape[0]:
                part = lower_half(spectra) if step > 1 else spectra
                images = mixed_images(matrices, part, (canvas[0] // step, canvas[1] // step))
                images = images[..., reach // step :, reach // step :]
                estimates.append(images[..., : height // step, : width // step])
        return estimates


def half_size_factor(shape: Shape) -> np.ndarray:
    """Times a `lower_half`, it puts each sample at the centre of the four pixels it stands for."""
    return lower_half(shift(shape, -0.5, -0.5)) / 4


def lower_half(spectra: Array) -> Array:
    """The frequencies that an image of half the size holds."""
    rows, columns = spectra.shape[-2] // 4, spectra.shape[-1] // 2 + 1
    parts = [spectra[..., :rows, :columns], spectra[..., -rows:, :columns]]
    return namespace(spectra).concat(parts, axis=-2)
