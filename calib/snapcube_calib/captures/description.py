"""camera.yaml: what the frames of a capture folder cannot say for themselves."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from snapcube.calibration.fields import bayer_order
from snapcube.core.errors import SnapcubeError
from snapcube.core.validation import validated
from snapcube.service.config import GenICam, Rectangle, Section, Word
from snapcube.storage.wavelengths import nanometres, parse_wavelengths
from snapcube.storage.yaml_files import read_yaml

MAX_WAVELENGTHS = 1024
MAX_PSF_SIZE = 255
METRES = {"m": 1, "cm": 1e-2, "mm": 1e-3}


def split_pair(value: Any) -> Any:
    return re.split(r"\s*[xX×,;]\s*|\s+", value.strip("()[] ")) if isinstance(value, str) else value


def _list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _words(value: Any) -> Any:
    return re.split(r"[\s,;]+", value.strip()) if isinstance(value, str) else value


def _wavelength_range(value: Any) -> Any:
    """Spell out "400:10:700"."""
    if not isinstance(value, str) or ":" not in value:
        return _words(value)
    try:
        return parse_wavelengths(value).tolist()
    except SnapcubeError:
        raise ValueError("write a range as first:step:last, such as 400:10:700") from None


def _in_nanometres(values: list[float]) -> list[float]:
    nm = nanometres(np.array(values))
    if nm is None or len(set(nm)) < len(nm):
        raise ValueError("give wavelengths in nm, each once")
    return nm.tolist()


def _metres(value: Any) -> Any:
    found = re.fullmatch(r"(\d*[.,]?\d+)\s*([a-z]+)", str(value).strip().lower())
    if not found or found[2] not in METRES:
        raise ValueError("give a distance with its unit, such as 1.2 m, 80 cm or 500 mm")
    return round(float(found[1].replace(",", ".")) * METRES[found[2]], 6)


def _order(name: str) -> str:
    try:
        return bayer_order(name)
    except SnapcubeError as error:
        raise ValueError(str(error)) from error


def _counts(low: int, high: int) -> Any:
    return Field(ge=low, le=high)


_Views = Annotated[int, _counts(1, 16)]
_Squares = Annotated[int, _counts(4, 200)]
Wavelengths = Annotated[
    list[float],
    Field(min_length=2, max_length=MAX_WAVELENGTHS),
    BeforeValidator(_wavelength_range),
    AfterValidator(_in_nanometres),
]
_Axis = Annotated[Literal["view", "band", "y", "x"], Word]
Point = tuple[float, float]


class Reading(Section):
    """A spectrometer's reading of one region of a frame."""

    frame: str
    region: Rectangle
    spectrum: str
    quantity: Annotated[Literal["reflectance", "radiance"], Word] = "reflectance"


class Description(Section):
    layout: Annotated[tuple[_Views, _Views], BeforeValidator(split_pair)] | None = None
    mosaic: Annotated[str, AfterValidator(_order)] | None = None
    boxes: list[Rectangle] | None = None
    bit_depth: Annotated[int, _counts(8, 16)] | None = None
    saturation: Annotated[int, _counts(1, 65535)] | None = None
    exposure_ms: float | None = Field(default=None, gt=0)
    gain_db: float | None = Field(default=None, ge=-100, le=100)
    chart_squares: Annotated[tuple[_Squares, _Squares], BeforeValidator(split_pair)] | None = None
    chart_distance: Annotated[float, Field(gt=0, lt=1e9), BeforeValidator(_metres)] | None = None

    bands_nm: Wavelengths | None = None
    psf_size: Annotated[int, _counts(3, MAX_PSF_SIZE)] | None = None
    lamp: str | None = None
    psf: str | None = None
    psf_wavelengths_nm: Wavelengths | None = None
    psf_axes: Annotated[tuple[_Axis, ...], BeforeValidator(_words)] | None = None
    response: Annotated[list[str], BeforeValidator(_list)] | None = None
    sensor_qe: str | None = None
    flat_light: str | None = None

    mask: str | None = None
    step: int | None = None
    noise: float | None = Field(default=None, gt=0, lt=1)

    white_patch: Rectangle | None = None
    white_level: float = Field(default=1.0, gt=0, le=1)
    checker_corners: tuple[Point, Point, Point, Point] | None = None
    checker_values: str | None = None
    readings: list[Reading] = Field(default_factory=list)
    notes: str | None = None
    serial: str | None = Field(default=None, max_length=200)

    sweep_nm: Wavelengths | None = None  # these two are for guided capture
    genicam: GenICam | None = None

    @model_validator(mode="before")
    @classmethod
    def _any_case(cls, values: Any) -> Any:
        given = {str(key).lower(): value for key, value in values.items() if value != ""}
        return {"layout": (1, 1)} | given if given.get("mosaic") or given.get("mask") else given

    @model_validator(mode="after")
    def _one_kind(self) -> "Description":
        if self.mosaic and self.mask:
            raise ValueError("a mask needs a monochrome sensor; remove mosaic or mask")
        if (self.mosaic or self.mask) and self.layout != (1, 1):
            raise ValueError("a mosaic or a mask goes with a single lens; remove layout")
        if self.mask and not (self.step and self.bands_nm):
            raise ValueError("a mask needs bands_nm, and a step of pixels per band other than 0")
        if not self.mask and (self.step, self.noise) != (None, None):
            raise ValueError("step and noise belong to a mask; give mask, or remove them")
        return self


def read_values(path: Path) -> dict[str, Any]:
    """The file's keys, with every value as text: YAML would read 400:10:59 as one number."""
    values = read_yaml(path) or {}
    if not isinstance(values, dict):
        raise SnapcubeError(f"{path} holds no keys; write lines such as layout: [2, 2]")
    return values


def read_description(path: Path) -> Description:
    return validated(Description, read_values(path), path)
