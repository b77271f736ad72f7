"""How much the PSF changes over the field. The solvers take it to be the same everywhere."""

import numpy as np

from snapcube.calibration import Calibration
from snapcube.errors import SnapcubeError
from snapcube.formats.arrays import reading
from snapcube_calib.captures import Captures, shots_in
from snapcube_calib.findings import FieldPoint, Findings
from snapcube_calib.interpolation import psfs_at
from snapcube_calib.kernels import BACKGROUND_ERROR, Kernels, crop_kernels
from snapcube_calib.spots import read_spots

_SMALL_CHANGE = 0.25
_CLEAN = 20  # standard errors


def measure_field(captures: Captures, calibration: Calibration, findings: Findings) -> None:
    """Each subfolder of off_axis holds a short sweep with the pinhole somewhere else."""
    if not (folder := captures.subfolder("off_axis")):
        return
    with reading(folder):
        places = sorted(p for p in folder.iterdir() if p.is_dir() and not p.name.startswith("."))
    size = max(calibration.optics.psf.shape[2:]) | 1
    for place in places or [folder]:
        spots = read_spots(captures, shots_in(place), calibration, size)
        kernels = crop_kernels(spots, np.ones(len(spots.paths)), size, size // 2)
        findings.field_points.append(_compare(place.name, kernels, calibration))
    worst = max(findings.field_points, key=lambda point: point.change)
    if worst.change > _SMALL_CHANGE:
        findings.advice.append(
            f"The PSF at {worst.name} differs from the calibrated one by {worst.change:.0%}, so "
            "spectra there will be worse. Check the lens's tilt, or use a smaller region."
        )


def _compare(name: str, kernels: Kernels, calibration: Calibration) -> FieldPoint:
    """Over the planes that hold enough light, each counting by that light."""
    optics, size = calibration.optics, kernels.planes.shape[-1]
    nm = kernels.wavelengths_nm
    lit = (
        (kernels.sums > _CLEAN * kernels.errors)
        & (nm >= optics.wavelengths_nm[0])
        & (nm <= optics.wavelengths_nm[-1])
    )
    if not lit.any():
        raise SnapcubeError(
            f"{kernels.paths[0]} has too little light within the bands; lengthen the exposure"
        )
    central = np.array([psfs_at(optics.wavelengths_nm, psf, nm) for psf in optics.psf])
    expected = np.fft.fft2(central[lit] * kernels.sums[lit][:, None, None], (size, size))
    measured = np.fft.fft2(kernels.planes[lit])
    # A common shift is only where the origin was put, so take the best of a fine grid of them.
    shifts = np.exp(2j * np.pi * np.outer(np.arange(-8, 8, 0.05) * size / 32, np.fft.fftfreq(size)))
    shared = (shifts @ (measured * expected.conj()).sum(0) @ shifts.T).real.max()
    noise = np.square(kernels.errors[lit]).sum() * size**2 / BACKGROUND_ERROR**2
    powers = [np.square(np.abs(each)).sum() for each in (measured, expected)]
    change = np.sqrt(max(powers[0] - noise + powers[1] - 2 * shared, 0) / powers[1])
    # For a given light, a PSF's sum of squares falls as its area grows.
    width_ratio = np.sqrt(powers[1] / max(powers[0] - noise, 1e-30))
    return FieldPoint(name, kernels.position, float(change), float(width_ratio))
