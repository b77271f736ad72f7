"""From a filter array's one corrected image to its planes. Nothing is interpolated here."""

from snapcube.backends import Array
from snapcube.calibration import Calibration
from snapcube.optics.filter_array.planes import split
from snapcube.optics.mosaic import colour_map


class FilterPlanes:
    """It stands where `BayerViews` does."""

    def __init__(self, calibration: Calibration) -> None:
        self._pattern, cell = calibration.optics.pattern, calibration.layout.places
        assert cell is not None
        self.map = colour_map(cell, calibration.cube_shape)

    def views(self, image: Array) -> Array:
        return split(image, self._pattern)

    spread = seen = views
