"""Random lights, as spectral power in arbitrary units on a grid about 1 nm fine."""

import numpy as np

from snapcube.core.black_body import black_body

# The centre and width in nm, and the optical depth through one atmosphere.
_OZONE = ((595, 60, 0.035),)
_OXYGEN = (688, 2.5, 0.14), (762, 3, 0.6)
_WATER = (722, 7, 0.14), (820, 8, 0.16), (908, 11, 0.25), (943, 12, 0.9), (968, 11, 0.2)
_FRAUNHOFER = (390, 15, 0.28), (430, 9, 0.22)  # in the sun's own atmosphere
_INFRARED_LEDS = 740, 780, 810, 850, 890, 940


def bump(nm: np.ndarray, centre: float, width: float) -> np.ndarray:
    return np.exp(-0.5 * ((nm - centre) / width) ** 2)


def sunlight(nm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """From a low sun to open shade."""
    solar, ozone, oxygen, water = (
        sum(depth * bump(nm, centre, width) for centre, width, depth in gas)
        for gas in (_FRAUNHOFER, _OZONE, _OXYGEN, _WATER)
    )
    air, microns = rng.uniform(1, 3), nm / 1000
    direct = np.exp(-air * (0.0088 * microns**-4 + rng.uniform(0.02, 0.15) * microns**-1.3))
    # The cores of the lines are already black, so more air deepens them only slowly.
    absorbed = solar + air * ozone + air**0.5 * (oxygen + rng.uniform(0.4, 1.4) * water)
    sun, sky = rng.uniform(0.2, 1) * direct, 0.4 * (1 - direct)
    return black_body(nm, 5800) * (sun + sky) * np.exp(-absorbed)


def halogen(nm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return black_body(nm, rng.uniform(2700, 3400))


def thermal(nm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """From tungsten to blue sky."""
    return black_body(nm, 1e6 / rng.uniform(100, 370))


def phosphor(nm: np.ndarray, rng: np.random.Generator, tube: bool = False) -> np.ndarray:
    """A white LED, or a fluorescent tube."""
    power = bump(nm, rng.uniform(550, 610), rng.uniform(45, 70)) + 0.02
    lines = [(rng.uniform(440, 460), 11, 0.9)]
    if tube:
        lines = [(436, 3, 2.0), (546, 4, 3.0), (611, 4, 2.0)]
    for centre, width, height in lines:
        power += height * rng.uniform(0.3, 1.5) * bump(nm, centre, width)
    return power


def leds(nm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A white one, and up to six in the infrared."""
    power = phosphor(nm, rng)
    for centre in rng.choice(_INFRARED_LEDS, rng.integers(7), replace=False):
        power += rng.uniform(0.3, 1) * bump(nm, centre + rng.normal(0, 5), rng.uniform(13, 24))
    return power
