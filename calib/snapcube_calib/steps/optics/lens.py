"""The optics: PSFs and spectral response, from a sweep or from imported files."""

from dataclasses import replace

import numpy as np

from snapcube.calibration import Calibration
from snapcube.core.errors import SnapcubeError, about
from snapcube.formats.curves import COVERAGE_SLACK_NM, Curves
from snapcube.optics import Optics, lens_optics
from snapcube_calib.captures.folder import Captures
from snapcube_calib.findings import Findings
from snapcube_calib.steps.optics import checks, imported, throughput
from snapcube_calib.steps.optics.bands import (
    USUAL_STEP_NM,
    VISIBLE_NM,
    default_bands,
    swept_span,
    tabled_span,
)
from snapcube_calib.steps.optics.interpolation import psfs_in_bands, response_in_bands
from snapcube_calib.steps.optics.kernels import USUAL_SIZE, Kernels, crop_kernels
from snapcube_calib.steps.optics.spots import read_spots
from snapcube_calib.steps.sensor import bayer
from snapcube_calib.steps.sensor.maps import scale_for

_LIT = 5  # standard errors, for a plane to hold light
_BROAD = 0.5  # of the bands


def measure_optics(
    captures: Captures, calibration: Calibration, is_new: bool, findings: Findings
) -> Calibration:
    """`calibration` with whichever PSFs and response the folder holds."""
    old, views = None if is_new else calibration.optics, calibration.optics.channels
    curves = imported.response_curves(captures, views)
    if not (curves or captures.has("psf")):
        return calibration
    mosaic, is_ideal = calibration.layout.mosaic, captures.has_ideal_lens
    if is_ideal:
        kernels, bands, response = None, _tabled_bands(captures, curves, old, mosaic), None
    else:
        kernels, bands, response = _measure_kernels(captures, calibration, old, curves, findings)
    if mosaic and curves:  # tables list the colours in either order
        centres = bayer.centres_nm(bands, imported.tabled_response(captures, curves, bands))
        curves = [curves[view] for view in np.argsort(-centres)]
    if mosaic and kernels and (response is not None or captures.shots("psf")):
        inside = _inside(kernels.wavelengths_nm, bands)
        seen = kernels.sums if response is None else response
        with about(captures.description_path):
            bayer.check_colours(kernels.wavelengths_nm[inside], seen[:, inside], mosaic)
    if is_ideal:
        psf = np.ones((views, len(bands), 1, 1))
    elif kernels is None:
        assert old is not None
        psf = np.array([psfs_in_bands(old.wavelengths_nm, each, bands) for each in old.psf])
    else:
        psf = np.array([psfs_in_bands(*kernels.shapes(view), bands) for view in range(views)])
        checks.check_sampling(kernels, bands, response is not None and not curves, findings)
    measured_nm = bands if kernels is None else kernels.wavelengths_nm
    if curves:
        if response is None:
            heights = throughput.fit_to_flat(captures, curves, bands, mosaic, old, findings)
        else:
            inside = (measured_nm >= bands[0]) & (measured_nm <= bands[-1])
            swept = measured_nm[inside], response[:, inside]
            heights = throughput.fit_to_sweep(captures, curves, *swept, findings)
        banded = imported.tabled_response(captures, curves, bands, as_bands=True) * heights[:, None]
    elif response is not None:
        banded = response_in_bands(measured_nm, response.clip(0), bands)
    else:
        assert old is not None
        _check_coverage(old.wavelengths_nm, bands, "the calibration's response", captures)
        banded = response_in_bands(old.wavelengths_nm, old.response, bands)
    if not (banded.sum(1) > 0).all():
        raise SnapcubeError(
            f"{curves[banded.sum(1).argmin()].path if curves else captures.folder}: view "
            f"{banded.sum(1).argmin()} has no response from {bands[0]:g} to {bands[-1]:g} nm; "
            "check the curve, or bands_nm"
        )
    unit = banded.sum(1).max()
    if response is not None:
        findings.sampled_nm, findings.sampled_response = measured_nm, response / unit
        checks.measure_leaks(measured_nm, response, bands, findings)
    if curves and findings.leaks is None:
        checks.leaks_of_curves(captures, curves, bands, findings)
    findings.measured.append("psf" if kernels else "response")
    optics = lens_optics(bands, banded / unit, psf, calibration.optics.noise_sigma)
    return replace(calibration, optics=optics, scale=scale_for(calibration), white_reference=None)


def _chosen_bands(captures: Captures, old: Optics | None) -> np.ndarray | None:
    if listed := captures.description.bands_nm:
        return np.sort(listed)
    return old.wavelengths_nm if old else None


def _span_of_tables(
    captures: Captures, curves: list[Curves], mosaic: str | None
) -> tuple[float, float]:
    """A colour sensor's red passes the infrared, but nearly every such camera blocks it."""
    nm = imported.tabled_wavelengths(captures, curves)
    if mosaic or not len(nm):
        return VISIBLE_NM
    return tabled_span(nm, imported.tabled_response(captures, curves, nm))


def _tabled_bands(
    captures: Captures, curves: list[Curves], old: Optics | None, mosaic: str | None
) -> np.ndarray:
    """For an ideal lens: by default, the usual bands that the tables cover and respond to."""
    if captures.shots("psf") or not curves:
        raise SnapcubeError(
            f"{captures.description_path} has psf: ideal; give response.csv, with a curve for each "
            "view, and no sweep"
        )
    if (chosen := _chosen_bands(captures, old)) is not None:
        return chosen
    low, high = np.round(np.divide(_span_of_tables(captures, curves, mosaic), USUAL_STEP_NM))
    usual = USUAL_STEP_NM * np.arange(low, high + 1)
    first, last = np.array([curve.span_nm for curve in curves]).T
    bands = usual[
        (usual >= first.max() - COVERAGE_SLACK_NM) & (usual <= last.min() + COVERAGE_SLACK_NM)
    ]
    if len(bands) < 2:
        raise SnapcubeError(f"{curves[0].path} covers under two bands; extend it, or set bands_nm")
    return bands


def _measure_kernels(
    captures: Captures,
    calibration: Calibration,
    old: Optics | None,
    curves: list[Curves],
    findings: Findings,
) -> tuple[Kernels | None, np.ndarray, np.ndarray | None]:
    """The kernels, the bands, and the response at the kernels' wavelengths if they tell it."""
    shots, path = captures.shots("psf"), captures.psf_stack
    description, layout = captures.description, calibration.layout
    has_curves = bool(curves)
    size = description.psf_size and description.psf_size | 1
    chosen, is_shared, is_sharp = _chosen_bands(captures, old), False, False
    if shots and path:
        raise SnapcubeError(f"{path} and {shots[0].path.parent} both give PSFs; keep one")
    if shots:
        spots = read_spots(captures, shots, calibration, size or USUAL_SIZE)
        nm, stored, source = spots.wavelengths_nm, None, shots[0].path.parent
    elif path:
        stack = imported.read_stack(captures, path, layout)
        is_shared = len(stack.psf) < layout.views
        nm, stored, source = stack.wavelengths_nm, stack.response, path
    else:
        assert old is not None and chosen is not None
        _check_coverage(old.wavelengths_nm, chosen, "the calibration's PSFs", captures)
        return None, chosen, None

    bands = default_bands(nm) if chosen is None else chosen
    if len(bands) < 2 or _inside(nm, bands).sum() < 2:
        raise SnapcubeError(f"{source} has under two wavelengths in the bands; measure more")
    if is_shared and not (has_curves or old):
        raise SnapcubeError(f"{source} tells no colours apart; add response.csv, with three curves")
    lamp = None if is_shared else lamp_power(captures, nm)
    if lamp is None and stored is None and not (has_curves or old):
        raise SnapcubeError(
            f"{source} gives no spectral response on its own; add lamp.csv, with the light's "
            "power at each wavelength, or response.csv, with a curve for each view"
        )
    power, reach = 1 if lamp is None else lamp, int(0.75 * (size or USUAL_SIZE))
    if chosen is None and has_curves:
        bands = default_bands(nm, _span_of_tables(captures, curves, layout.mosaic))
    elif chosen is None and nm[-1] > VISIBLE_NM[1] + USUAL_STEP_NM:
        if shots:
            seen = crop_kernels(spots, np.ones(len(nm)) / power, size, reach).sums / power
        else:
            seen = stack.psf.sum((2, 3), dtype=float) / power if stored is None else stored
        bands = default_bands(nm, swept_span(nm, seen))
    if not has_curves:
        _check_coverage(nm, bands, source, captures)
    inside = _inside(nm, bands)
    weights = inside / power
    if shots:
        kernels = crop_kernels(spots, weights, size, reach)
        checks.advise_on_spot(kernels, spots, findings)
        is_sharp = spots.sharpness > checks.TOO_SHARP
    else:
        kernels = imported.stack_kernels(stack, source, weights, size, layout, findings)
    _refuse_unlit(kernels, inside)
    if is_sharp and lamp is not None and not has_curves:
        findings.faults.append(
            f"the spot in {source} is so sharp that each colour's response depends on where it "
            "fell in the mosaic; add response.csv, or give it and psf: ideal in place of the sweep"
        )
    if stored is None and lamp is not None and not (is_sharp and has_curves):
        stored = kernels.sums / lamp
        if not shots and np.ptp(kernels.sums) < 0.02 * kernels.sums.max():
            raise SnapcubeError(
                f"the PSFs in {source} are normalised, so they do not tell the response; give "
                "response.csv in place of the lamp's table"
            )
        if not has_curves:
            errors = kernels.errors / lamp
            checks.check_noise(nm, stored.clip(0), errors, bands, source, findings)
    return kernels, bands, stored


def _inside(nm: np.ndarray, bands: np.ndarray) -> np.ndarray:
    slack = np.diff(bands).max(initial=0) / 2
    return (nm >= bands[0] - slack) & (nm <= bands[-1] + slack)


def _check_coverage(nm: np.ndarray, bands: np.ndarray, source: object, captures: Captures) -> None:
    slack = np.diff(bands).max()
    if nm[0] > bands[0] + slack or nm[-1] < bands[-1] - slack:
        raise SnapcubeError(
            f"{source} covers {nm[0]:g} to {nm[-1]:g} nm, but the bands run from {bands[0]:g} to "
            f"{bands[-1]:g} nm; measure the rest, or set bands_nm in "
            f"{captures.description_path.name}"
        )


def lamp_power(captures: Captures, nm: np.ndarray) -> np.ndarray | None:
    if not (reference := captures.description.lamp or captures.table("lamp")):
        return None
    table = captures.curve(reference, "light")
    power = table.at(nm)[0]
    if power.min() <= 1e-6 * power.max():
        raise SnapcubeError(
            f"{table.path} gives no power at {nm[power.argmin()]:g} nm; correct it, or remove "
            "that wavelength's frames"
        )
    return power / power.max()


def _refuse_unlit(kernels: Kernels, inside: np.ndarray) -> None:
    """A closed shutter must not pass for a wavelength that the camera cannot see.

    Narrow filters leave such wavelengths between them and at the ends. So darkness is refused where
    one view has light on both sides of it, or where a broad filter's light ends in it.
    """
    lit = kernels.sums > _LIT * kernels.errors
    seen, is_broad = np.flatnonzero(lit.any(0)), lit[:, inside].mean(1) > _BROAD
    for unlit in np.flatnonzero(inside & ~lit.any(0)):
        beside = [*seen[seen < unlit][-1:], *seen[seen > unlit][:1]]
        if beside and not (lit[:, beside].all(1) & (is_broad | (len(beside) == 2))).any():
            continue
        raise SnapcubeError(
            f"{kernels.paths[unlit]} shows no light at {kernels.wavelengths_nm[unlit]:g} nm "
            "where the other wavelengths have their spot; capture it again with a longer "
            "exposure, or remove it"
        )
