"""Tables of values against wavelength, as people and instruments save them."""

import csv
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from snapcube.errors import SnapcubeError
from snapcube.formats.arrays import reading
from snapcube.formats.stored import read_header

COVERAGE_SLACK_NM = 2.0  # curves traced from a data sheet start at 400.3 nm, say

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*(%|[nuµμ]m)?")
_BLANKS = ("", "nan", "na", "n/a", "-", "#n/a")
_WAVELENGTH = re.compile(r"wave|lambda|λ|\bwl\b|^\W*[nuµμ]m\W*$", re.IGNORECASE)
_NM_RANGE = 100, 3000

_Row = tuple[int, list[str]]  # a line's number and its cells


@dataclass(frozen=True, eq=False)
class Curves:
    path: Path
    wavelengths_nm: np.ndarray  # (n,), increasing
    values: np.ndarray  # (columns, n) fractions; NaN where a cell is empty
    names: tuple[str, ...]  # from the header, or "1", "2", ...

    def column(self, name: str) -> "Curves":
        """One curve, by its heading in any letter case, or by its number from 1."""
        wanted = name.strip().casefold()
        for labels in (self.names, [str(n + 1) for n in range(len(self.names))]):
            if wanted in (folded := [label.casefold() for label in labels]):
                return self.split()[folded.index(wanted)]
        raise SnapcubeError(f"{self.path} has no column {name!r}; choose from {self.listing}")

    def split(self) -> list["Curves"]:
        pairs = zip(self.values, self.names, strict=True)
        return [replace(self, values=values[None], names=(name,)) for values, name in pairs]

    @property
    def span_nm(self) -> tuple[float, float]:
        known = self.wavelengths_nm[~np.isnan(self.values).all(0)]
        return float(known[0]), float(known[-1])

    @property
    def listing(self) -> str:
        return ", ".join(self.names)[:300]

    def at(self, nm: np.ndarray) -> np.ndarray:
        """(columns, len(nm)), interpolated. The table must cover the wavelengths."""
        rows = []
        for values in self.values:
            known = self.wavelengths_nm[present := ~np.isnan(values)]
            if min(nm) < known[0] - COVERAGE_SLACK_NM or max(nm) > known[-1] + COVERAGE_SLACK_NM:
                raise SnapcubeError(
                    f"{self.path} covers {known[0]:g} to {known[-1]:g} nm, but {min(nm):g} to "
                    f"{max(nm):g} nm are needed; extend the table, or use fewer wavelengths"
                )
            rows.append(np.interp(nm, known, values[present]))
        return np.array(rows)

    def in_bands(self, bands_nm: np.ndarray) -> np.ndarray:
        """(columns, B): like `at`, but a table finer than the bands is averaged over each."""
        sampled = self.at(bands_nm)
        grid = self.wavelengths_nm
        inside = grid[(grid >= bands_nm[0]) & (grid <= bands_nm[-1])]
        if len(inside) < 2 * len(bands_nm) or len(bands_nm) < 2:
            return sampled
        reach = np.minimum(bands_nm - grid[0], grid[-1] - bands_nm).clip(
            0, np.gradient(bands_nm) / 2
        )
        fine = bands_nm[:, None] + reach[:, None] * np.linspace(-0.95, 0.95, 20)
        return np.array(
            [np.interp(fine, grid[~np.isnan(v)], v[~np.isnan(v)]).mean(1) for v in self.values]
        )


def read_curves(path: str | Path) -> Curves:
    """Read wavelengths in nm, µm or m, and one or more columns of fractions or percentages."""
    path = Path(path)
    with reading(path):
        text = read_header(path)
    if "\0" in text:
        raise SnapcubeError(f"{path} is not a text file; save the table as CSV")
    header, rows = _split(path, text.splitlines())
    if _runs_across(header, rows):
        columns = [cells for _, cells in rows]
        header = [cells[0] for cells in columns] if not _is_number(columns[0][0]) else []
        start = 1 if header else 0
        width = max(map(len, columns))
        rows = [(n, [c[n] if n < len(c) else "" for c in columns]) for n in range(start, width)]
    table = _numbers(path, rows)
    names = [*header, *[""] * table.shape[1]][: table.shape[1]]
    first = next((n for n, name in enumerate(names) if _WAVELENGTH.search(name)), 0)
    kept = [n for n in range(first + 1, table.shape[1]) if not np.isnan(table[:, n]).all()]
    table = table[~np.isnan(table[:, first])]
    if not kept or len(table) < 2:
        raise _not_a_table(path)
    if any(_WAVELENGTH.search(names[n]) for n in kept):
        raise SnapcubeError(f"{path} has several wavelength columns; save each curve on its own")
    nm, values = _in_order(_in_nanometres(path, table[:, first]), table[:, kept].T)
    marked = [["%" in names[n] or any("%" in "".join(c[n : n + 1]) for _, c in rows)] for n in kept]
    # A quantum efficiency may pass 1 a little, but a curve in percent always goes far beyond.
    values /= np.where(np.array(marked) | (np.nanmax(values) > 1.5), 100, 1)
    return Curves(path, nm, values, tuple(names[n] or str(at + 1) for at, n in enumerate(kept)))


def _not_a_table(path: Path) -> SnapcubeError:
    return SnapcubeError(f"{path} holds no curve; give rows of a wavelength, then its values")


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _is_data(cells: list[str]) -> bool:
    """A label may come first."""
    rest = [cell for cell in cells[1:] if cell.lower() not in _BLANKS]
    return all(map(_is_number, rest)) and sum(map(_is_number, cells)) >= 2


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    return [c.strip() for c in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _split(path: Path, lines: list[str]) -> tuple[list[str], list[_Row]]:
    """The header, and every row from the first of data to the last."""
    if max(map(len, lines), default=0) > csv.field_size_limit():
        raise _not_a_table(path)
    comment = re.compile(r"\s*(#|%|//)+")
    body = [(n, line) for n, line in enumerate(lines, start=1) if line.strip(' \t,;"')]
    data = [(n, line) for n, line in body if not comment.match(line)]
    sample = [line for _, line in data[:: 1 + len(data) // 200]]
    # Earlier separators win a tie, since a comma may be a decimal one.
    separator = max("\t; ,", key=lambda s: sum(_is_plain_data(_cells(x, s), s) for x in sample))
    rows = [(n, _cells(line, separator)) for n, line in data]
    found = [at for at, (_, cells) in enumerate(rows) if _is_data(cells)]
    if not found:
        raise _not_a_table(path)
    rows = rows[found[0] : found[-1] + 1]
    if len(rows) > 1 and _is_label(rows[0][1][0]) and _is_number(rows[1][1][0]):
        return rows[0][1], rows[1:]  # columns with numbers for names
    above = [comment.sub("", x, 1) if comment.match(x) else x for n, x in body if n < rows[0][0]]
    width = max(_width(cells) for _, cells in rows)
    headings = [cells for line in above[-3:] if _width(cells := _cells(line, separator)) == width]
    named = [cells for cells in headings if any(map(_WAVELENGTH.search, cells))]
    plain = [cells for cells in headings[::-1] if not any(map(_is_number, cells))]
    return [*named, *plain, []][0], rows


def _width(cells: list[str]) -> int:
    """Without the empty cells that spreadsheets add at the end."""
    return max((at for at, cell in enumerate(cells, start=1) if cell), default=0)


def _is_label(cell: str) -> bool:
    return bool(cell) and not _is_number(cell)


def _is_plain_data(cells: list[str], separator: str) -> bool:
    """A row such as `400, 0.5` splits at its space too, into a number that ends in a comma."""
    return _is_data(cells) and not (separator == " " and cells[0].endswith(","))


def _runs_across(header: list[str], rows: list[_Row]) -> bool:
    """Whether the wavelengths fill the first row, not the first column."""
    cells = rows[0][1]
    if _is_label(cells[0]):
        return True
    if header or _width(cells) <= max(len(rows), 3):
        return False
    values = np.array([_value(cell) for cell in cells if _is_number(cell)])
    return abs(np.sign(np.diff(values)).mean()) == 1 and nanometres(values) is not None


def _value(cell: str) -> float:
    return float(cell.rstrip("%nuµμm ").replace(",", "."))


def _numbers(path: Path, rows: list[_Row]) -> np.ndarray:
    table = np.full((len(rows), max(len(cells) for _, cells in rows)), np.nan)
    for row, (number, cells) in zip(table, rows, strict=True):
        for column, cell in enumerate(cells):
            if _is_number(cell) and np.isfinite(value := _value(cell)):
                row[column] = value
            elif cell.lower() not in _BLANKS:
                raise SnapcubeError(
                    f"{path}, line {number}: {cell[:40]!r} is not a number; correct or remove it"
                )
    width = max(_width(cells) for _, cells in rows)
    for number, cells in rows:
        if 1 < len(cells) < width:
            raise SnapcubeError(
                f"{path}, line {number}: {len(cells)} values, where another row has {width}; "
                "give every row the same columns"
            )
    return table


def nanometres(wavelengths: np.ndarray) -> np.ndarray | None:
    """Wavelengths in nm, µm or m as nm; None if they are plausible in none of those."""
    for unit in (1, 1e3, 1e9):
        nm = np.round(wavelengths.astype(float) * unit, 3)
        if _NM_RANGE[0] <= nm.min() and nm.max() <= _NM_RANGE[1]:
            return nm
    return None


def _in_nanometres(path: Path, wavelengths: np.ndarray) -> np.ndarray:
    if (nm := nanometres(wavelengths)) is None:
        raise SnapcubeError(
            f"{path} has wavelengths from {wavelengths.min():g} to {wavelengths.max():g}; put "
            "them in the first column, in nm or µm"
        )
    return nm


def _in_order(nm: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort, and average the rows of a wavelength that repeats."""
    grid, places = np.unique(nm, return_inverse=True)
    totals = np.array([np.bincount(places, np.nan_to_num(row)) for row in values])
    counts = np.array([np.bincount(places, ~np.isnan(row)) for row in values])
    return grid, np.divide(totals, counts, out=np.full_like(totals, np.nan), where=counts > 0)
