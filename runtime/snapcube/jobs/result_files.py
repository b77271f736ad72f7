"""The files of a job's maps and tables.

Frames finish in any order, and over several runs. So each frame's rows go to a small file, and the
tables are put together from those.
"""

import csv
import io
import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from snapcube.analysis import ClassSet, CsvLog, csv_text
from snapcube.analysis.tables import Row
from snapcube.core.errors import SnapcubeError
from snapcube.cube import Cube
from snapcube.jobs.analysis import CLASSES, Analysis, Results
from snapcube.jobs.outputs import Outputs
from snapcube.jobs.provenance import Provenance
from snapcube.jobs.resuming import CHANGED, UNPROVEN, OutputConflict, check_made_with, checksum
from snapcube.storage.arrays import reading
from snapcube.storage.atomic import atomic_path, atomic_paths, refuse_existing
from snapcube.storage.map_files import read_map, write_map
from snapcube.storage.text import read_text

VERSION, VERSION_ENTRY = 1, "snapcube_rows"

_SAME_SPECTRA = 1e-3  # of the peak; devices round differently


class ResultFiles:
    """`overwrite` and `resume` are as for cubes."""

    def __init__(self, analysis: Analysis, outputs: Outputs, overwrite: bool, resume: bool) -> None:
        self.analysis, self._outputs = analysis, outputs
        self._overwrite, self._resume = overwrite, resume
        self._with_rows: set[str] = set()
        self._has_new_classes = False

    @cached_property
    def _maps(self) -> dict[str, dict[str, Any]]:
        return self.analysis.maps

    @cached_property
    def _settings(self) -> dict[str, Any]:
        return self.analysis.settings

    @property
    def _tables(self) -> dict[str, Path]:
        return {key: self._outputs.job_file(f"{key}.csv") for key in self.analysis.tables}

    @property
    def _classes_file(self) -> Path:
        return self._outputs.job_file(f"{CLASSES}.json")

    def outcome(self) -> Iterator[str]:
        if self._maps:
            yield f"maps: {', '.join(str(self._outputs.maps_place(key)) for key in self._maps)}"
        if self._tables:
            yield f"tables: {', '.join(map(str, self._tables.values()))}"
        if self.analysis.marks:
            yield f"classes: {self._classes_file}"

    def mark(self, cube: Cube) -> None:
        """Take the classes from this cube. A job that resumes goes on with those that it saved."""
        self.analysis.mark(cube)
        self._has_new_classes = True
        if self._taken([self._classes_file]) and self._resume:
            with suppress(SnapcubeError):
                if _are_alike(saved := ClassSet.load(self._classes_file), self.analysis.classes):
                    self.analysis.classes, self._has_new_classes = saved, False
            if self._has_new_classes and not self._overwrite:
                raise OutputConflict(self._classes_file, "holds other classes")

    def may_keep(self, name: str) -> bool:
        """Whether `keep` should look at this frame. Refuses files that are in its way."""
        has_maps = bool(self._taken(self._map_files(name).values()))
        return self._resume and (has_maps or self._outputs.rows_file(name).exists())

    def keep(self, name: str, made_with: Provenance) -> dict[str, Any] | None:
        """The `info` of its cube, if all of a frame's results are there and were made like this."""
        maps = [self._is_kept(path, made_with, key) for key, path in self._map_files(name).items()]
        with suppress(SnapcubeError, KeyError, TypeError):  # rows can be worked out again
            saved = read_rows(self._outputs.rows_file(name))
            is_same = (saved["info"]["made_with"], saved["analysis"]) == (made_with, self._settings)
            if is_same:
                self._with_rows.add(name)
                return saved["info"] if all(maps) else None
        return None

    def check_tables(self, names: Collection[str]) -> None:
        """Without `overwrite`, a table is replaced only if the new one will hold all its rows."""
        for key, path in self._tables.items():
            if self._taken([path]) and not self._overwrite:
                rows = self._rows(key, [name for name in names if name in self._with_rows])
                ours = {
                    each
                    for row in rows
                    for each in _row_hashes(io.StringIO(csv_text([row])[1:], None))
                }
                with reading(path), path.open(encoding="utf-8-sig", errors="replace") as lines:
                    if not all(each in ours for each in _row_hashes(lines)):
                        raise OutputConflict(path, "has been changed, or is of another job")

    def save(self, cube: Cube, results: Results) -> None:
        info = {key: value for key, value in cube.info.items() if key != "checksums"}
        name, maps = info["source"], self._map_files(info["source"])
        self._save_new_classes()
        rows = {VERSION_ENTRY: VERSION, "analysis": self._settings, "info": info}
        # Whatever is in the way has been proven to be this frame's, or may be overwritten.
        with atomic_paths([self._outputs.rows_file(name), *maps.values()], True) as (
            first,
            *others,
        ):
            first.write_text(json.dumps(rows | {"tables": results.tables}))
            for key, path in zip(maps, others, strict=True):
                values = results.maps[key]
                facts = {"quantity": cube.quantity, "checksum": checksum(values), "info": info}
                write_map(path, values, cube.valid, self._maps[key] | facts)
        self._with_rows.add(name)

    def write_tables(self, names: Iterable[str]) -> None:
        """Of those frames that have their rows, in this order."""
        names = [name for name in names if name in self._with_rows]
        if not names:
            return
        self._save_new_classes()
        for key, path in self._tables.items():
            # Recordings of different cameras have different bands.
            blank = dict.fromkeys(column for row in self._rows(key, names) for column in row)
            with (
                atomic_path(path, self._overwrite or self._resume) as partial,
                CsvLog(partial) as log,
            ):
                for row in self._rows(key, names):
                    log.write([blank | row])

    def _save_new_classes(self) -> None:
        if self._has_new_classes and self.analysis.classes:
            self.analysis.classes.save(self._classes_file, self._overwrite)
            self._has_new_classes = False

    def _rows(self, table: str, names: list[str]) -> Iterator[Row]:
        for name in names:
            yield from read_rows(self._outputs.rows_file(name))["tables"][table]

    def _map_files(self, name: str) -> dict[str, Path]:
        return {key: self._outputs.map_file(name, key) for key in self._maps}

    def _taken(self, files: Iterable[Path]) -> list[Path]:
        for file in (taken := self._outputs.in_the_way(files)):
            refuse_existing(file, self._overwrite or self._resume)
        return taken

    def _is_kept(self, path: Path, made_with: Provenance, key: str) -> bool:
        try:
            if is_there := path.exists():
                _check_map(path, made_with | self._maps[key])
        except OutputConflict:
            if self._overwrite:
                return False
            raise
        return is_there


def read_rows(path: Path) -> dict[str, Any]:
    with reading(path):
        if (saved := json.loads(read_text(path)))[VERSION_ENTRY] > VERSION:
            raise SnapcubeError(f"{path} was saved by a newer snapcube; upgrade to read it")
        return saved


def _check_map(path: Path, wanted: Provenance) -> None:
    try:
        values, facts = read_map(path)
        found = {key: facts[key] for key in wanted if key in facts} | facts["info"]["made_with"]
    except (SnapcubeError, KeyError, TypeError) as error:
        raise OutputConflict(path, UNPROVEN) from error
    check_made_with(path, found, wanted)
    if checksum(values) != facts.get("checksum"):
        raise OutputConflict(path, CHANGED)


def _row_hashes(lines: Iterable[str]) -> Iterator[int]:
    """A hash of each row's filled cells."""
    for row in csv.DictReader(lines):
        yield hash(frozenset((column, str(cell)) for column, cell in row.items() if cell))


def _are_alike(one: ClassSet, other: ClassSet | None) -> bool:
    facts = "names", "quantity", "max_angle_deg", "wavelengths_nm"
    return (
        other is not None
        and all(np.array_equal(getattr(one, fact), getattr(other, fact)) for fact in facts)
        and np.abs(one.spectra - other.spectra).max() <= _SAME_SPECTRA * one.spectra.max()
    )
