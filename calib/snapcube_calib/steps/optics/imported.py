"""PSF stacks and response curves that were measured elsewhere."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from snapcube.calibration import Layout
from snapcube.core.black_body import black_body
from snapcube.core.errors import SnapcubeError
from snapcube.formats.curves import Curves
from snapcube.formats.psf_stacks import PsfStack, read_psf_stack
from snapcube.frontend.placement import Placement
from snapcube_calib.captures.description import MAX_PSF_SIZE
from snapcube_calib.captures.folder import Captures
from snapcube_calib.findings import Findings
from snapcube_calib.steps.optics.kernels import Kernels, crop_kernels
from snapcube_calib.steps.optics.spots import Patches, Spots

_LARGEST_UNASKED = 127
_KELVIN = 1000, 40_000


def read_stack(captures: Captures, path: Path, layout: Layout) -> PsfStack:
    """A mosaic's colours may share the PSFs of one view."""
    listed = captures.description.psf_wavelengths_nm
    nm = np.array(listed) if listed else None
    if layout.mosaic:
        with suppress(SnapcubeError):
            return replace(
                read_psf_stack(path, 1, nm, captures.description.psf_axes), response=None
            )
    return read_psf_stack(path, layout.views, nm, captures.description.psf_axes)


def stack_kernels(
    stack: PsfStack,
    path: Path,
    weights: np.ndarray,
    size: int | None,
    layout: Layout,
    findings: Findings,
) -> Kernels:
    """Crop it by whole pixels, so that its values stay as they are."""
    _refuse_saturated(stack, path)
    planes = stack.psf.astype(np.float32)
    rim = np.concatenate([planes[..., [0, -1], :], planes[..., [0, -1]].swapaxes(-1, -2)], -1)
    pedestal = float(np.median(rim, (-1, -2)).min())
    if pedestal > 0.1 * planes.mean((2, 3)).min() > 0 and stack.psf.dtype.kind != "f":
        planes -= np.float32(rim.mean((-1, -2)).min())
        findings.advice.append(
            f"A background of {pedestal:g} counts was taken off {path.name}. Save it with the "
            "dark frame subtracted, to be sure of the PSFs' tails."
        )
    side = max(planes.shape[2:])
    reach = min(max(size or 0, min(side + side // 4, _LARGEST_UNASKED)), MAX_PSF_SIZE) // 2
    views = []
    for view in planes:
        white = cv2.GaussianBlur(np.tensordot(weights, view, 1).astype(np.float32), (0, 0), 2.0)
        # Beyond the stack's edge lies darkness that counts as seen.
        padded = np.pad(view, [(0, 0), (2 * reach, 2 * reach), (2 * reach, 2 * reach)])
        centre = np.array(np.unravel_index(white.argmax(), white.shape)[::-1]) + 2.0 * reach
        seen = np.ones(padded.shape[1:], bool)
        in_place = Placement(np.eye(3), (padded.shape[1], padded.shape[2]))
        views.append(Patches(padded, np.zeros(len(view)), seen, in_place, centre))
    spots = Spots(stack.wavelengths_nm, [path] * len(weights), views)
    if len(views) < layout.views:
        spots = replace(spots, shares=np.ones((layout.views, len(weights))))
    return crop_kernels(spots, weights, size, reach, True, one_lens=bool(layout.mosaic))


def _refuse_saturated(stack: PsfStack, path: Path) -> None:
    """A flat top at a converter's largest count is no PSF's own."""
    peak = float(stack.psf.max())
    tops = (stack.psf == peak).sum((2, 3))
    if peak in {2**bits - 1 for bits in range(8, 17)} and tops.max() > 4:
        view, band = np.unravel_index(tops.argmax(), tops.shape)
        raise SnapcubeError(
            f"{path} is saturated in view {view} at {stack.wavelengths_nm[band]:g} nm; measure "
            "it again with less light"
        )


def response_curves(captures: Captures, views: int) -> list[Curves]:
    """A curve for each view, or none."""
    if not captures.wants("psf"):
        return []
    table = captures.table("response")
    references = captures.description.response or ([table] if table else [])
    # The scales of several tables must agree.
    tables = [captures.curves(r, "fraction" if references[1:] else "response") for r in references]
    curves = [each for table in tables for each in table.split()]
    if tables and len(curves) != views:
        names = "; ".join(f"{table.path} has {table.listing}" for table in tables)
        raise SnapcubeError(
            f"the camera needs {views} response curves, but {names}; list one a view in "
            f"{captures.description_path.name}, as in response: "
            f"[{tables[0].path.name}:{tables[0].names[0]}, ...]"
        )
    return curves


def tabled_wavelengths(captures: Captures, curves: list[Curves]) -> np.ndarray:
    """Steps of 1 nm, over what all the tables cover."""
    spans = [curve.span_nm for curve in curves]
    if reference := captures.description.sensor_qe:
        spans.append(captures.curve(reference, "response").span_nm)
    return np.arange(max(first for first, _ in spans), min(last for _, last in spans))


def tabled_response(
    captures: Captures, curves: list[Curves], nm: np.ndarray, as_bands: bool = False
) -> np.ndarray:
    """(C, len(nm)): the curves, times the sensor's efficiency if that is given apart."""
    sample = Curves.in_bands if as_bands else Curves.at
    response = np.concatenate([sample(curve, nm) for curve in curves]).clip(0)
    if reference := captures.description.sensor_qe:
        response *= sample(captures.curve(reference, "response"), nm).clip(0)
    return response


def flat_light(captures: Captures, bands_nm: np.ndarray) -> np.ndarray | None:
    """The spectrum that lit the flat field: a black body, as in "3000 K", or a table."""
    if not (given := captures.description.flat_light):
        return None
    digits = given.upper().removesuffix("K").strip()
    if not digits.isdecimal():
        return captures.curve(given, "light").in_bands(bands_nm)[0]
    if not _KELVIN[0] <= int(digits) <= _KELVIN[1]:
        raise SnapcubeError(
            f"{captures.description_path}: flat_light must be {_KELVIN[0]} to {_KELVIN[1]} K, "
            "or the name of a table"
        )
    return 550**5 * black_body(bands_nm, int(digits))  # scaled away from underflow
