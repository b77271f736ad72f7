"""From a map of uncertainty to the bounds of a region's spectrum."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from snapcube.core.validation import validated
from snapcube.optics.posterior import SCALES

INFO_KEY = "uncertainty"
GAUSSIAN_WIDTH = 1.645  # standard deviations each way, which hold 90%
_PATCH = 4.0  # of a scale: the side of an area within which errors of that scale are alike

Share = Annotated[float, Field(ge=0, le=1)]


class ErrorShape(BaseModel):
    """How a cube's squared error is shared out. It is kept in the cube's `info`."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    bands: list[Share]
    scales: list[Share] = Field(min_length=len(SCALES), max_length=len(SCALES))  # of `SCALES`
    width: float = Field(gt=0)  # of a 90% interval each way, in roots of the mean squared error

    @classmethod
    def of(cls, variances: np.ndarray, width: float) -> "ErrorShape":
        """From the error at each scale in each band."""
        bands, scales = (_shares(variances.sum(axis)) for axis in (0, 1))
        return cls(bands=bands, scales=scales, width=width)

    @classmethod
    def held_in(cls, info: Mapping[str, Any], bands: int) -> "ErrorShape":
        """A cube that does not say has the same error in every band, and no averaging lowers it."""
        if INFO_KEY in info:
            shape = validated(cls, info[INFO_KEY], f"the cube's {INFO_KEY}")
            if len(shape.bands) == bands:
                return shape
        coarsest = np.eye(len(SCALES))[:, -1:]
        return cls.of(coarsest * np.ones(bands), GAUSSIAN_WIDTH)

    def mixed(self, matrix: np.ndarray) -> tuple["ErrorShape", float]:
        """After a (B, B) matrix multiplies the spectra; and the factor on the whole error."""
        variances = np.square(matrix) @ self.bands / sum(self.bands)
        return self.model_copy(update={"bands": _shares(variances)}), float(variances.sum())

    def half_widths(self, uncertainty: np.ndarray) -> np.ndarray:
        """(B,), for the mean of the pixels that have these uncertainties."""
        patches = (uncertainty.size - 1) / np.square(_PATCH * np.array(SCALES))
        remaining = np.sum(self.scales / (1 + patches))
        error = np.sqrt(uncertainty.clip(0)).mean(dtype=float)
        return self.width * error * np.sqrt(remaining * np.array(self.bands))


def _shares(parts: np.ndarray) -> list[float]:
    return [float(f"{share:.3g}") for share in parts.clip(0) / parts.clip(0).sum()]
