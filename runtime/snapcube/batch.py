"""Files of frames to files of cubes, one frame at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from snapcube.calibration import Calibration
from snapcube.cube import Cube
from snapcube.errors import SnapcubeError
from snapcube.formats.atomic import refuse_existing
from snapcube.formats.frames import read_frames
from snapcube.formats.recordings import recorded_calibration
from snapcube.formats.saving import SUFFIXES, output_files
from snapcube.pipeline import Pipeline
from snapcube.sources import Frame
from snapcube.sources.files import FileSource


def camera_of(inputs: Sequence[Path]) -> Calibration:
    """The one calibration that all the inputs were recorded with."""
    found = {c.fingerprint if c else None: c for c in map(recorded_calibration, inputs)}
    if len(found) > 1 or (calibration := next(iter(found.values()))) is None:
        raise SnapcubeError("these inputs do not all hold one calibration; name it with --camera")
    return calibration


class Batch:
    """Each frame is reconstructed on its own, so its cube does not depend on the others."""

    def __init__(
        self, inputs: Sequence[Path], output: Path, suffix: str, overwrite: bool, resume: bool
    ) -> None:
        if overwrite and resume:
            raise SnapcubeError("--resume keeps cubes and --overwrite replaces them; choose one")
        self.source, self._output = FileSource(inputs), output
        self._one_file = output.suffix.lower() in SUFFIXES and not output.is_dir()
        self._suffix, self._overwrite, self._resume = suffix.lower().lstrip("."), overwrite, resume
        self._inputs = {path.resolve() for path in self.source.paths}
        self.current, self.written, self.skipped, self._total = "", 0, 0, 1
        output_files(self._target("cube"))

    def fraction(self, of_frame: float = 0.0) -> float:
        return (self.written + self.skipped + of_frame) / self._total

    def run(self, pipeline: Pipeline) -> Iterator[None]:
        """Yields after each frame."""
        raw = pipeline.camera.has_sensor
        self._total = len(self.source if raw else self.source.paths)
        if self._one_file and self._total > 1:
            raise SnapcubeError(f"{self._total} frames do not fit in {self._output}; give a folder")
        saving: Future[None] | None = None
        # One cube is saved while the next is made. Leaving the block lets it finish.
        with ThreadPoolExecutor(1) as saver:
            for frame in self.source if raw else self._views():
                self.current, target = frame.name, self._target(frame.name)
                if self._is_done(target):
                    self.skipped += 1
                else:
                    cube = _reconstruct(pipeline, frame)
                    if saving:
                        saving.result()
                    target.parent.mkdir(parents=True, exist_ok=True)
                    saving = saver.submit(cube.save, target, self._overwrite)
                    self.written += 1
                yield
        if saving:
            saving.result()

    def _views(self) -> Iterator[Frame]:
        """Optics without a sensor take a file of views for each cube."""
        stems = Counter(path.stem.casefold() for path in self.source.paths)
        for index, path in enumerate(self.source.paths):
            pages = list(read_frames(path))
            if len({page.shape for page in pages}) > 1:
                raise SnapcubeError(f"the views in {path} differ in size; register them first")
            name = path.stem if stems[path.stem.casefold()] == 1 else f"{path.stem}-{index + 1}"
            yield Frame(np.stack(pages), index, 0.0, name)

    def _target(self, name: str) -> Path:
        return self._output if self._one_file else self._output / f"{name}.{self._suffix}"

    def _is_done(self, target: Path) -> bool:
        files = output_files(target)
        if any(file.resolve() in self._inputs for file in files):
            raise SnapcubeError(f"{target} would replace an input; choose another output")
        if self._resume and files[0].exists():
            return True
        for file in files:
            refuse_existing(file, self._overwrite)
        return False


def _reconstruct(pipeline: Pipeline, frame: Frame) -> Cube:
    try:
        if pipeline.camera.has_sensor:
            cube = pipeline.process(frame)
        else:
            cube = pipeline.reconstruct(frame.raw)
    except SnapcubeError as error:
        raise SnapcubeError(f"{frame.name}: {error}") from error
    cube.info["source"] = frame.name
    return cube
