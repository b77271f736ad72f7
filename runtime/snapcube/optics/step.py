"""The closed-form step: move a scene until it agrees with the measurement."""

from collections.abc import Callable

import numpy as np

from snapcube.backends import Array, kernels, like, namespace
from snapcube.optics.fourier import convolve, frequencies, mixed_images
from snapcube.optics.lenses import LensOperator

# From cycles per pixel (down, across) to the scene's (..., K, K) covariance at those frequencies.
Covariance = Callable[[np.ndarray, np.ndarray], np.ndarray]

_CHUNK_FREQUENCIES = 16_384
_GAP_DAMPING = 1e-3  # of the mean precision; keeps the gaps' preconditioner local


class Step:
    """Minimises `|A x - views|²/N + |x - mean|²/S` over scenes x, for one frame size.

    S is `covariance` and N the noise's, times `noise_scale²`. With every pixel measured, that is
    one small matrix per frequency. Gaps (the border, saturation) are first filled with their most
    likely values, by `sweeps` of conjugate gradients. `mismatch` adds noise in proportion to each
    view's signal, for what the optics get wrong.
    """

    def __init__(
        self,
        operator: LensOperator,
        covariance: Covariance,
        noise_scale: float = 1.0,
        sweeps: int = 3,
        mismatch: float = 0.0,
    ) -> None:
        self.operator, self.sweeps = operator, sweeps
        xp, on = namespace(operator.transfer), operator.transfer
        down, across = frequencies(operator.scene_shape)
        noise = like(np.diag((noise_scale * operator.noise_sigma) ** 2).astype(complex), on)
        doubt = like(1 + mismatch**2 * np.eye(len(operator.noise_sigma), dtype=complex), on)
        gains, precisions, rows = [], [], max(1, _CHUNK_FREQUENCIES // across.size)
        for top in range(0, down.size, rows):
            strip = slice(top, min(top + rows, down.size))
            # Double precision: near zero frequency the signal is 10¹² times the noise.
            optics = xp.astype(xp.permute_dims(on[:, :, strip, :], (2, 3, 0, 1)), xp.complex128)
            seen = optics @ like(covariance(down[strip], across).astype(complex), on)
            precisions.append(_inverse(seen @ _hermitian(optics) * doubt + noise))
            gains.append(xp.astype(_hermitian(seen) @ precisions[-1], xp.complex64))
        precision = xp.concat(precisions)
        precision = precision / xp.mean(xp.real(xp.linalg.diagonal(precision)))
        damping = like(_GAP_DAMPING * np.eye(len(operator.noise_sigma), dtype=complex), on)
        self.gain = _as_bank(xp.concat(gains))  # S Aᴴ (A S Aᴴ + N)⁻¹
        self._precision = _as_bank(precision)
        self._preconditioner = _as_bank(_inverse(precision + damping))

    def __call__(
        self, mean: Array, filled: Array, unknown: Array, mean_filter: Array | None = None
    ) -> tuple[Array, Array]:
        """The scene, and `filled` with better values in its gaps, to pass to the next step.

        `filled` and `unknown` start as the operator's `surround` and `unknown`. `mean_filter`
        multiplies the spectrum of `mean` first, which costs no further FFT.
        """
        fast, shape = kernels(mean), self.operator.scene_shape
        spectra = fast.rfft2(mean, shape)
        if mean_filter is not None:
            spectra = spectra * mean_filter
        predicted = mixed_images(self.operator.transfer, spectra, shape)
        residual = self.close_gaps(filled - predicted, unknown)
        spectra = spectra + fast.mix(self.gain, fast.rfft2(residual, shape))
        return fast.irfft2(spectra, shape), predicted + residual

    def close_gaps(self, residual: Array, unknown: Array) -> Array:
        """Change the unknown values of a zero-mean measurement until it is most likely."""
        xp, shape = namespace(residual), self.operator.scene_shape

        def dot(first: Array, second: Array) -> Array:
            return xp.sum(first * second, axis=(-3, -2, -1), keepdims=True) + 1e-30

        slope = unknown * convolve(self._precision, residual, shape)
        direction, last_size = None, None
        for _ in range(self.sweeps):
            smoothed = unknown * convolve(self._preconditioner, slope, shape)
            size = dot(smoothed, slope)
            direction = smoothed if direction is None else smoothed + direction * (size / last_size)
            bend = unknown * convolve(self._precision, direction, shape)
            length, last_size = size / dot(direction, bend), size
            residual, slope = residual - length * direction, slope - length * bend
        return residual


def _hermitian(matrices: Array) -> Array:
    xp = namespace(matrices)
    return xp.conj(xp.matrix_transpose(matrices))  # NumPy 1 and CuPy 13 have no `mT`


def _inverse(matrices: Array) -> Array:
    return 1 / matrices if matrices.shape[-1] == 1 else namespace(matrices).linalg.inv(matrices)


def _as_bank(matrices: Array) -> Array:
    """(H, W, O, I) matrices as contiguous (O, I, H, W) transfer functions."""
    xp = namespace(matrices)
    bank = xp.permute_dims(xp.astype(matrices, xp.complex64), (2, 3, 0, 1))
    return xp.reshape(xp.reshape(bank, (-1,)), bank.shape)
