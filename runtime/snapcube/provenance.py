"""What a cube was made from, and how. A job that resumes compares it with its own."""

import hashlib
from pathlib import Path
from typing import Any

from snapcube.doubts import warn_once
from snapcube.errors import SnapcubeError
from snapcube.formats.arrays import reading
from snapcube.formats.cube_info import read_info
from snapcube.pipeline import Pipeline

INFO_KEY = "made_with"
_MARKED_BYTES = 2**14  # a header and the first pixels, whose noise no other capture shares


def input_mark(path: Path) -> str:
    """Tells files of the same name apart, and survives copying."""
    with reading(path), path.open("rb") as file:
        return hashlib.sha256(file.read(_MARKED_BYTES)).hexdigest()[:16]


def settings_of(pipeline: Pipeline) -> dict[str, Any]:
    """All that decides a frame's cube, but for a white patch and the device's rounding."""
    camera, choice = pipeline.camera, pipeline.choice
    settings = {
        "camera": (camera.calibration() if camera.has_sensor else camera.optics).fingerprint,
        "method": choice.method,
        "model": choice.model.fingerprint if choice.model else None,
        "quantity": "reflectance" if pipeline.reflectance else "radiance",
    }
    if choice.method != "guided":
        return settings
    return settings | {"seed": choice.seed} | choice.sampling.model_dump()


def refuse_other_making(cube: Path, wanted: dict[str, Any]) -> None:
    """Raise if the saved cube says that it was made in another way, and warn if it cannot say."""
    try:
        found = dict(read_info(cube)[INFO_KEY])
    except (SnapcubeError, KeyError, TypeError, ValueError):
        warn_once(f"keeping files in {cube.parent} that do not say how they were made")
        return
    for key, value in wanted.items():
        if found.get(key) != value:
            raise SnapcubeError(
                f"{cube} was made with another {key} ({_shown(found.get(key))}, and now "
                f"{_shown(value)}); resume with the same inputs and options, or choose another "
                "output, or --overwrite"
            )


def _shown(value: Any) -> str:
    return "none" if value is None else str(value)
