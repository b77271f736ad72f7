"""What a job works out from each cube: maps of indices and classes, and rows of tables."""

import re
from collections import defaultdict
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from snapcube.analysis import DEFAULT_MAX_ANGLE_DEG, ClassSet, Regions, area_row, region_rows
from snapcube.analysis.names import checked_names
from snapcube.analysis.regions import parse_indices
from snapcube.analysis.tables import Row
from snapcube.core.errors import SnapcubeError, about
from snapcube.core.region import Region
from snapcube.cube import Cube
from snapcube.formats.classes import read_classes
from snapcube.jobs.provenance import HASH_DIGITS
from snapcube.pipeline import Pipeline
from snapcube.sources.files import claim_name

CLASSES, REGIONS = "classes", "regions"


class Results(NamedTuple):
    """Those of one frame."""

    maps: dict[str, np.ndarray]
    tables: dict[str, list[Row]]


class Analysis:
    """It takes the options as they are typed. `marks` become classes once `mark` has a cube."""

    def __init__(
        self,
        indices: Sequence[str] = (),
        regions: Sequence[str] = (),
        classes_file: Path | None = None,
        marks: Sequence[str] = (),
        max_angle_deg: float | None = None,
    ) -> None:
        if classes_file and marks:
            raise SnapcubeError("--classes and --mark-class both give the classes; use only one")
        if max_angle_deg is not None and not (classes_file or marks):
            raise SnapcubeError("--max-angle needs classes; add --classes or --mark-class")
        taken = {CLASSES}
        self.indices = {claim_name(_file_name(i.name), taken): i for i in parse_indices(indices)}
        named = [_named_region(text, "--region") for text in regions]
        checked_names([name for name, _ in named], "a region")
        self._regions, self._max_angle_deg = dict(named), max_angle_deg
        self.marks: dict[str, list[Region]] = defaultdict(list)
        for text in marks:
            name, region = _named_region(text, "--mark-class")
            self.marks[name].append(region)
        self.classes = read_classes(classes_file) if classes_file else None
        if self.classes and max_angle_deg is not None:
            self.classes = self.classes.with_max_angle(max_angle_deg)

    def __bool__(self) -> bool:
        return bool(self.indices or self._regions or self.classes or self.marks)

    @property
    def tables(self) -> list[str]:
        return [REGIONS] * bool(self._regions) + [CLASSES] * bool(self.classes)

    @property
    def maps(self) -> dict[str, dict[str, Any]]:
        """What each map's file says of it, by the name that its files take."""
        maps: dict[str, dict[str, Any]] = {
            key: {"name": index.name, "index": index.expression, "unit": index.unit}
            for key, index in self.indices.items()
        }
        if classes := self.classes:
            fingerprint = sha256(classes.to_json().encode()).hexdigest()[:HASH_DIGITS]
            legend = {"classes": list(classes.names), "max_angle_deg": classes.max_angle_deg}
            maps[CLASSES] = {"name": CLASSES, **legend, "class set": fingerprint}
        return maps

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides the rows of a cube."""
        regions = [[name, str(region)] for name, region in self._regions.items()]
        maps = [facts for key, facts in self.maps.items() if regions or key == CLASSES]
        return {"maps": maps, "regions": regions}

    def mark(self, cube: Cube) -> None:
        angle = DEFAULT_MAX_ANGLE_DEG if self._max_angle_deg is None else self._max_angle_deg
        self.classes = ClassSet.from_cube(cube, self.marks, angle)

    def check(self, pipeline: Pipeline) -> None:
        """Refuse what none of its cubes could give, before one is made."""
        quantity = "reflectance" if pipeline.reflectance else "radiance"
        for each in filter(None, [*self.indices.values(), self.classes]):
            if objection := each.objection(pipeline.camera.optics.wavelengths_nm, quantity):
                raise SnapcubeError(objection)

    def of(self, cube: Cube) -> Results:
        with about(cube.info["source"]):
            maps = {key: index.of(cube) for key, index in self.indices.items()}
            tables = {}
            if self._regions:
                regions = Regions(self._regions, self.indices.values(), self.classes)
                tables[REGIONS] = region_rows(cube, regions.measure(cube))
            if self.classes:
                maps[CLASSES] = self.classes.of(cube)
                tables[CLASSES] = [area_row(cube, self.classes.areas(maps[CLASSES], cube.valid))]
        if "recording" not in cube.info:  # a loose file's timestamp is only when the job read it
            tables = {key: [row | {"time": None} for row in rows] for key, rows in tables.items()}
        return Results(maps, tables)


def _named_region(text: str, option: str) -> tuple[str, Region]:
    """Without a name, a region is called by its numbers."""
    name, _, place = text.rpartition("=")
    with about(f"{option} takes NAME=x,y,width,height"):
        region = Region.parse(place)
    return name.strip() or str(region), region


def _file_name(name: str) -> str:
    return re.sub(r"[^\w+-]+", "_", name)[:50].strip("_+-") or "index"
