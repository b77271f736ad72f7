"""The timesteps that sampling visits, and the DDIM update from one to the next."""

import math
from typing import NamedTuple

import numpy as np

from snapcube.backends import Array
from snapcube.models.manifest import Schedule

_SPACING_POWER = 0.6


class Timestep(NamedTuple):
    """Here, `noisy = signal * clean + sigma * noise`."""

    number: int
    signal: float
    sigma: float


def uniform_timesteps(schedule: Schedule, steps: int) -> list[Timestep]:
    """The last timestep, then `steps` even ones down to 0: for 50, that is 999, 980, ..., 20, 0."""
    total = schedule.timesteps
    return _at(schedule, {total - 1, *(n * total // steps for n in range(steps))})


def high_noise_timesteps(schedule: Schedule, steps: int) -> list[Timestep]:
    """Crowded where the noise is strong, since colour is decided there: for 9, 999 down to 267.

    The finest detail comes from the proximal step, so sampling need not reach timestep 0.
    """
    shares = ((n / steps) ** _SPACING_POWER for n in range(1, steps + 1))
    return _at(schedule, {round(share * (schedule.timesteps - 1)) for share in shares})


def midpoint_timesteps(schedule: Schedule, steps: int) -> list[Timestep]:
    """The middles of even steps in the angle whose cosine is the signal, from noise to clean."""
    angles = np.arccos(np.sqrt(schedule.alphas()))
    wanted = (np.arange(steps) + 0.5) / steps * angles[-1]
    return _at(schedule, set(np.searchsorted(angles, wanted).tolist()))


def _at(schedule: Schedule, numbers: set[int]) -> list[Timestep]:
    alphas, falling = schedule.alphas(), sorted(numbers, reverse=True)
    return [Timestep(t, math.sqrt(alphas[t]), math.sqrt(1 - alphas[t])) for t in falling]


def ddim_step(clean: Array, noise: Array, fresh: Array, now: Timestep, then: Timestep) -> Array:
    """The noisy variable at `then`, with as much `fresh` noise as the reverse process: eta 1."""
    renewed = then.sigma / now.sigma * math.sqrt(1 - (now.signal / then.signal) ** 2)
    kept = math.sqrt(max(then.sigma**2 - renewed**2, 0))
    return then.signal * clean + kept * noise + renewed * fresh
