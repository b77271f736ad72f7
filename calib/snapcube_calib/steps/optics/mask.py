"""A coded aperture's optics, from a mask that was measured elsewhere."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from snapcube.calibration import Calibration
from snapcube.core.errors import SnapcubeError, about
from snapcube.formats.curves import Curves
from snapcube.optics import CodedOptics
from snapcube.storage.arrays import ARRAY_SUFFIXES, check_size, open_arrays, reading
from snapcube.storage.images import open_images
from snapcube_calib.captures.folder import Captures
from snapcube_calib.findings import Findings
from snapcube_calib.steps.optics import imported
from snapcube_calib.steps.sensor.maps import scale_for

_OPEN = 0.99  # the quantile of the lit pixels that counts as fully open
_MOST_NEGATIVE = 0.2  # of that; taking a dark frame off leaves less
_MAX_BYTES = 1 << 30


def import_mask(
    path: Path,
    step: int,
    bands_nm: Sequence[float],
    curves: Sequence[Curves] = (),
    noise_sigma: float | None = None,
) -> CodedOptics:
    """Optics whose view reads 1 on white. The response is the product of `curves`, if any.

    With no `noise_sigma` it is 0, and each frame's is estimated from that frame.
    """
    nm = np.array(bands_nm)
    if (np.diff(nm) <= 0).any():
        raise SnapcubeError(
            "list a mask's wavelengths from the shortest up, and make the step negative if longer "
            "ones land further left"
        )
    # A band's pixels collect all the light up to the next band, and a prism spreads red the least.
    response = np.gradient(nm)
    for curve in curves:
        response = response * curve.in_bands(nm)[0].clip(0)
        if not response.any():
            raise SnapcubeError(f"{curve.path} has no response in these bands; check the curve")
    mask, noise = read_mask(path), noise_sigma or 0.0
    response /= response.sum() * mask.mean()
    with about(path):
        return CodedOptics(nm, response[None], np.array(noise), mask, step)


def read_mask(path: Path) -> np.ndarray:
    """(H, W), about 1 where it is open. The file may repeat it for each band or colour."""
    with reading(path):
        is_arrays = path.suffix.lower() in ARRAY_SUFFIXES
        mask = np.squeeze(_read_array(path) if is_arrays else _read_pictures(path))
    if mask.dtype.kind not in "buif" or not np.isfinite(mask).all():
        raise SnapcubeError(f"{path} must hold finite, real transmissions; save it again")
    if mask.ndim == 3:
        copies = np.moveaxis(mask, int(np.argmin(mask.shape)), 0)
        if not (copies[: 3 if len(copies) == 4 else None] == copies[0]).all():  # 4 is with alpha
            raise SnapcubeError(
                f"{path} holds pictures that differ; save the mask once, as one band sees it, "
                "with no shear"
            )
        mask = copies[0]
    mask = mask.astype(np.float32)
    level = float(np.quantile(mask[mask > 0], _OPEN)) if mask.max() > 0 else 0
    if not level or np.quantile(mask, 0.01) < -_MOST_NEGATIVE * level:
        raise SnapcubeError(f"{path} is black or negative; save it with 0 where the mask is closed")
    return mask.clip(0) / np.float32(level)


def _read_array(path: Path) -> np.ndarray:
    with open_arrays(path) as stored:
        pictures = {n: a for n, a in stored.items() if sum(side > 1 for side in a.shape) > 1}
        for pattern in ("", "mask", "(^|/)mask$"):
            if len(found := [n for n in pictures if re.search(pattern, n.lower())]) == 1:
                check_size(path, pictures[found[0]].nbytes, _MAX_BYTES)
                return pictures[found[0]].load()
    raise SnapcubeError(
        f"{path} must hold one picture, or one named mask, but has "
        f"{', '.join(pictures)[:200] or 'none'}"
    )


def _read_pictures(path: Path) -> np.ndarray:
    with open_images(path) as images:
        check_size(path, 4 * sum(math.prod(image.shape) for image in images), _MAX_BYTES)
        if len({image.shape for image in images}) > 1:
            raise SnapcubeError(f"the pictures in {path} differ in size; save the mask alone")
        return np.array([image.load() for image in images])


def measure_mask(captures: Captures, calibration: Calibration, findings: Findings) -> Calibration:
    """`calibration` with the folder's mask, if it names one."""
    description = captures.description
    curves = imported.response_curves(captures, 1)
    if captures.shots("psf") or captures.psf_stack or (curves and not description.mask):
        raise SnapcubeError(
            f"a coded aperture's optics come from its mask; in {captures.description_path}, give "
            "mask, step and bands_nm along with any response, and remove any PSFs"
        )
    if not (description.mask and captures.wants("psf")):
        return calibration
    assert description.step and description.bands_nm
    curves += [captures.curve(description.sensor_qe, "response")] if description.sensor_qe else []
    path = captures.folder / description.mask
    optics = import_mask(path, description.step, description.bands_nm, curves, description.noise)
    findings.measured.append("mask")
    scale = optics.peak_white * scale_for(calibration)
    if (wanted := optics.view_shape(optics.mask.shape)) != calibration.view_shape:
        height, width = calibration.view_shape
        raise SnapcubeError(
            f"{path} and its shear light {wanted[1]}×{wanted[0]} pixels, not the frames' "
            f"{width}×{height}; check step and bands_nm, or give their place as boxes"
        )
    return replace(calibration, optics=optics, scale=scale, white_reference=None)
