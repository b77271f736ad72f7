"""The optics of one lens, on a sensor without filters or with a colour mosaic."""

from dataclasses import replace

import cv2
import numpy as np

from snapcube.core.resampling import resampling_matrix
from snapcube.optics.base import Optics, Wiener, varied_response
from snapcube.optics.lens.gaps import GapFiller
from snapcube.optics.lens.operator import LensOperator
from snapcube.optics.lens.wiener import WienerFilter
from snapcube.optics.linear_estimate import LinearEstimate
from snapcube.optics.operator import Statistics
from snapcube.optics.posterior import MISMATCH

ANY_FILTERS_MODEL = "filters"
_LAST_VISIBLE_NM = 710  # that the other models serve
# A filter rings at the border if it reads colour from edges, or amplifies more than this. What lies
# beyond is then solved for.
_RINGING_GAIN = 25.0
_BORDER = {
    "iterations": 45,
    "damping": 1e-4,
    "mismatch": MISMATCH,
}  # wide, so slow to settle
_CHROMATIC = 0.25  # of the light: a lens whose PSFs differ by more than this encodes the spectrum


class LensOptics(Optics):
    """A diffractive lens on a sensor without filters, and the base of all that have only PSFs."""

    kind = "lens"
    view_counts = range(1, 2)
    operator_type = LensOperator
    is_shift_invariant = True

    def wiener(
        self,
        prior: Statistics,
        noise_scale: float = 1.0,
        full_res: int | None = None,
        multiple: int = 2,
    ) -> Wiener:
        if full_res is not None or self.filters_carry_colour:
            fixed = WienerFilter(self, prior, noise_scale, full_res)
            gain = np.linalg.norm(fixed.taps) * self.white_levels.mean()
            if full_res is not None or gain <= _RINGING_GAIN:
                return fixed
        return LinearEstimate(self, prior, noise_scale, None, 1, **_BORDER)

    @property
    def default_model(self) -> str:
        is_infrared = self.wavelengths_nm[-1] > _LAST_VISIBLE_NM
        return ANY_FILTERS_MODEL if is_infrared and self.filters_carry_colour else self.kind

    @property
    def bundled_models(self) -> tuple[str, ...]:
        others = [ANY_FILTERS_MODEL] * self.filters_carry_colour
        return tuple(dict.fromkeys([self.default_model, *others]))

    def gap_filler(self, prior: Statistics) -> GapFiller:
        return GapFiller(self, prior)

    def varied(self, rng: np.random.Generator) -> Optics:
        nm, zoom = self.wavelengths_nm, np.exp(rng.normal(0, 0.08))
        responses, psfs = [], []
        for response, stack in zip(self.response, self.psf, strict=True):
            responses.append(varied_response(response, nm, rng))
            refocused = np.tensordot(resampling_matrix(nm, nm + rng.normal(0, 5)), stack, 1)
            psfs.append(_varied_psfs(refocused, zoom, rng))
        noise = self.noise_sigma * np.exp(rng.uniform(-0.7, 0.3))
        return replace(self, response=np.array(responses), psf=np.array(psfs), noise_sigma=noise)


class LensRgbOptics(LensOptics):
    """A diffractive lens on a colour sensor."""

    kind = "lens_rgb"
    view_counts = range(3, 4)
    has_mosaic = True


class RgbOptics(LensRgbOptics):
    """An ordinary lens on a colour sensor."""

    kind = "rgb"
    filters_carry_colour = True


def is_chromatic(optics: Optics) -> bool:
    psf = optics.psf / optics.psf.sum((2, 3), keepdims=True).clip(1e-12)
    return np.abs(psf - psf.mean(1, keepdims=True)).sum((2, 3)).mean() / 2 > _CHROMATIC


def _varied_psfs(stack: np.ndarray, zoom: float, rng: np.random.Generator) -> np.ndarray:
    """Stretch, turn, displace, blur or sharpen, and haze one aperture's (B, k, k) PSFs."""
    size = np.array(stack.shape[:0:-1])
    warp = zoom * np.eye(2) + rng.normal(0, 0.04, (2, 2))
    affine = np.c_[warp, size // 2 - warp @ (size // 2) + rng.normal(0, 0.25, 2)]
    psfs = np.stack(
        [cv2.warpAffine(psf, affine, size.tolist(), flags=cv2.INTER_CUBIC) for psf in stack]
    )
    psfs = psfs.clip(0) ** (rng.uniform(1, 1.5) if rng.random() < 0.2 else 1)
    if rng.random() < 0.5:
        across, down = rng.uniform(0.1, 0.9, 2)
        psfs = np.stack([cv2.GaussianBlur(psf, (0, 0), across, sigmaY=down) for psf in psfs])
    psfs /= psfs.sum((1, 2), keepdims=True) + 1e-12
    haze = rng.uniform(0, 0.15) * (rng.random() < 0.5)
    return stack.sum((1, 2), keepdims=True) * ((1 - haze) * psfs + haze / size.prod())
