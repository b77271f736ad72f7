"""Files of frames to files of cubes, maps and tables, a few frames at a time."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from snapcube.core.errors import SnapcubeError
from snapcube.core.frame import Frame
from snapcube.cube import Cube
from snapcube.formats.cubes import read_cube
from snapcube.formats.recordings import recording_of
from snapcube.jobs.analysis import Analysis, Results
from snapcube.jobs.inputs import Inputs
from snapcube.jobs.outputs import Outputs
from snapcube.jobs.provenance import Provenance, frame_provenance
from snapcube.jobs.result_files import ResultFiles
from snapcube.jobs.resuming import OutputConflict, add_checksums, check_orphans, is_png, kept_info
from snapcube.jobs.setups import Setup, Setups, cube_of
from snapcube.jobs.summary import Summary
from snapcube.storage.cubes.layout import description_file
from snapcube.storage.cubes.saving import refuse_taken

Info = dict[str, Any]
Tasks = Iterable[tuple[Frame, Info]]  # each frame, with what its cube will say of its origin
Solve = Callable[[Setup, Tasks], Iterable[Cube]]  # `cube_of` each task, in any order


def solve_locally(setup: Setup, tasks: Tasks) -> Iterator[Cube]:
    return (cube_of(setup.pipeline, *task) for task in tasks)


class Batch:
    """`plan` finds out what there is to do, and any objection, before `run` writes anything.

    `resume` keeps the files that this job would make. `overwrite` replaces all others.
    Both methods `report` the `info` of each cube.
    """

    def __init__(
        self,
        inputs: Inputs,
        setups: Setups,
        outputs: Outputs,
        analysis: Analysis,
        overwrite: bool,
        resume: bool,
    ) -> None:
        if not (outputs.has_cubes or analysis):
            raise SnapcubeError(
                "--format none would save nothing; add --index, --classes or --region"
            )
        self._inputs, self._setups, self._outputs = inputs, setups, outputs
        self._overwrite, self._resume = overwrite, resume
        self._results = ResultFiles(analysis, outputs, overwrite, resume) if analysis else None
        self._recordings: dict[str, Path | None] = {}  # of each frame, by its name
        self._left: set[str] = set()  # frames that must be solved
        self._whole: set[str] = set()  # frames whose cubes are kept
        self._unanalysed: list[str] = []  # frames whose results will come from their kept cubes
        self._orphans: set[str] = set()  # frames whose cubes have lost their descriptions
        self._broken: set[str] = set()  # frames whose cubes are provably theirs, but not whole
        self.total = self.kept = self._finished = self._written = 0
        self.summary = Summary()

    @property
    def has_frames_to_solve(self) -> bool:
        return bool(self._left)

    def how_far(self) -> str:
        done = f"{self.kept + self._finished:,} of {self.total:,} frames are done"
        return f"{done}, and the same command with --resume does the rest"

    def outcome(self) -> Iterator[str]:
        if self._outputs.has_cubes:
            incomplete = len(self._orphans) + len(self._broken)
            again = f", {incomplete} in place of incomplete ones" if incomplete else ""
            kept = f", and kept {len(self._whole)}" if self._whole else ""
            yield f"wrote {_counted(self._written, 'cube')} to {self._outputs.path}{again}{kept}"
        if self._results:
            kept = f", and kept the results of {self.kept}" if self.kept else ""
            yield f"analysed {_counted(self._finished, 'frame')}{kept}"
            yield from self._results.outcome()

    def plan(self, report: Callable[[Info], None]) -> Iterator[tuple[float, str]]:
        """It decodes only the frames that have files. Yields how far it is, and in what."""
        source = self._inputs.source
        for seen, (path, names) in enumerate(source.names()):
            self._recordings |= dict.fromkeys(names, recording_of(path))
            yield seen / len(source.paths), "counting frames"
        self.total, self._left = len(self._recordings), set(self._recordings)
        self._outputs.assign_names(self._recordings)
        first = self._setups.of(next(iter(self._inputs.recordings)))  # a bad reference shows here
        self._outputs.protect([*source.paths, *self._setups.files])
        if results := self._results:
            results.analysis.check(first.pipeline)
            if results.analysis.marks:
                frame = next(self._inputs.frames())
                results.mark(cube_of(first.pipeline, frame, self._origin(frame)))
        cubes: set[str] = set()
        analysed: set[str] = set()
        for seen, name in enumerate(self._recordings):
            if self._outputs.has_cubes and self._has_cube(name):
                cubes.add(name)
            if results and results.may_keep(name):
                analysed.add(name)
            yield seen / self.total, "looking for cubes"
        for seen, frame in enumerate(self._inputs.frames(saved := cubes | analysed)):
            if info := self._keep(frame, frame.name in cubes):
                report(info)
            yield seen / len(saved), "checking cubes"
        if results:
            results.check_tables(self._recordings)

    def run(self, solve: Solve, report: Callable[[Info], None]) -> None:
        try:
            # One cube is saved while the next is made. Leaving the block lets it finish.
            with self._tables_afterwards(), ThreadPoolExecutor(1) as saver:
                # Its thread starts now: one whose start is interrupted would not be waited for.
                saving: Future[None] = saver.submit(lambda: None)
                for cube in chain(map(self._kept_cube, self._unanalysed), self._cubes(solve)):
                    saving.result()
                    results = self._results.analysis.of(cube) if self._results else None
                    self.summary.add(self._outputs.target(cube.info["source"]).stem, cube.info)
                    saving = saver.submit(self._save, cube, results)
                    report(cube.info)
                saving.result()
        except SnapcubeError as error:
            if self.total == 1:
                raise
            raise SnapcubeError(f"{error}; {self.how_far()}") from error

    @contextmanager
    def _tables_afterwards(self) -> Iterator[None]:
        """A job that stops early leaves tables of the frames that it has done."""
        if not self._results:
            yield
            return
        try:
            yield
        except BaseException:
            with suppress(SnapcubeError):  # it must not hide the error that led here
                self._results.write_tables(self._recordings)
            raise
        self._results.write_tables(self._recordings)

    def _has_cube(self, name: str) -> bool:
        """Whether there is one that may be kept. Refuses files that are in its way."""
        target, is_taken = self._outputs.target(name), bool(self._outputs.existing(name))
        refuse_taken(target, self._overwrite or self._resume)
        # A killed job can leave values with no description.
        if self._resume and is_taken and not description_file(target).exists():
            self._orphans.add(name)
        return self._resume and is_taken and name not in self._orphans

    def _keep(self, frame: Frame, has_cube: bool) -> Info | None:
        """The `info` of a frame for which nothing is left to do."""
        name, made_with = frame.name, self._origin(frame)["made_with"]
        target = self._outputs.target(name)
        of_cube = self._keep_cube(name, made_with) if has_cube else None
        of_results = self._results.keep(name, made_with) if self._results else of_cube
        if of_results and (of_cube or not self._outputs.has_cubes):
            self._left.remove(name)
            self.kept += 1
            self.summary.add(target.stem, of_results)
            return of_results
        if of_cube and not is_png(target):
            self._left.remove(name)
            self._unanalysed.append(name)
        return None

    def _keep_cube(self, name: str, made_with: Provenance) -> Info | None:
        try:
            info = kept_info(self._outputs.target(name), made_with)
        except OutputConflict:
            if self._overwrite:
                return None
            raise
        (self._broken if info is None else self._whole).add(name)
        return info

    def _kept_cube(self, name: str) -> Cube:
        cube = read_cube(self._outputs.target(name))
        cube.info["source"] = name  # its frame may have had another name then
        return cube

    def _origin(self, frame: Frame) -> Info:
        recording = self._recordings[frame.name]
        made_with = self._setups.of(recording).provenance | frame_provenance(frame, bool(recording))
        recorded = {"recording": recording.resolve().name} if recording else {}
        return {"source": frame.name, **recorded, "made_with": made_with}

    def _cubes(self, solve: Solve) -> Iterator[Cube]:
        def setup_key(frame: Frame) -> Path | None:
            return self._setups.keys.get(self._recordings[frame.name])

        # Orphans go first, since only their cubes can show whether they may be replaced.
        rounds = filter(None, [self._orphans, self._left - self._orphans])
        frames = chain.from_iterable(map(self._inputs.frames, rounds))
        for key, alike in groupby(frames, setup_key):
            yield from solve(self._setups.of(key), ((each, self._origin(each)) for each in alike))

    def _save(self, cube: Cube, results: Results | None) -> None:
        target = self._outputs.target(name := cube.info["source"])
        if self._outputs.has_cubes and name not in self._whole:
            add_checksums(cube, target)
            if name in self._orphans and not self._overwrite:
                check_orphans(cube, target)
            cube.save(target, self._overwrite or name in self._orphans or name in self._broken)
            self._written += 1
        if self._results and results:
            self._results.save(cube, results)
        self._finished += 1


def _counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'' if count == 1 else 's'}"
