"""The calibration file's container: named arrays in a versioned .npz archive."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from snapcube.core.errors import SnapcubeError
from snapcube.optics.kinds import INFERRED_SINCE
from snapcube.storage.arrays import save_arrays
from snapcube.storage.atomic import atomic_path

VERSION = 5
VERSION_ENTRY, KIND_ENTRY = "snapcube_calibration", "optics.kind"
_KIND_READ_SINCE = 4  # older readers pass over that entry
_SINCE = {"layout.mosaic": 2, "white_tint": 2}
_SINCE |= dict.fromkeys(("distortion", "baselines", "glare.shares", "off_axis.kernels"), 3)
_SINCE |= dict.fromkeys(("white_shading", "white_colouring"), 4)
_SINCE |= {"white_illuminant": 5}


def write_entries(path: Path, entries: Mapping[str, np.ndarray], overwrite: bool) -> None:
    """In the oldest format that holds them, so that an older snapcube opens all that it can use."""
    for_kind = INFERRED_SINCE.get(str(entries[KIND_ENTRY]), _KIND_READ_SINCE)
    version = max(for_kind, *(_SINCE.get(name, 1) for name in entries))
    with atomic_path(path, overwrite) as temporary:
        save_arrays(temporary, {VERSION_ENTRY: version, **entries})


def check_version(entries: Mapping[str, np.ndarray], path: Path) -> None:
    if VERSION_ENTRY not in entries:
        raise SnapcubeError(f"{path} is not a calibration; name a file that snapcube saved as one")
    version = np.asarray(entries[VERSION_ENTRY])
    if version.shape or version.dtype.kind not in "iu" or version < 1:
        raise SnapcubeError(f"{path} has no valid format version; restore it, or calibrate again")
    if version > VERSION:
        raise SnapcubeError(
            f"{path} is in calibration format {version}, and this snapcube reads up to {VERSION}; "
            "upgrade snapcube"
        )
