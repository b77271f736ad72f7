"""The noise levels that sampling visits, and the DDIM update from one to the next."""

import math
from typing import NamedTuple

from snapcube.backends import Array
from snapcube.denoiser_manifest import Schedule


class Moment(NamedTuple):
    """Here, `noisy = signal * clean + spread * noise`."""

    timestep: int
    signal: float
    spread: float

    def noise_in(self, noisy: Array, clean: Array) -> Array:
        return (noisy - self.signal * clean) / self.spread


def moments(schedule: Schedule, steps: int) -> list[Moment]:
    """The last timestep, then `steps` even ones down to 0: for 50, that is 999, 980, ..., 20, 0."""
    alphas, total = schedule.alphas(), schedule.timesteps
    visited = sorted({total - 1, *(n * total // steps for n in range(steps))}, reverse=True)
    return [Moment(t, math.sqrt(alphas[t]), math.sqrt(1 - alphas[t])) for t in visited]


def advance(clean: Array, noise: Array, fresh: Array, now: Moment, then: Moment) -> Array:
    """The noisy variable at `then`, with as much `fresh` noise as the reverse process: eta 1."""
    renewed = then.spread / now.spread * math.sqrt(1 - (now.signal / then.signal) ** 2)
    kept = math.sqrt(max(then.spread**2 - renewed**2, 0))
    return then.signal * clean + kept * noise + renewed * fresh
