"""camera.yaml: what the frames of a capture folder cannot say for themselves."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import yaml
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from snapcube.config import GenICam, Rectangle, Section, Word
from snapcube.errors import SnapcubeError
from snapcube.formats.curves import nanometres
from snapcube.formats.yaml_files import read_yaml
from snapcube.validation import validated

MAX_WAVELENGTHS = 1024
MAX_PSF_SIZE = 255


def _pair(value: Any) -> Any:
    return re.split(r"\s*[xX×,]\s*|\s+", value.strip("()[] ")) if isinstance(value, str) else value


def _list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _words(value: Any) -> Any:
    return re.split(r"[\s,]+", value.strip()) if isinstance(value, str) else value


def _wavelength_range(value: Any) -> Any:
    """Spell out "400:10:700"."""
    if not isinstance(value, str) or ":" not in value:
        return _words(value)
    try:
        first, step, last = map(float, value.split(":"))
    except ValueError:
        first = step = last = 0
    if not (0 < step <= last - first <= step * MAX_WAVELENGTHS < np.inf):
        raise ValueError("write a range as first:step:last, such as 400:10:700")
    return np.arange(first, last + step / 1000, step).tolist()


def _in_nanometres(values: list[float]) -> list[float]:
    nm = nanometres(np.array(values))
    if nm is None or len(set(nm)) < len(nm):
        raise ValueError("give wavelengths in nm, each once")
    return nm.tolist()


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
_Point = tuple[float, float]


class Reading(Section):
    """A spectrometer's reading of one region of a frame."""

    frame: str
    region: Rectangle
    spectrum: str
    quantity: Annotated[Literal["reflectance", "radiance"], Word] = "reflectance"


class Description(Section):
    layout: Annotated[tuple[_Views, _Views], BeforeValidator(_pair)] | None = None
    boxes: list[Rectangle] | None = None
    bit_depth: Annotated[int, _counts(8, 16)] | None = None
    saturation: Annotated[int, _counts(1, 65535)] | None = None
    exposure_ms: float | None = Field(default=None, gt=0)
    gain_db: float | None = Field(default=None, ge=-100, le=100)
    chart_squares: Annotated[tuple[_Squares, _Squares], BeforeValidator(_pair)] | None = None

    bands_nm: Annotated[Wavelengths, AfterValidator(sorted)] | None = None
    psf_size: Annotated[int, _counts(3, MAX_PSF_SIZE)] | None = None
    lamp: str | None = None
    psf: str | None = None
    psf_wavelengths_nm: Wavelengths | None = None
    psf_axes: Annotated[tuple[_Axis, ...], BeforeValidator(_words)] | None = None
    response: Annotated[list[str], BeforeValidator(_list)] | None = None
    sensor_qe: str | None = None
    flat_light: str | None = None

    white_patch: Rectangle | None = None
    white_level: float = Field(default=1.0, gt=0, le=1)
    checker_corners: tuple[_Point, _Point, _Point, _Point] | None = None
    checker_values: str | None = None
    readings: list[Reading] = Field(default_factory=list)
    notes: str | None = None

    sweep_nm: Wavelengths | None = None  # these two are for guided capture
    genicam: GenICam | None = None

    @model_validator(mode="before")
    @classmethod
    def _any_case(cls, values: Any) -> Any:
        return {str(key).lower(): value for key, value in values.items() if value != ""}


def read_values(path: Path) -> dict[str, Any]:
    """The file's keys, with every value as text: YAML would read 400:10:59 as one number."""
    values = read_yaml(path, yaml.BaseLoader) or {}
    if not isinstance(values, dict):
        raise SnapcubeError(f"{path} holds no keys; write lines such as layout: [2, 2]")
    return values


def read_description(path: Path) -> Description:
    return validated(Description, read_values(path), path)
