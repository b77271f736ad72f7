"""White balance from a white patch in the scene."""

import numpy as np

from snapcube.backends import Array, to_host
from snapcube.core.errors import SnapcubeError
from snapcube.core.region import Region
from snapcube.optics import Optics
from snapcube.optics.measurement import Measurement

_DARKEST = 0.02  # of white; below this, a drifting dark level skews the gains
_MOST_UNCERTAIN = 0.05  # standard error of a view's mean, relative to the brightest
_UNLIT = 0.02  # of the brightest view, as an infrared one may be under an LED
_MOST_SATURATED = 0.001  # of the patch; allows for a pixel that has turned hot since calibration


def white_balance_from_patch(
    measurement: Measurement, region: Region, optics: Optics | None = None
) -> np.ndarray:
    """(C,) gains for a `Frontend`, that make every view read the patch's mean level.

    They replace any gains that the measurement already holds. With `optics`, the region is in the
    cube's pixels, which a coded aperture spreads over more of its view.
    """
    shape = measurement.views.shape[-2:]
    region.check(optics.cube_shape(shape) if optics else shape)
    window = (..., *(optics.lit_by(region.window) if optics else region.window))
    patch = to_host(measurement.views[window]).astype(float)
    if measurement.gains is not None:
        patch /= measurement.gains[:, None, None]
    if measurement.saturated is not None:
        clipped = to_host(measurement.saturated[window]).any(0).mean()
        if clipped > _MOST_SATURATED:
            raise SnapcubeError(
                f"{clipped:.1%} of the white patch at {region} is saturated; shorten the exposure"
            )
    shared: Array = np.ones(patch.shape[1:], bool)
    if measurement.valid is not None:
        shared = to_host(measurement.valid[window]).all(0)
    if shared.mean() < 0.5:
        raise SnapcubeError(
            f"not every aperture sees the white patch at {region}; move it away from the edge"
        )
    if len(patch) == 1 and patch.shape[2] > region.width:
        return np.ones(1, np.float32)  # dispersed among its neighbours: only a cube can judge it
    pixels = patch[:, shared]
    levels, errors = pixels.mean(1), pixels.std(1) / np.sqrt(shared.sum())
    if levels.mean() < _DARKEST or errors.max() > _MOST_UNCERTAIN * levels.max():
        raise SnapcubeError(
            f"the white patch at {region} is too dark or uneven (it reads "
            f"{levels.mean():.3f} of white); check its position, or lengthen the exposure"
        )
    levels = levels.clip(_UNLIT * levels.max())
    return (levels.mean() / levels).astype(np.float32)
