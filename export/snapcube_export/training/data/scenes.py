"""An endless supply of scenes from a few measured cubes and photographs."""

from collections import deque
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from snapcube.core.resampling import resampling_matrix
from snapcube.synthetic.layers import random_cover, random_glints
from snapcube.synthetic.scenes import generate_scene
from snapcube.synthetic.spectra import random_lights
from snapcube_export.training.data.charts import random_chart, surface_library
from snapcube_export.training.data.metamers import Metamers, in_other_colours
from snapcube_export.training.tensors import mixed, upload

_PASTED_SHARE = 0.33
_METAMER_SHARE = 0.5  # of photographs and of repainted cubes; the others' hues each get a spectrum
_STRETCH = 0.15
_GAMMA = 2.2  # near enough to sRGB's curve, since the contrast is varied anyway
_GENERATED_KEPT, _LIGHTS = 64, 300


@dataclass(frozen=True)
class Mix:
    """How often each kind of scene is drawn, and each change is made."""

    zoom: tuple[float, float] = 0.5, 1.05  # of the cubes and photographs
    generated: float = 0.2
    charts: float = 0.4  # of the generated scenes
    photos: float = 0.3  # of the others
    repainted: float = 0.0  # of the cubes: they get quite other colours, as photographs do
    warped: float = 0.5  # along the wavelengths
    relit: float = 0.35
    glints: float = 0.0


class SceneSampler:
    """Draws square (B, size, size) scenes that peak near 1, from whatever it is given."""

    def __init__(
        self,
        cubes: Sequence[np.ndarray],
        wavelengths_nm: np.ndarray,
        mix: Mix,
        photos: Sequence[np.ndarray] = (),
    ) -> None:
        self.wavelengths_nm, self.mix = wavelengths_nm, mix
        self._surfaces = surface_library(wavelengths_nm, np.random.default_rng(0))
        self._lights = random_lights(_LIGHTS, wavelengths_nm, np.random.default_rng(0))
        self._sees_rgb = wavelengths_nm[0] < 460 and wavelengths_nm[-1] > 630
        self._cubes, self._photos = ([*map(torch.as_tensor, part)] for part in (cubes, photos))
        self._metamers = Metamers(cubes, self._surfaces, wavelengths_nm)
        self._device, self._reuse = torch.device("cpu"), 1
        self._generated: dict[int, deque[Tensor]] = {}

    def to(self, device: torch.device, reuse: int) -> "SceneSampler":
        """One that works on `device`. The host draws generated scenes, so each may be reused."""
        moved = copy(self)
        moved._cubes = [cube.to(device) for cube in self._cubes]
        moved._device, moved._reuse, moved._generated = device, reuse, {}
        return moved

    def __call__(self, size: int, rng: np.random.Generator) -> Tensor:
        if not (self._cubes or self._photos) or rng.random() < self.mix.generated:
            return self._generate(size, rng) * rng.uniform(0.4, 1)
        scene = self._pictured(size, rng)
        if rng.random() < self.mix.glints:
            scene = scene + upload(random_glints((size, size), rng), self._device) / 8
        # An object on a strange background cannot be known by its surroundings.
        while rng.random() < _PASTED_SHARE:
            cover = upload(random_cover((size, size), rng), self._device)
            scene = scene.lerp(self._pictured(size, rng), cover)
        return mixed(upload(self._recolouring(rng), self._device), scene)

    def _generate(self, size: int, rng: np.random.Generator) -> Tensor:
        if rng.random() < self.mix.charts:
            chart = random_chart(size, self._surfaces, rng, self._device)
            light = self._lights[rng.integers(_LIGHTS)] ** np.float32(rng.choice([0, 0, 0.5, 1]))
            return chart * upload(light[:, None, None], self._device)
        kept = self._generated.setdefault(size, deque(maxlen=_GENERATED_KEPT))
        if kept and rng.integers(self._reuse):
            return turned(kept[rng.integers(len(kept))], rng)
        scene = upload(generate_scene((size, size), self.wavelengths_nm, rng), self._device)
        if self._reuse > 1:
            kept.append(scene)
        return scene

    def _pictured(self, size: int, rng: np.random.Generator) -> Tensor:
        if self._photos and (not self._cubes or rng.random() < self.mix.photos):
            codes = self._window(self._photos, size, rng)
            rgb = _resized((upload(codes.numpy(), self._device) / 255) ** _GAMMA, size)
            saturation = rng.uniform(0.8, 2.2)  # most photographs are pale
        else:
            scene = _resized(self._window(self._cubes, size, rng), size)
            if rng.random() >= self.mix.repainted:
                return turned(scene, rng)
            rgb = mixed(upload(self._metamers.to_rgb, self._device), scene)
            saturation = rng.uniform(0.7, 1.2)
        rgb = in_other_colours(turned(rgb, rng), saturation, rng)
        is_metamer = self._sees_rgb and rng.random() < _METAMER_SHARE
        scene = self._metamers(rgb, rng) if is_metamer else self._metamers.repainted(rgb, rng)
        return scene * (rng.uniform(0.5, 1) / scene.max().clamp(min=0.5))

    def _window(self, pictures: Sequence[Tensor], size: int, rng: np.random.Generator) -> Tensor:
        picture = pictures[int(rng.integers(len(pictures)))]
        span = min(size / np.exp(rng.uniform(*np.log(self.mix.zoom))), *picture.shape[1:])
        spans = np.ceil(span * np.exp(rng.uniform(-_STRETCH, _STRETCH, 2))).astype(int)
        height, width = np.minimum(spans, picture.shape[1:])
        top, left = rng.integers(np.subtract(picture.shape[1:], (height, width)) + 1)
        return picture[:, top : top + height, left : left + width]

    def _recolouring(self, rng: np.random.Generator) -> np.ndarray:
        """A (B, B) matrix: maybe warp or reverse the spectra, maybe change the light."""
        nm = self.wavelengths_nm
        matrix = np.eye(len(nm), dtype=np.float32)
        if rng.random() < self.mix.warped:
            along = np.linspace(0, np.pi, len(nm))
            sampled = nm + np.ptp(nm) * rng.uniform(-0.17, 0.17) * np.sin(along)
            matrix = resampling_matrix(nm, sampled[::-1] if rng.random() < 0.2 else sampled)
        if rng.random() < self.mix.relit:
            matrix *= self._lights[rng.integers(_LIGHTS), :, None] ** rng.uniform(0.3, 1)
        return matrix


def _resized(images: Tensor, size: int) -> Tensor:
    resized = functional.interpolate(images[None], (size, size), mode="bicubic", antialias=True)
    return resized[0].clamp(min=0)


def turned(images: Tensor, rng: np.random.Generator) -> Tensor:
    images = images.rot90(int(rng.integers(4)), (-2, -1))
    return images.mT if rng.random() < 0.5 else images
