"""Random reflectances and lights, shaped like real ones, on any grid from 400 to 1000 nm."""

from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import expit

from snapcube.core.resampling import resampling_matrix
from snapcube.synthetic import lights
from snapcube.synthetic.lights import bump

MIXTURE_FILE = Path(__file__).parents[1] / "bundled" / "reflectances.npz"  # 400 to 700 nm
OUTDOOR_FILE = MIXTURE_FILE.with_name("reflectances_outdoor.npz")  # 400 to 1000 nm
_LAST_VISIBLE_NM = 710.0
_OUTDOOR_SHARE = 0.6  # in front of a camera that sees the infrared
_WATER_SHARE, _MIXED_SHARE = 0.04, 0.3  # of outdoor surfaces


@cache
def _mixture(path: Path) -> dict[str, np.ndarray]:
    with np.load(path) as arrays:
        return dict(arrays)


def reaches_infrared(nm: np.ndarray) -> bool:
    return bool(nm[-1] > _LAST_VISIBLE_NM)


def _outdoor_share(nm: np.ndarray, given: float | None) -> float:
    return _OUTDOOR_SHARE * reaches_infrared(nm) if given is None else given


def _measured_like(nm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A draw from a Gaussian mixture fitted to the logits of measured reflectances."""
    mixture = _mixture(MIXTURE_FILE)
    pick = rng.integers(len(mixture["means"]))
    spread, known_nm = mixture["spreads"][pick], mixture["wavelengths_nm"]
    logits = mixture["means"][pick] + spread @ rng.normal(size=spread.shape[1])
    held = np.interp(nm, known_nm, logits)
    if reaches_infrared(nm):
        held += _infrared_change(logits, (nm - float(known_nm[-1])).clip(0), rng)
    return expit(held)


def _infrared_change(
    logits: np.ndarray, past_nm: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A guess at how logits 10 nm apart go on: dyes turn clear, and pigments level off."""
    reach, drift, bend = rng.uniform(10, 40), *rng.normal(0, 0.3, 2)
    levelled = (logits[-1] - logits[-3]) / 20 * reach
    change = -levelled * np.expm1(-past_nm / reach) + drift * past_nm / 300
    change += bend * bump(past_nm, rng.uniform(120, 300), 45)
    if rng.random() < 0.5:
        clear = max(logits.max(), rng.uniform(-0.5, 2))
        middle, width = rng.exponential(50), rng.uniform(10, 40)
        rise = (expit((past_nm - middle) / width) - expit(-middle / width)) / expit(middle / width)
        change += rise * max(clear - logits[-1] - levelled, 0)
    return change


def _dye(nm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    first, last = nm[0] - 20, nm[-1]
    if reaches_infrared(nm):
        first, last = 380, 700 if rng.random() < 0.75 else 1000  # few absorb in the infrared
    absorbance = sum(
        rng.uniform(1, 4) * bump(nm, rng.uniform(first, last), rng.uniform(20, 70))
        for _ in range(rng.integers(1, 4))
    )
    return 0.03 + rng.uniform(0.5, 0.9) * np.exp(-absorbance)


def _moisture(nm: np.ndarray, most: float, rng: np.random.Generator) -> np.ndarray | float:
    """What water's band at 975 nm leaves of the light."""
    return np.exp(-rng.uniform(0, most) * bump(nm, 978, 32)) if reaches_infrared(nm) else 1.0


def _leaf(nm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    green = rng.uniform(0.04, 0.2) * bump(nm, rng.uniform(545, 560), rng.uniform(22, 36))
    yellowing = rng.uniform(0, 0.08) * bump(nm, 610, 35)
    red_edge = rng.uniform(0.35, 0.55) * expit((nm - rng.uniform(703, 722)) / 9)
    # Fruit holds far more water than a leaf does.
    return (rng.uniform(0.025, 0.06) + green + yellowing + red_edge) * _moisture(nm, 0.4, rng)


def _skin(nm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    melanin = rng.uniform(0.15, 1.6) * (nm / 550) ** -2.5
    blood = 1.6 * bump(nm, 418, 28) + bump(nm, 542, 18) + 0.9 * bump(nm, 577, 12)
    blood += 0.7 * expit((590 - nm) / 10)
    if reaches_infrared(nm):
        blood += rng.uniform(0, 0.25) * bump(nm, 758, 14) + 0.2 * bump(nm, 920, 70)
    scattered = 0.65 * np.exp(-melanin - rng.uniform(0.15, 0.45) * blood)
    return 0.04 + scattered * _moisture(nm, 0.6, rng)


def _grey(nm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.full(len(nm), np.exp(rng.uniform(np.log(0.02), 0)))


def _water(nm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """From clear and blue to muddy."""
    silt = rng.random()
    body = (0.02 + 0.12 * silt) * bump(nm, 480 + 120 * silt, 60 + rng.uniform(20, 70) * silt)
    return rng.uniform(0.005, 0.03) + body


def _indoor(count: int, nm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    kinds = (_measured_like, _dye, _leaf, _skin, _grey)
    picks = rng.choice(len(kinds), count, p=(0.55, 0.2, 0.08, 0.05, 0.12))
    return np.array([kinds[pick](nm, rng) for pick in picks], np.float32).reshape(count, len(nm))


def _outdoor(count: int, nm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    mixture = _mixture(OUTDOOR_FILE)
    picks = rng.choice(len(mixture["weights"]), count, p=mixture["weights"])
    spreads = mixture["spreads"][picks]
    draws = rng.standard_normal((count, spreads.shape[2], 1), np.float32)
    logits = mixture["means"][picks] + (spreads @ draws)[..., 0]
    spectra = expit(logits) @ resampling_matrix(mixture["wavelengths_nm"], nm).T
    for row in np.flatnonzero(rng.random(count) < _WATER_SHARE):
        spectra[row] = _water(nm, rng)
    # From afar, a pixel holds both leaves and the soil between them.
    other = rng.uniform(0, 0.5, (count, 1)) * (rng.random((count, 1)) < _MIXED_SHARE)
    return (1 - other) * spectra + other * np.roll(spectra, 1, axis=0)


def random_reflectances(
    count: int, nm: np.ndarray, rng: np.random.Generator, outdoor_share: float | None = None
) -> np.ndarray:
    """(count, B) reflectances: paints, dyes, leaves, skin and greys, and a share of canopies, dry
    plants, soils, building materials and water. By default only infrared grids have that share."""
    if not (share := _outdoor_share(nm, outdoor_share)):
        return _indoor(count, nm, rng)
    outside, spectra = rng.random(count) < share, np.empty((count, len(nm)), np.float32)
    spectra[outside] = _outdoor(outside.sum(), nm, rng)
    spectra[~outside] = _indoor(count - outside.sum(), nm, rng)
    return spectra


def _lamp(fine: np.ndarray, infrared: bool, rng: np.random.Generator) -> np.ndarray:
    kind = rng.random()
    if infrared:
        lamp = lights.halogen if kind < 0.4 else lights.thermal if kind < 0.75 else lights.leds
        return lamp(fine, rng)
    return lights.thermal(fine, rng) if kind < 0.65 else lights.phosphor(fine, rng, kind > 0.9)


def random_lights(
    count: int, nm: np.ndarray, rng: np.random.Generator, outdoor_share: float | None = None
) -> np.ndarray:
    """(count, B) powers with peak 1: halogen to blue sky, LEDs, on a visible grid fluorescent
    tubes, and a share of sunlight. By default only infrared grids have that share."""
    fine = np.arange(nm[0] - 10, nm[-1] + 10, dtype=float)
    share, infrared = _outdoor_share(nm, outdoor_share), reaches_infrared(nm)
    powers = [
        lights.sunlight(fine, rng) if share and rng.random() < share else _lamp(fine, infrared, rng)
        for _ in range(count)
    ]
    weights = resampling_matrix(nm, fine).T  # each band averages the light around it
    banded = np.array(powers) @ weights.T / weights.sum(1).clip(1e-9)
    return (banded / banded.max(1, keepdims=True)).astype(np.float32)


def random_light(
    nm: np.ndarray, rng: np.random.Generator, outdoor_share: float | None = None
) -> np.ndarray:
    """(B,): one of `random_lights`."""
    return random_lights(1, nm, rng, outdoor_share)[0]
