"""Named regions, read in every cube: to a CSV file, and for the metrics."""

import logging
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from snapcube.analysis import NO_CLASS, NOT_VALID, ClassSet, CsvLog, Reading, Regions, region_rows
from snapcube.analysis.tables import Row
from snapcube.core.errors import SnapcubeError
from snapcube.cube import Cube
from snapcube.service.config import Output
from snapcube.service.loop.disk import WriteWarning, dated_name, require_room
from snapcube.service.loop.threads import OUTCOMES, StageQueue, ThrottledWarning

logger = logging.getLogger(__name__)

_QUEUE = 4  # each is a whole cube
_CELL_BYTES = 12


class Latest(NamedTuple):
    timestamp: float
    quantity: str
    wavelengths_nm: np.ndarray
    readings: list[Reading]


@dataclass
class Log:
    """One press of the button. Other columns or another output folder carry it on in a new file."""

    regions: Regions
    is_on: bool = True
    path: Path | None = None
    frames: int = 0  # in `path`
    latest: Latest | None = None


class RegionLogger:
    def __init__(self) -> None:
        self.queue = StageQueue[tuple[Log, Output, ClassSet | None, Cube]](_QUEUE)
        self.counts = dict.fromkeys(OUTCOMES, 0)
        self.log: Log | None = None  # the latest, also after it has ended
        self._failing, self._gaps = WriteWarning("regions are not being logged"), ThrottledWarning()
        self._file: CsvLog | None = None

    @property
    def problems(self) -> list[str]:
        return [self._failing.text, self._gaps.text] if self.log and self.log.is_on else []

    def switch(self, regions: Regions | None) -> None:
        """Start a new log, or with None end this one."""
        if regions:
            self.log = Log(regions)
        elif self.log:
            self.log.is_on = False
        self._failing.clear()
        self._gaps.clear()

    def offer(self, output: Output, classes: ClassSet | None, cube: Cube, wait: bool) -> None:
        if (log := self.log) and log.is_on and self.queue.put((log, output, classes, cube), wait):
            self.counts["busy"] += 1

    def run(self) -> None:
        try:
            for log, output, classes, cube in self.queue:
                nbytes = _CELL_BYTES * 3 * len(cube.wavelengths_nm) * len(log.regions.regions)
                readings: list[Reading] = []
                try:
                    readings = self._measure(log.regions, classes, cube)
                    timestamp = cube.info.get("timestamp", 0.0)
                    log.latest = Latest(timestamp, cube.quantity, cube.wavelengths_nm, readings)
                    require_room(output, nbytes)
                    self._write(log, output, region_rows(cube, readings))
                except (SnapcubeError, MemoryError) as error:
                    log.latest = log.latest if readings else None
                    self._failing.report(error, output, nbytes)
                    self.counts["failed"] += 1
                else:
                    self._failing.clear()
                    self.counts["written"] += 1
        finally:
            self._close()

    def _measure(self, wanted: Regions, classes: ClassSet | None, cube: Cube) -> list[Reading]:
        """What this cube cannot give, as after a switch to radiance, leaves its cells empty."""
        facts = cube.wavelengths_nm, cube.quantity, cube.info
        objections = {each: each.objection(*facts) for each in (*wanted.indices, classes) if each}
        if objection := next(filter(None, objections.values()), None):
            self._gaps.report(f"the log has empty cells: {objection}")
        else:
            self._gaps.clear()
        indices = [index for index in wanted.indices if not objections[index]]
        able = Regions(
            wanted.regions, indices, None if classes and objections[classes] else classes
        )
        no_indices = {index.name: math.nan for index in wanted.indices}
        no_areas: dict[str, Any] = dict.fromkeys(
            (*classes.names, NO_CLASS, NOT_VALID) if classes else ()
        )
        return [
            replace(
                each,
                indices=no_indices | each.indices,
                medians=no_indices | each.medians,
                areas=no_areas | each.areas,
            )
            for each in able.measure(cube)
        ]

    def _write(self, log: Log, output: Output, rows: list[Row]) -> None:
        file = self._file
        is_current = file and file.path == log.path and file.path.parent.parent == output.folder
        if not (file and is_current and file.fits(rows) and file.path.exists()):
            self._close()
            self._file = file = CsvLog(dated_name(output, "logs", ".csv"))
            log.path, log.frames = file.path, 0
            logger.info("logging regions to %s", file.path)
        file.write(rows)
        log.frames += 1

    def _close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None
