"""What is weak or wrong in measured optics: gaps in the sweep, a tight crop, and leaks."""

from pathlib import Path

import numpy as np
from scipy.integrate import trapezoid

from snapcube.formats.curves import Curves
from snapcube_calib.captures.folder import Captures
from snapcube_calib.findings import Findings
from snapcube_calib.steps.optics import imported
from snapcube_calib.steps.optics.interpolation import blending_error, response_in_bands
from snapcube_calib.steps.optics.kernels import Kernels
from snapcube_calib.steps.optics.spots import Spots

# Advice begins at the first of a pair, and refusal at the second; docs/calibrating.md says why.
SMALL_GAP_NM, _WORST_GAP_NM = 25, 70
_SMALL_LEAK, _WORST_LEAK = 0.02, 0.1
_SMALL_CROP, _WORST_CROP = 0.02, 0.1
_GAP_PER_FILTER = 1.15  # of the range that each has, if they share the bands evenly
_SMALL_PARALLAX_PX = 1.0
TOO_SHARP = 0.35  # what a Gaussian spot 1.8 pixels wide at half height gives
_NOISY_RESPONSE = 0.02  # of a view's peak
_UNPREDICTABLE = 0.5  # RMS, of a PSF
_UNRELATED_NM = 50  # nearer to the bands, light is much like that of the last one
_WORST_SPECTRA = 0.05  # RMS, with white at 1
_MEAN, _SPREAD, _SMOOTH_NM, _NOISE = 0.3, 0.2, 100, 0.005  # of typical spectra, and their views
_DRAWS = 8


def advise_on_spot(kernels: Kernels, spots: Spots, findings: Findings) -> None:
    if spots.repaired_core:
        findings.advice.append(
            "A bad pixel lies in the bright part of a PSF. Move the pinhole by a few pixels, and "
            "repeat the sweep."
        )
    if kernels.parallax_px > _SMALL_PARALLAX_PX:
        findings.advice.append(
            f"The spot lies {kernels.parallax_px:.1f} pixels apart between registered views, and "
            "its PSFs were lined up. That is right if the pinhole and the chart were at different "
            "distances; if they were not, capture the chart again."
        )


def check_sampling(kernels: Kernels, bands: np.ndarray, is_swept: bool, findings: Findings) -> None:
    """`is_swept` says that the response, too, comes from the kernels' wavelengths."""
    nm, size = kernels.wavelengths_nm, kernels.planes.shape[-1]
    lost = f"{kernels.cropped_share:.0%} of a view's light falls outside PSFs of {size} pixels"
    if kernels.cropped_share > _WORST_CROP:
        findings.faults.append(f"{lost}, so the response lacks it; raise psf_size")
    elif kernels.cropped_share > _SMALL_CROP:
        findings.advice.append(f"{lost}, and will show as haze. Raise psf_size.")
    stops = np.unique(np.r_[bands[[0, -1]], nm.clip(*bands[[0, -1]])])
    first, last = stops[np.diff(stops).argmax() :][:2]
    guessed = "PSFs and response are" if is_swept else "PSFs are"
    gaps = f"{guessed} estimated across gaps in the sweep, the widest from {first:g} to {last:g} nm"
    widest = (
        _widest_gap_allowed(kernels, bands, is_swept) if last - first > SMALL_GAP_NM else np.inf
    )
    if last - first > widest:
        remedy = ", add response.csv" * is_swept
        findings.faults.append(
            f"{gaps}; measure at least every {int(widest)} nm{remedy}, or narrow bands_nm"
        )
    elif last - first > SMALL_GAP_NM:
        findings.advice.append(f"{gaps}. Measure there for better spectra.")
    inside = (nm >= bands[0]) & (nm <= bands[-1])
    noisy = inside & (kernels.errors > _NOISY_RESPONSE * kernels.sums.max(1, keepdims=True)).any(0)
    if noisy.any():
        findings.advice.append(
            f"The sweep is noisy at {', '.join(f'{each:g}' for each in nm[noisy])} nm. Add longer "
            "exposures there."
        )


def _widest_gap_allowed(kernels: Kernels, bands: np.ndarray, is_swept: bool) -> float:
    """There is no limit for PSFs that stay alike, or slide from one wavelength to the next."""
    views = len(kernels.planes)
    if is_swept and views > 1:
        between_filters = _GAP_PER_FILTER * np.ptp(bands) / views
        return float(np.clip(between_filters, SMALL_GAP_NM, _WORST_GAP_NM))
    errors = (blending_error(*kernels.shapes(view)) for view in range(views))
    return _WORST_GAP_NM if any(error > _UNPREDICTABLE for error in errors) else np.inf


def check_noise(
    nm: np.ndarray,
    response: np.ndarray,
    errors: np.ndarray,
    bands: np.ndarray,
    source: Path,
    findings: Findings,
) -> None:
    """Judge a swept response by what its noise does to spectra: similar filters bear far less."""
    banded = response_in_bands(nm, response, bands)
    draws = np.random.default_rng(0).normal(response, errors, (_DRAWS, *response.shape)).clip(0)
    moves = [_spectral_error(banded, response_in_bands(nm, each, bands), bands) for each in draws]
    if (error := np.sqrt(np.mean(np.square(moves)))) > _WORST_SPECTRA:
        findings.faults.append(
            f"{source} is so noisy that it leaves spectra {error:.2f} RMS in doubt; add longer "
            "exposures"
        )


def _spectral_error(true: np.ndarray, assumed: np.ndarray, bands: np.ndarray) -> float:
    """The RMS by which a Wiener estimate of smooth spectra moves, if it assumes this response."""
    moments = _MEAN**2 + _SPREAD**2 * np.exp(-np.abs(bands[:, None] - bands) / _SMOOTH_NM)
    levels = true.sum(1, keepdims=True).clip(1e-30)
    true, assumed = true / levels, assumed / levels
    right, wrong = (
        np.linalg.solve(each @ moments @ each.T + _NOISE**2 * np.eye(len(each)), each @ moments).T
        for each in (true, assumed)
    )
    moved = (wrong - right) @ true
    return float(np.sqrt(np.mean((moved @ moments * moved).sum(1)).clip(0)))


def measure_leaks(
    nm: np.ndarray,
    response: np.ndarray,
    bands: np.ndarray,
    findings: Findings,
    remedy: str = "sweep again behind a filter that blocks it",
) -> None:
    """The response outside the bands over that inside, for light of equal power everywhere."""
    slack = np.diff(bands).max() / 2
    outside = (nm < bands[0] - slack) | (nm > bands[-1] + slack)
    if not outside.any():
        return
    # Each wavelength stands for the stretch around it, up to the edge of the bands.
    edges = np.r_[nm[0], (nm[1:] + nm[:-1]) / 2, nm[-1]]
    clipped = np.diff(edges.clip(bands[0] - slack, bands[-1] + slack))
    within = trapezoid(response[:, ~outside], nm[~outside])
    beyond = (response * (np.diff(edges) - clipped))[:, outside] / within.clip(1e-30)[:, None]
    findings.leaks = leaks = beyond.sum(1).clip(0)
    findings.leak_range_nm = float(nm[0]), float(nm[-1])
    harm = beyond @ (np.abs(nm - nm.clip(*bands[[0, -1]]))[outside] / _UNRELATED_NM).clip(max=1)
    view = (harm if harm.max() > _WORST_LEAK else leaks).argmax()
    leak = (
        f"responds outside the bands, most at {nm[outside][response[view, outside].argmax()]:g} "
        f"nm: {leaks[view]:.0%} of its response inside"
    )
    if harm[view] > _WORST_LEAK:
        findings.faults.append(
            f"view {view} {leak}, so that light would be read as the bands'; widen bands_nm to "
            f"hold it, or {remedy}"
        )
    elif leaks[view] > _SMALL_LEAK:
        findings.advice.append(
            f"View {view} {leak}. A filter that blocks it gives better spectra under daylight "
            "and tungsten."
        )


def leaks_of_curves(
    captures: Captures, curves: list[Curves], bands: np.ndarray, findings: Findings
) -> None:
    nm = imported.tabled_wavelengths(captures, curves)
    remedy = f"block it with a filter, and end {curves[0].path.name} where that filter does"
    measure_leaks(nm, imported.tabled_response(captures, curves, nm), bands, findings, remedy)
