"""Readings as rows of CSV. Each row says where it came from, so tables may be cut and joined."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from snapcube.analysis.regions import Reading
from snapcube.core.errors import SnapcubeError
from snapcube.storage.atomic import refuse_existing

if TYPE_CHECKING:
    from snapcube.cube import Cube

Row: TypeAlias = dict[str, str | float | None]

UNITS = {"radiance": "relative radiance", "reflectance": "reflectance (fraction)"}

# Where a spreadsheet may start a cell, whichever separator it expects.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])")


def frame_facts(cube: Cube) -> Row:
    """None for what the cube does not say. The time is in UTC."""
    info = cube.info
    time = None
    if seconds := info.get("timestamp"):
        with suppress(OverflowError, OSError, TypeError, ValueError):
            time = datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="milliseconds")
    known = ("recording", "source", "camera", "calibration", "method", "exposure_us", "gain_db")
    return {
        "frame": info.get("frame"),
        "time": time,
        **{name: info.get(name) for name in known},
        "units": UNITS[cube.quantity],
        "flags": " ".join(sorted(cube.flags)),
    }


def region_rows(cube: Cube, readings: Iterable[Reading]) -> list[Row]:
    facts, bands = frame_facts(cube), [f"{nm:.7g} nm" for nm in cube.wavelengths_nm]
    rows = []
    for reading in readings:
        place = {"region": reading.name, **asdict(reading.region)}
        row = facts | place | {"valid_pixels": reading.valid_pixels} | _area_cells(reading.areas)
        low, high = (
            np.full((2, len(bands)), np.nan) if reading.interval is None else reading.interval
        )
        spectra = {
            prefix + band: _number(value)
            for prefix, values in (("", reading.spectrum), ("low ", low), ("high ", high))
            for band, value in zip(bands, values, strict=True)
        }
        medians = {f"median {name}": _number(v) for name, v in reading.medians.items()}
        if taken := reading.indices.keys() & {*row, *medians, *spectra}:
            raise SnapcubeError(f"the table has a column {taken.pop()!r}; rename that index")
        means = {name: _number(value) for name, value in reading.indices.items()}
        rows.append(row | means | medians | spectra)
    return rows


def area_row(cube: Cube, areas: Mapping[str, int]) -> Row:
    return frame_facts(cube) | _area_cells(areas)


def csv_text(rows: Sequence[Row], header: bool = True) -> str:
    """The rows must have the same columns. A byte order mark tells Excel that it is UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text)
    if header and rows:
        text.write("\ufeff")
        writer.writerow(map(_cell, rows[0]))
    writer.writerows(map(_cell, row.values()) for row in rows)
    return text.getvalue()


class CsvLog:
    """A new CSV file that grows a frame at a time. The first rows set its `columns`."""

    def __init__(self, path: str | Path, overwrite: bool = False) -> None:
        self.path, self.size = Path(path), 0
        self.columns: list[str] = []
        refuse_existing(self.path, overwrite)
        with self._writing():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("wb" if overwrite else "xb", buffering=0)

    def __enter__(self) -> CsvLog:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def fits(self, rows: Sequence[Row]) -> bool:
        """Other bands, indices or classes need another file."""
        return all(list(row) == (self.columns or list(rows[0])) for row in rows)

    def write(self, rows: Sequence[Row]) -> None:
        """All of them or, on a full disk, none."""
        if not self.fits(rows):
            raise SnapcubeError(
                f"{self.path} is of other bands, indices or classes; start a new log"
            )
        whole = left = csv_text(rows, not self.columns).encode(errors="replace")
        with self._writing():
            try:
                while left:
                    left = left[self._file.write(left) :]
            except OSError:
                self._file.truncate(self._file.seek(self.size))
                raise
        self.size += len(whole)
        self.columns = list(rows[0]) if rows else self.columns

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SnapcubeError(
                f"cannot write {self.path}: {error.strerror}; check the path and the free space"
            ) from error


def _area_cells(areas: Mapping[str, int]) -> Row:
    return {f"pixels of {name}": pixels for name, pixels in areas.items()}


def _number(value: float) -> float | None:
    return float(f"{value:.7g}") if math.isfinite(value) else None


def _cell(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from taking text for a formula."""
    return value if isinstance(value, int | float | None) else _FORMULA.sub(r"\1'", str(value))
