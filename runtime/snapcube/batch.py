"""Files of frames to files of cubes, a few frames at a time."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from snapcube.calibration import Calibration
from snapcube.cameras import Camera
from snapcube.cube import FLAGS, Cube
from snapcube.errors import SnapcubeError
from snapcube.formats.recordings import recorded_calibration, recording_of
from snapcube.formats.saving import SUFFIXES, output_files, refuse_taken
from snapcube.pipeline import Pipeline
from snapcube.provenance import INFO_KEY, input_mark, refuse_other_making
from snapcube.sources import Frame
from snapcube.sources.files import FileSource, ViewFiles

Cubes = Callable[[Iterable[Frame]], Iterable[Cube]]  # `cube_of` each frame, in any order


def camera_of(inputs: Sequence[Path]) -> Calibration:
    """The one calibration that all the inputs were recorded with."""
    found: dict[str | None, Calibration | None] = {}
    for folder in {recording_of(path) for path in inputs}:
        calibration = recorded_calibration(folder) if folder else None
        found[calibration.fingerprint if calibration else None] = calibration
    if len(found) > 1 or (calibration := next(iter(found.values()))) is None:
        raise SnapcubeError("these inputs do not all hold one calibration; name it with --camera")
    return calibration


def source_for(camera: Camera, inputs: Sequence[Path]) -> FileSource:
    return FileSource(inputs) if camera.has_sensor else ViewFiles(inputs, camera.optics.channels)


def cube_of(pipeline: Pipeline, frame: Frame, with_residual: bool) -> Cube:
    """Each frame is reconstructed on its own, so its cube does not depend on the others."""
    try:
        raw = pipeline.camera.has_sensor
        cube = pipeline.process(frame) if raw else pipeline.reconstruct(frame.raw)
        if with_residual:
            residual = pipeline.residual(cube, frame if raw else frame.raw)
            cube.info["residual"] = None if math.isnan(residual) else residual  # JSON has no NaN
    except SnapcubeError as error:
        raise SnapcubeError(f"{frame.name}: {error}") from error
    cube.info["source"] = frame.name
    return cube


class Doubts:
    """The flags and the invalid pixels of a job's cubes."""

    def __init__(self) -> None:
        self._flagged: Counter[str] = Counter()
        self._first: dict[str, str] = {}
        self._cubes, self._invalid, self._worst = 0, 0.0, (0.0, "")

    def add(self, name: str, cube: Cube) -> None:
        for flag in sorted(cube.flags):
            self._flagged[flag] += 1
            self._first.setdefault(flag, name)
        self._cubes += 1
        self._invalid += cube.invalid_fraction
        self._worst = max(self._worst, (cube.invalid_fraction, name))

    def lines(self) -> Iterator[str]:
        """None for sound cubes that are valid throughout."""
        several, (most, worst) = self._cubes > 1, self._worst
        if most:
            line = f"not valid: {_percent(self._invalid / self._cubes)} of the pixels"
            yield line + (f", and at most {_percent(most)}, in {worst}" if several else "")
        for flag, count in self._flagged.items():
            where = f" in {count} of {self._cubes} cubes, first {self._first[flag]}"
            advice = f". {FLAGS[flag][1]}" if flag in FLAGS else ""
            yield f"flagged {flag}{where if several else ''}{advice}"


def _percent(fraction: float) -> str:
    return f"{fraction:.1%}" if fraction >= 0.001 else "under 0.1%"


class Batch:
    """`plan` finds out what there is to do, and any objection, before `run` writes anything."""

    def __init__(
        self, source: FileSource, output: Path, suffix: str, overwrite: bool, resume: bool
    ) -> None:
        if overwrite and resume:
            raise SnapcubeError("--resume keeps cubes and --overwrite replaces them; choose one")
        self._source, self._output = source, output
        self._one_file = output.suffix.lower() in SUFFIXES and not output.is_dir()
        self._suffix, self._overwrite, self._resume = suffix.lower().lstrip("."), overwrite, resume
        self._settings: dict[str, Any] = {}
        self._marks: dict[str, str] = {}  # of the input, for each frame that is to be done
        self.written, self.kept = 0, 0
        self.doubts = Doubts()  # of the cubes that are written
        output_files(self._target("cube"))

    @property
    def to_do(self) -> int:
        return len(self._marks)

    def plan(self, settings: dict[str, Any]) -> Iterator[float]:
        """It decodes no frame and no cube. Yields the fraction of the files that it has seen."""
        source, self._settings = self._source, settings
        if self._one_file and len(source) > 1:
            raise SnapcubeError(f"{len(source)} frames do not fit in {self._output}; give a folder")
        inputs = {str(path.resolve()) for path in source.paths}
        for seen, (path, names) in enumerate(source.names()):
            mark = input_mark(path)
            for page, name in enumerate(names, start=1):
                if self._is_done(self._target(name), mark, inputs):
                    self.kept += 1
                else:
                    self._marks[name] = mark
                yield (seen + page / len(names)) / len(source.paths)

    def run(self, cubes: Cubes) -> Iterator[dict[str, Any]]:
        """Yields each cube's `info`."""
        saving: Future[None] | None = None
        # One cube is saved while the next is made. Leaving the block lets it finish.
        with ThreadPoolExecutor(1) as saver:
            for cube in cubes(self._source.only(self._marks)):
                name = cube.info["source"]
                cube.info[INFO_KEY] = self._making(self._marks[name])
                self.doubts.add(name, cube)
                if saving:
                    saving.result()
                saving = saver.submit(self._save, cube, self._target(name))
                self.written += 1
                yield cube.info
        if saving:
            saving.result()

    def _save(self, cube: Cube, target: Path) -> None:
        # A job that was killed may have left a cube's data without its header.
        is_remnant = self._resume and not output_files(target)[0].exists()
        cube.save(target, self._overwrite or is_remnant)

    def _making(self, mark: str) -> dict[str, Any]:
        return self._settings | {"input": mark}

    def _target(self, name: str) -> Path:
        return self._output if self._one_file else self._output / f"{name}.{self._suffix}"

    def _is_done(self, target: Path, mark: str, inputs: set[str]) -> bool:
        files = output_files(target)
        if any(file.exists() and str(file.resolve()) in inputs for file in files):
            raise SnapcubeError(f"{target} would replace an input; choose another output")
        if self._resume and files[0].exists():
            refuse_other_making(target, self._making(mark))
            return True
        refuse_taken(target, self._overwrite or self._resume)
        return False
