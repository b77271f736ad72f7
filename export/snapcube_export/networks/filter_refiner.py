"""The refiner, for any set of filters from 400 to 1000 nm."""

from collections.abc import Mapping
from typing import Any, Literal

import torch
from pydantic import Field

from snapcube.models.prior import INFRARED_FILE, Prior
from snapcube.optics.lens.optics import ANY_FILTERS_MODEL
from snapcube_export.networks.refiner import Refiner, RefinerOptions

_RANK = 24  # it holds generated scenes to 64 dB


class FilterRefinerOptions(RefinerOptions):
    widths: tuple[int, ...] = (48, 64, 64)
    full_res: int = Field(8, ge=1, le=16)  # behind sharp lenses, colour has fine detail too
    noise_scale: float = Field(0.5, gt=0)
    posterior: Literal[True] = True
    uncertainty: Literal[False] = False


class FilterRefiner(Refiner):
    """It works in the bundled basis for that whole range, of which a camera uses its own part."""

    name, options_type = "filter-refiner", FilterRefinerOptions

    def __init__(self, channels: int, prior: Prior, options: FilterRefinerOptions) -> None:
        super().__init__(channels, prior, options)
        self.spread = torch.arange(1.0, prior.rank + 1) ** -1.65  # as this basis falls off

    @classmethod
    def working_prior(cls, fitted: Prior, options: Mapping[str, Any]) -> Prior:
        wide = Prior.load(INFRARED_FILE)
        covariances = wide.ring_covariances[:, :_RANK, :_RANK].copy()
        return Prior(wide.wavelengths_nm, wide.basis[:, :_RANK].copy(), covariances)

    def manifest_sections(self) -> dict[str, Any]:
        sections = super().manifest_sections()
        relative = sections["network"].model_copy(update={"relative_error": True})
        return sections | {"kind": ANY_FILTERS_MODEL, "network": relative}
