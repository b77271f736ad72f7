"""Each filter's curve, from a monochromator that lights many cells of a filter array alike."""

from itertools import groupby

import numpy as np

from snapcube.backends import host
from snapcube.calibration import Calibration
from snapcube.core.errors import SnapcubeError
from snapcube.exposure import gain_ratio
from snapcube.optics.filter_array.planes import split
from snapcube_calib.captures.folder import Captures, Shot, path_of, settings_of
from snapcube_calib.findings import Findings
from snapcube_calib.steps.optics.lens import lamp_power
from snapcube_calib.steps.sensor.maps import mean_frame

_BIN = 4  # cells
_LIT, _FEWEST_BINS = 0.25, 9  # of the brightest bin
_MOST_CLIPPED = 0.001
_FINE_STEP_NM, _WIDEST_STEP_NM = 5, 15
_ENDS_LIT = 0.3  # of the filters' summed response at its peak


def swept_response(
    captures: Captures, shots: list[Shot], calibration: Calibration, findings: Findings
) -> tuple[np.ndarray, np.ndarray]:
    """Steps of 1 nm, and the (C, n) response. Shots without a wavelength are backgrounds."""
    lit, source = sorted((shot for shot in shots if shot.nm), key=_setting), path_of(shots)
    nm = np.unique([shot.nm or 0 for shot in lit])
    if len(nm) < calibration.layout.views:
        raise SnapcubeError(
            f"{source} has {len(nm)} wavelengths, fewer than there are filters; sweep the whole "
            f"range every {_FINE_STEP_NM} nm, in files named like 550nm_16ms.tif"
        )
    if (power := lamp_power(captures, nm)) is None:
        raise SnapcubeError(
            f"{source} gives no spectral response on its own; add lamp.csv, with the light's "
            "power at each wavelength"
        )
    # A longer exposure counts for more, unless it clips.
    totals, times = dict.fromkeys(nm, np.float32(0)), dict.fromkeys(nm, 0.0)
    for (at, *_), group in groupby(lit, _setting):
        if found := _signal(captures, list(group), shots, calibration):
            totals[at], times[at] = totals[at] + found[0], times[at] + found[1]
    if clipped := [at for at in nm if not times[at]]:
        raise SnapcubeError(f"{source} is saturated at {clipped[0]:g} nm; add a shorter exposure")
    rates = np.array([totals[at] / times[at] for at in nm])
    field = rates.sum((0, 1))
    if (used := field > _LIT * field.max()).sum() < _FEWEST_BINS:
        raise SnapcubeError(
            f"the light in {source} falls on too few of the filters' cells; put a diffuser in "
            "place of the pinhole"
        )
    response = (rates[:, :, used].mean(2).T / power).clip(0)
    _check_steps(nm, response, findings)
    fine = np.arange(nm[0], nm[-1] + 0.5)
    return fine, np.array([np.interp(fine, nm, curve) for curve in response])


def _setting(shot: Shot) -> tuple[float, ...]:
    return shot.nm or 0, shot.exposure_ms or 0, shot.gain_db or 0


def _signal(
    captures: Captures, group: list[Shot], shots: list[Shot], calibration: Calibration
) -> tuple[np.ndarray, float] | None:
    """(C, h, w) binned counts above the background, and their exposure. None if they clip."""
    exposure_us, gain_db = settings_of(group[0], captures.description)
    if exposure_us is None and any(shot.exposure_ms for shot in shots):
        raise SnapcubeError(f"{group[0].path} gives no exposure; name it like 550nm_16ms.tif")
    frame, (window,) = mean_frame(captures, group, calibration), calibration.layout.windows
    usable = calibration.usable[window]
    if (frame[window] >= calibration.saturation)[usable].mean() > _MOST_CLIPPED:
        return None
    unlit = [shot for shot in shots if _setting(shot) == (0, *_setting(group[0])[1:])]
    dark = mean_frame(captures, unlit, calibration) if unlit else calibration.dark

    def binned(image: np.ndarray) -> np.ndarray:
        planes = split(image[window] * usable, calibration.optics.pattern)
        height, width = (max(side // _BIN, 1) * _BIN for side in planes.shape[1:])
        return host.shrink(planes[:, :height, :width], min(_BIN, *planes.shape[1:]))

    signal = binned(frame - dark) / binned(calibration.flat).clip(0.05)
    return signal, (exposure_us or 1) * gain_ratio(gain_db, calibration.gain_db)


def _check_steps(nm: np.ndarray, response: np.ndarray, findings: Findings) -> None:
    total = response.sum(0) / response.sum(0).max()
    steps = np.diff(nm) * (np.minimum(total[1:], total[:-1]) > _ENDS_LIT)
    gap = f"{steps.max():g} nm after {nm[steps.argmax()]:g} nm"
    if steps.max() > _WIDEST_STEP_NM:
        findings.faults.append(f"the sweep skips {gap}, where a filter's peak may lie; fill it in")
    elif steps.max() > _FINE_STEP_NM:
        findings.advice.append(
            f"The sweep skips {gap}. For filters under 30 nm wide, take steps of {_FINE_STEP_NM}."
        )
    if total[[0, -1]].max() > _ENDS_LIT:
        findings.advice.append(
            "The filters still respond where the sweep ends. Extend it, or block the light beyond."
        )
