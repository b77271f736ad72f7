"""From colour pictures to spectra. Many spectra have one colour, so each use draws new ones."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from snapcube.colour import srgb_matrix
from snapcube_export.training.tensors import mixed, upload

_MEASURED = 6000  # spectra to draw from
_PALETTE = 48
_DARK = 0.004  # below this, a pixel's chromaticity is mostly noise
_TINY = 1e-6


class Metamers:
    """The spectra come from the pixels of measured (B, H, W) cubes, and from `surfaces`."""

    def __init__(
        self, cubes: Sequence[np.ndarray], surfaces: np.ndarray, wavelengths_nm: np.ndarray
    ) -> None:
        rng, spectra = np.random.default_rng(0), [surfaces]
        for cube in cubes:
            pixels = cube[:, ::4, ::4].reshape(len(cube), -1).clip(0)
            light = pixels.sum(0, dtype=float) + _TINY
            picks = rng.choice(len(light), _MEASURED // len(cubes) + 1, p=light / light.sum())
            spectra.append(pixels[:, picks].T + _TINY)
        library = np.concatenate(spectra)
        self._peaked = library / library.max(1, keepdims=True)
        self._by_saturation = np.argsort(self._peaked.std(1))
        self.to_rgb = srgb_matrix(wavelengths_nm, "reflectance")
        self._spectra = library / (library @ self.to_rgb.T).clip(_TINY).sum(1, keepdims=True)
        # The likeliest change of spectrum for a change of colour.
        moments = self._spectra.T.astype(float) @ self._spectra @ self.to_rgb.T
        self._from_rgb = (moments @ np.linalg.pinv(self.to_rgb @ moments)).astype(np.float32)

    def __call__(self, rgb: Tensor, rng: np.random.Generator) -> Tensor:
        """A (B, H, W) reflectance whose colour is the (3, H, W) linear sRGB.

        Each pixel blends the spectra of a small palette that are nearest in chromaticity. A smooth
        random field favours some of those, so one colour has other spectra in other places.
        """
        palette = self._spectra[rng.integers(len(self._spectra), size=_PALETTE)]
        colours = np.sqrt((palette @ self.to_rgb.T).clip(0))
        # The part of each spectrum that has no colour; the rest follows from the pixel's.
        blacks = palette.T - self._from_rgb @ self.to_rgb @ palette.T
        sharpness = np.float32(np.exp(rng.uniform(np.log(100), np.log(600))))
        favour = rng.standard_normal((1, _PALETTE, 4, 4), np.float32)
        favour -= sharpness * (colours**2).sum(1)[:, None, None] / 2
        nearness, favours, spectra = (
            upload(part, rgb.device)
            for part in (sharpness * colours, favour, np.c_[self._from_rgb, blacks])
        )
        chromaticity = ((rgb + _DARK) / (rgb + _DARK).sum(0)).sqrt()
        field = functional.interpolate(favours, rgb.shape[1:], mode="bilinear")[0]
        weights = (mixed(nearness, chromaticity) + field).softmax(0) * rgb.sum(0)
        return mixed(spectra, torch.cat([rgb, weights])).clamp(min=0)

    def repainted(self, rgb: Tensor, rng: np.random.Generator) -> Tensor:
        """A (B, H, W) reflectance in which each of six hues, and white, has become some spectrum.

        Its colours are as common as in the library, but no shape tells them. Any grid will do.
        """
        rgb, ranks = rgb.clamp(min=0), np.r_[rng.random() ** 3, rng.random(6) ** 0.7]
        spectra = self._peaked[self._by_saturation[(ranks * len(self._peaked)).astype(int)]]
        spectra = spectra * rng.uniform(0.6, 1, (7, 1)).astype(np.float32)
        others = rgb.roll(1, 0), rgb.roll(2, 0)
        primaries, secondaries = rgb - torch.maximum(*others), torch.minimum(*others) - rgb
        parts = torch.cat([rgb.amin(0, keepdim=True), primaries.relu(), secondaries.relu()])
        return mixed(upload(spectra.T, rgb.device), parts)


def in_other_colours(rgb: Tensor, saturation: float, rng: np.random.Generator) -> Tensor:
    """(3, H, W) linear sRGB with its hues turned, and its contrast and saturation changed."""
    turn = rng.uniform(0, 2 * np.pi) if rng.random() < 0.6 else rng.normal(0, 0.2)
    primaries = 2 * np.pi / 3 * np.arange(3)
    hues = 2 / 3 * np.cos(primaries[:, None] - rng.choice([-1, 1]) * primaries + turn)
    logs = (rgb.clamp(min=0) + _DARK).log()
    # Bounded, or a saturated picture would leave the colours that any surface has.
    chroma = mixed(upload(hues.astype(np.float32), rgb.device), logs) * saturation
    shares = (2 * (chroma / 2).tanh()).exp()
    brightness = rgb.clamp(min=0).amax(0) ** rng.uniform(0.9, 1.5)
    return brightness * shares / shares.amax(0)
