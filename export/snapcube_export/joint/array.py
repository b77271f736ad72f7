"""An array of lenses whose heights and filters have gradients."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from snapcube.backends import to_host
from snapcube_calib.design.base import by_view
from snapcube_calib.design.rings import RingArray

_CENTRE = 30  # pixels a side, in which a PSF should hold its light


@dataclass(frozen=True)
class Exposure:
    """The optics at one step, with the brightest view reading 1 from white."""

    taps: Tensor  # (C, B, k, k): the response times the PSF
    noise_sigma: Tensor
    central: Tensor  # (C,) the share of each view's white light that lands in the centre


class LearnedArray(nn.Module):
    """The exposure may shorten as the design gathers more light, but never grows past the start's:
    a design that throws light away pays for it in noise."""

    sensor: Tensor

    def __init__(self, start: RingArray, device: torch.device) -> None:
        super().__init__()
        self._start = start
        heights, filters, sensor = (
            torch.tensor(values, dtype=torch.float32, device=device)
            for values in (start.heights, start.filters, start.sensor)
        )
        self.heights, self.filters = nn.Parameter(heights), nn.Parameter(filters)
        self.register_buffer("sensor", sensor, persistent=False)
        self._propagate = start.propagator(sensor)
        with torch.no_grad():
            self._first_level = self._light().sum((1, 2, 3)).max()

    def _light(self) -> Tensor:
        spots = self._propagate(self.heights).repeat_interleave(len(self.sensor), 0)
        return spots * by_view(self.filters, self.sensor)[..., None, None]

    def forward(self) -> Exposure:
        light = self._light()
        white = light.sum(1)
        level, first = white.sum((1, 2)).max(), max(0, white.shape[-1] // 2 - _CENTRE // 2)
        central = white[:, first : first + _CENTRE, first : first + _CENTRE].sum((1, 2))
        passed = by_view(self.filters, self.sensor).sum(1)
        noise_sigma = self._start.noise_sigma * (self._first_level / level).clamp(min=1)
        return Exposure(light / level, noise_sigma, central / (passed + 1e-9))

    @torch.no_grad()
    def keep_buildable(self) -> None:
        self.heights.clamp_(0, self._start.max_height)
        self.filters.clamp_(0, 1)

    @torch.no_grad()
    def design(self) -> RingArray:
        heights, filters = (to_host(p).astype(float) for p in (self.heights, self.filters))
        noise_sigma = float(f"{self().noise_sigma.item():.4g}")
        return replace(self._start, heights=heights, filters=filters, noise_sigma=noise_sigma)
