"""What a viewer asks to see."""

import json
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from snapcube.core.errors import SnapcubeError
from snapcube.core.validation import validated
from snapcube.service.config import Rectangle, Section
from snapcube.service.loop.saved import Kind

MAX_PROBES = 8
_Fraction = Annotated[float, Field(ge=0, le=1)]
_Side = Annotated[int, Field(ge=64, le=2048)]
_Apertures = Annotated[int, Field(ge=1, le=8)]
_Mode = Literal[
    "rgb",
    "band",
    "ratio",
    "angle",
    "index",
    "classes",
    "uncertainty",
    "validity",
    "parallax",
    "raw",
]


class Replay(Section):
    kind: Kind
    name: str
    position: NonNegativeInt = 0
    reflectance: bool | None = None


class View(Section):
    serial: int = 0  # comes back with the picture
    mode: _Mode = "rgb"
    still: str | None = None  # the key of a frozen or refined frame
    replay: Replay | None = None
    index: str = "NDVI"
    scale: tuple[float, float] | None = None
    pointer: tuple[NonNegativeInt, NonNegativeInt] | None = None  # x and y
    longest_side: int = Field(default=1024, ge=64, le=4096)
    band_nm: float = 550
    over_nm: float = 650  # the ratio's denominator
    probes: tuple[Rectangle, ...] = Field(default=(), max_length=MAX_PROBES)
    reference: int = Field(default=0, ge=0)  # the probe that angles are measured from
    zoom: tuple[_Fraction, _Fraction] | None = None  # x and y within each sub-image, shown 1:1
    zoom_size: tuple[_Side, _Side] = (640, 640)  # the width and height that the crops may fill
    grid: tuple[_Apertures, _Apertures] = (2, 2)  # rows and columns, until a calibration tells
    mark_saturated: bool = True
    mark_invalid: bool = False

    def only_points(self, other: "View") -> bool:
        """Whether it gives the same picture."""
        return self == other.model_copy(update={"serial": self.serial, "pointer": self.pointer})

    @classmethod
    def parse(cls, text: str) -> "View":
        try:
            return validated(cls, json.loads(text), "the view")
        except (ValueError, RecursionError) as error:
            raise SnapcubeError("a view must be a JSON object") from error
