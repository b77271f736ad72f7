"""How close an estimate is to the truth. Both are (B, H, W), with white at 1."""

import math

import numpy as np

from snapcube.colour import has_true_colour, srgb_matrix
from snapcube.core.errors import SnapcubeError

_SSIM_WINDOW = 11


def psnr(estimate: np.ndarray, truth: np.ndarray) -> float:
    """Mean over bands of each band's PSNR in dB, with peak 1. Infinite if a band is exact."""
    estimate, truth = _comparable(estimate, truth)
    with np.errstate(divide="ignore"):
        return float(np.mean(-10 * np.log10(((estimate - truth) ** 2).mean((1, 2)))))


def sam(estimate: np.ndarray, truth: np.ndarray) -> float:
    """Mean spectral angle in radians, over all pixels. A black pixel counts as a right angle."""
    estimate, truth = _comparable(estimate, truth)
    norms = np.linalg.norm(estimate, axis=0) * np.linalg.norm(truth, axis=0)
    cosine = (estimate * truth).sum(0) / (norms + 1e-12)
    return float(np.arccos(cosine.clip(-1, 1)).mean())


def ssim(estimate: np.ndarray, truth: np.ndarray, scored: np.ndarray | None = None) -> float:
    """Mean over bands of SSIM, with Wang et al.'s Gaussian window and peak 1.

    Only windows that are wholly `scored` count, and with none it is NaN.
    """
    from scipy.ndimage import minimum_filter
    from skimage.metrics import structural_similarity

    estimate, truth = _comparable(estimate, truth)
    if min(truth.shape[1:]) < _SSIM_WINDOW:
        raise SnapcubeError(f"SSIM needs {_SSIM_WINDOW} pixels a side; use a larger scene")
    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1}
    scored = np.ones(truth.shape[1:], bool) if scored is None else scored
    if not (whole := minimum_filter(scored, _SSIM_WINDOW, mode="constant")).any():
        return math.nan
    maps = (
        structural_similarity(*bands, full=True, **options)[1]
        for bands in zip(estimate, truth, strict=True)
    )
    return float(np.mean([each[whole].mean(dtype=float) for each in maps]))


def delta_e(estimate: np.ndarray, truth: np.ndarray, wavelengths_nm: np.ndarray) -> float:
    """Mean CIEDE2000 difference, taking both as reflectances under D65."""
    from coloraide.spaces.srgb_linear import RGB_TO_XYZ
    from skimage.color import deltaE_ciede2000, xyz2lab

    estimate, truth = _comparable(estimate, truth)
    if len(wavelengths_nm) != len(truth):
        raise SnapcubeError(
            f"{len(truth)} bands need as many wavelengths, not {len(wavelengths_nm)}"
        )
    to_xyz = (RGB_TO_XYZ @ srgb_matrix(wavelengths_nm, "reflectance")).astype(np.float32)
    labs = [xyz2lab(np.tensordot(cube, to_xyz, (0, 1))) for cube in (estimate, truth)]
    return float(deltaE_ciede2000(*labs).mean())


def score(
    estimate: np.ndarray,
    truth: np.ndarray,
    wavelengths_nm: np.ndarray,
    scored: np.ndarray | None = None,
) -> dict[str, float]:
    """Over all pixels, or those that an (H, W) mask has `scored`. False colour has no ΔE."""
    cubes = _comparable(estimate, truth)
    ours, true = cubes if scored is None else (cube[:, scored, None] for cube in cubes)
    return {
        "psnr": psnr(ours, true),
        "ssim": ssim(estimate, truth, scored),
        "sam": sam(ours, true),
        "delta_e": delta_e(ours, true, wavelengths_nm)
        if has_true_colour(wavelengths_nm)
        else np.nan,
    }


def _comparable(estimate: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if estimate.shape != truth.shape or truth.ndim != 3:
        raise SnapcubeError(
            f"cannot compare shapes {estimate.shape} and {truth.shape}; "
            "give two cubes of the same (bands, height, width)"
        )
    precision = np.result_type(estimate, truth, np.float32)
    return estimate.astype(precision, copy=False), truth.astype(precision, copy=False)
