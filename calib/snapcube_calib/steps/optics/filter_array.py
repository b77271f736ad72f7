"""A filter array's curves: from its maker's file, a table, or a sweep."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import label

from snapcube.calibration import Calibration
from snapcube.calibration.fields import Shape
from snapcube.core.errors import SnapcubeError
from snapcube.core.resampling import resampling_matrix
from snapcube.frontend.checks.pattern import PatternFit
from snapcube.optics.filter_array.optics import FilterArrayOptics
from snapcube.references.illuminants import fit_illuminant
from snapcube_calib.captures.folder import Captures
from snapcube_calib.findings import Findings
from snapcube_calib.steps.optics import checks, imported
from snapcube_calib.steps.optics.bands import USUAL_STEP_NM
from snapcube_calib.steps.optics.even_sweep import swept_response
from snapcube_calib.steps.sensor.filter_area import pattern_shift
from snapcube_calib.steps.sensor.maps import scale_for

_FAINT, _STRAY = 0.04, 0.02  # of the filters' joint response: its peak, and in a stretch apart, all
_EDGE_SLACK_NM = 2
_SMALL_MISFIT, _WORST_MISFIT = 0.05, 0.1


def measure_filters(
    captures: Captures, calibration: Calibration, is_new: bool, findings: Findings
) -> Calibration:
    """`calibration` with whatever curves the folder holds. Any new flat field must fit them."""
    if found := _curves(captures, calibration, findings):
        (nm, curves, shift), old = found, None if is_new else calibration.optics.wavelengths_nm
        listed = captures.description.bands_nm
        bands = np.sort(listed) if listed else lit_bands(nm, curves) if old is None else old
        optics = calibration.optics
        optics = banded_optics(nm, curves, bands, optics.noise_sigma, optics.pattern).shifted(
            *shift
        )
        # The outermost bands stand for the steep ends of the range as well.
        held = np.r_[bands[0] - USUAL_STEP_NM, bands, bands[-1] + USUAL_STEP_NM]
        checks.measure_leaks(nm, curves, held, findings, "block it with a filter")
        findings.measured.append("response")
        calibration = replace(
            calibration, optics=optics, scale=scale_for(calibration), white_reference=None
        )
    if findings.flat_levels is not None:
        _check_flat(captures, calibration, findings.flat_levels, findings)
        if found and not findings.faults:
            calibration = _fitted_to_flat(captures, calibration, findings.flat_levels)
    return calibration


def lit_bands(nm: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """The usual bands, within the range that the filters pass between them."""
    total = (curves / curves.sum(1, keepdims=True).clip(1e-30)).sum(0)
    stretches = label(total >= _FAINT * total.max())[0]
    shares = np.bincount(stretches, total) / total.sum()
    lit = nm[(stretches > 0) & (shares[stretches] >= min(_STRAY, shares[1:].max()))]
    first, last = (
        (lit[0] - _EDGE_SLACK_NM) / USUAL_STEP_NM,
        (lit[-1] + _EDGE_SLACK_NM) / USUAL_STEP_NM,
    )
    return USUAL_STEP_NM * np.arange(np.ceil(first), np.floor(last) + 1)


def banded_optics(
    nm: np.ndarray, curves: np.ndarray, bands: np.ndarray, noise: np.ndarray, pattern: Shape
) -> FilterArrayOptics:
    """Spectra run straight from band to band, so each takes in the curves on both sides of it."""
    if len(bands) < 2:
        raise SnapcubeError("the filters' curves cover under two bands; check them, or bands_nm")
    response = curves * np.gradient(nm) @ resampling_matrix(bands, nm)
    if not (response.sum(1) > 0).all():
        raise SnapcubeError(f"filter {response.sum(1).argmin()} passes no light; check its curve")
    return FilterArrayOptics(bands, response / response.sum(1).max(), noise, pattern)


def _curves(
    captures: Captures, calibration: Calibration, findings: Findings
) -> tuple[np.ndarray, np.ndarray, Shape] | None:
    """Wavelengths, the (C, n) curves, and how far on the box starts from the first one's place."""
    sensor, layout = captures.sensor_file if captures.wants("psf") else None, calibration.layout
    tables, shots = imported.response_curves(captures, layout.views), captures.shots("psf")
    if sum(map(bool, (sensor, tables, shots))) > 1:
        raise SnapcubeError(
            f"{captures.folder} gives the filters' curves twice; keep one of the sensor file, the "
            "table of responses and the sweep"
        )
    if shots:
        return *swept_response(captures, shots, calibration, findings), (0, 0)
    if sensor:
        nm, curves = sensor.wavelengths_nm, sensor.response
        if reference := captures.description.sensor_qe:
            curves = curves * captures.curve(reference, "response").at(nm).clip(0)
    elif tables:
        nm = imported.tabled_wavelengths(captures, tables)
        curves = imported.tabled_response(captures, tables, nm)
    else:
        return None
    return nm, curves, pattern_shift(captures, layout, calibration.sensor_shape)


def _check_flat(
    captures: Captures, calibration: Calibration, levels: np.ndarray, findings: Findings
) -> None:
    fit, sensor = PatternFit(calibration.optics), captures.sensor_file
    source, misfit = sensor.path.name if sensor else "the curves", fit.misfit(levels)
    if (light := imported.flat_light(captures, calibration.optics.wavelengths_nm)) is not None:
        misfit = min(misfit, np.log(levels / calibration.optics.levels(light).clip(1e-30)).std())
    if cause := fit.objection(levels):
        findings.faults.append(
            f"by {source}, the white surface's frame {cause}; give the sensor's own counts, "
            "check offset, and turn ReverseX and ReverseY off"
        )
    elif misfit > _WORST_MISFIT:
        findings.faults.append(
            f"the filters read the white surface {misfit:.0%} off from what {source} can give "
            "under a broad lamp, so those may be another sensor's curves; use this camera's own "
            "with the filter that it came with, and for LEDs give their table as flat_light"
        )
    elif misfit > _SMALL_MISFIT:
        findings.advice.append(
            f"The filters read the white surface {misfit:.0%} off from {source}. Check that the "
            "curves are this very sensor's, and stop the lens down."
        )


def _fitted_to_flat(
    captures: Captures, calibration: Calibration, levels: np.ndarray
) -> Calibration:
    """Behind a lens, each curve is a little higher or lower than it was on the maker's bench."""
    optics = calibration.optics
    light = imported.flat_light(captures, optics.wavelengths_nm)
    light = fit_illuminant(optics, levels) if light is None else light
    response = optics.response * (levels / optics.levels(light).clip(1e-30))[:, None]
    return replace(calibration, optics=replace(optics, response=response / response.sum(1).max()))
