"""Lenses after the papers'. The papers give no foci and no metalens aperture, so those are ours."""

import math
from typing import Any

import numpy as np


def _metalens(multiplexing: str, foci_nm: Any, offset_px: float) -> dict[str, Any]:
    """Each focus is moved towards the middle of its own sector."""
    angles = 2 * math.pi * (np.arange(len(foci_nm)) + 0.5) / len(foci_nm)
    lenses = [
        {"focus_nm": nm, "offset_px": (offset_px * math.cos(angle), offset_px * math.sin(angle))}
        for nm, angle in zip(foci_nm, angles, strict=True)
    ]
    geometry = {"aperture_mm": 0.55, "distance_mm": 10, "pixel_um": 5}
    return geometry | {"metalens": {"multiplexing": multiplexing, "lenses": lenses}}


PRESETS: dict[str, dict[str, Any]] = {
    "L1": _metalens("angular", [550], 0),
    "L2": _metalens("interleaved", [475, 625], 4),
    "L4": _metalens("interleaved", np.linspace(440, 660, 4), 4),
    "L4S": _metalens("angular", np.linspace(440, 660, 4), 10),
    "L8S": _metalens("angular", np.linspace(420, 680, 8), 10),
    "array": {
        "aperture_mm": 3,
        "distance_mm": 20,
        "pixel_um": 3.45,
        "noise_sigma": 0.008,
        "array": {"passbands_nm": [(405, 490), (470, 560), (540, 630), (610, 700)]},
    },
}
