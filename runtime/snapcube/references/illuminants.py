"""The illuminant that a white card shows, and whether an ordinary lamp could give it."""

import numpy as np

from snapcube.core.errors import SnapcubeError
from snapcube.cube import BARELY_LIT
from snapcube.optics import Optics
from snapcube.references.lamps import KELVIN, bell, ordinary_lamps

_THERMAL_ODDS = 3  # in favour of daylight or a filament, over each other kind
_PRIMARIES_NM, _PRIMARY_WIDTH_NM = np.array([450, 510, 570, 630]), 30
_STRAY = 0.06  # of the strongest primary; a ratio to anything fainter says little
_MOST_TINT = 0.145  # the logarithm by which a primary may differ from the nearest lamp's
_LAMP_SPREAD = 0.04  # likewise, between a view and a lamp of the same kind
_DISTINCT = 0.1  # of the strongest direction in the views' responses
_SMOOTHNESS = 0.25  # weight of a light's curvature against its misfit, both in logarithms
_COLOUR_WIDTH_NM, _COLOUR_LEFT = 40, 0.5  # the power of a light's colour that stays in the scene


def sees_colour(optics: Optics) -> bool:
    """Whether the views' levels alone tell the colour of an even surface."""
    strengths = np.linalg.svd(optics.throughput / optics.white_levels[:, None], compute_uv=False)
    return bool((strengths > _DISTINCT * strengths[0]).sum() >= 3)


def estimate_illuminant(optics: Optics, white: np.ndarray) -> np.ndarray | None:
    """The smoothest light that the views cannot tell from `white`; None if they see no colour."""
    return fit_illuminant(optics, optics.levels(white)) if sees_colour(optics) else None


def softened(nm: np.ndarray, light: np.ndarray) -> np.ndarray:
    """The light with all of its lines, but only part of its colour: the tint for one view.

    There the bands compete, and a solver neglects those that a tint makes faint.
    """
    weights = bell(nm[:, None] - nm, _COLOUR_WIDTH_NM)
    return (light / (weights @ light / weights.sum(1)) ** _COLOUR_LEFT).astype(np.float32)


def fit_illuminant(
    optics: Optics, levels: np.ndarray, start: np.ndarray | None = None
) -> np.ndarray:
    """The (B,) spectrum at which the views read `levels`: `start` times the smoothest factor."""
    response = optics.throughput.clip(0).astype(float)
    start = np.ones(response.shape[1]) if start is None else start
    bends = np.diff(np.eye(len(start)), 2, axis=0)
    slopes = np.diff(np.eye(len(start)), axis=0)  # these settle what one view cannot tell
    roughness = _SMOOTHNESS * (bends.T @ bends + 1e-3 * slopes.T @ slopes)
    logs = np.full(len(start), np.log(levels.sum() / (response @ start).sum()))
    for _ in range(12):
        parts = response * start * np.exp(logs)
        shares = parts / parts.sum(1, keepdims=True)
        gradient = shares.T @ np.log(levels / parts.sum(1)) - roughness @ logs
        logs += np.linalg.solve(shares.T @ shares + roughness, gradient).clip(-1, 1)
    return (start * np.exp(logs)).astype(np.float32)


def _colour_cast(optics: Optics, white: np.ndarray) -> np.ndarray:
    """How blue, green, yellow and red differ from those of the nearest lamp, in logarithms."""
    nm = optics.wavelengths_nm
    # Only what the views measure is compared, unless the spectrum is coded in a single one.
    filters = optics.throughput.clip(0) if optics.channels > 1 else np.eye(len(nm))
    filters = filters / filters.sum(1, keepdims=True)
    weights = bell(filters @ nm - _PRIMARIES_NM[:, None], _PRIMARY_WIDTH_NM)
    totals = weights.sum(1, keepdims=True)
    lights = np.vstack([ordinary_lamps(tuple(nm)), white])
    primaries = lights @ (weights / (totals + 1e-30) @ filters).T
    seen = totals[:, 0] > 0.2
    if seen.sum() < 2:  # in the infrared, ordinary lamps give anything from all to nothing
        return np.zeros(len(seen))
    logs = np.log(primaries / primaries[:, seen].max(1, keepdims=True).clip(1e-30) + _STRAY)
    differences = (logs[-1] - logs[:-1]) * seen
    differences -= differences[:, seen].mean(1, keepdims=True) * seen
    return differences[np.abs(differences).max(1).argmin()]


def check_colour(optics: Optics, white: np.ndarray, name: str) -> None:
    found = _colour_cast(optics, white)
    leeway = 1 if optics.channels > 1 else 1.7  # one view's colours are inferred, and less exact
    if np.abs(found).max() > _MOST_TINT * leeway:
        strongest = np.abs(found).argmax()
        primary = ("blue", "green", "yellow", "red")[strongest]
        raise SnapcubeError(
            f"{name} is strongly coloured, with {'more' if found[strongest] > 0 else 'less'} "
            f"{primary} than any ordinary lamp gives; use a white or grey card under white light, "
            "and check that no lens is covered"
        )


def barely_lit(optics: Optics, white: np.ndarray) -> np.ndarray:
    """(B,) bool. A few views cannot show where a lamp's spectrum ends, but may show its kind."""
    if sees_colour(optics):
        lamps, levels = ordinary_lamps(tuple(optics.wavelengths_nm)), optics.levels(white)
        ratios = np.log(lamps @ optics.throughput.clip(0).T + 1e-6) - np.log(levels.clip(1e-6))
        misfits = ratios.var(1) * len(levels) / (2 * _LAMP_SPREAD**2)
        odds = np.exp(misfits.min() - misfits)
        odds[: len(KELVIN)] *= _THERMAL_ODDS
        white = fit_illuminant(optics, levels, np.exp(odds @ np.log(lamps) / odds.sum()))
    power = white / white.max()
    before, after = np.maximum.accumulate(power), np.maximum.accumulate(power[::-1])[::-1]
    # A gap between well-lit bands is too fine for the views to tell, or to suffer from.
    return (power < BARELY_LIT) & (np.minimum(before, after) < 3 * BARELY_LIT)
