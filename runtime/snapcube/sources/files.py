"""Frames from files and folders."""

import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import count
from pathlib import Path

from snapcube.errors import SnapcubeError
from snapcube.formats.arrays import reading
from snapcube.formats.frames import FRAME_SUFFIXES, count_frames, read_frames
from snapcube.formats.recordings import read_recorded_frame, recorded_files, recording_of
from snapcube.sources.base import Frame, Source


class FileSource(Source):
    """Every frame of the given files, folders and recordings, in the order given.

    A folder is read in natural order (2 before 10), without its hidden files and subfolders.
    No two frames have the same name, even ignoring case, so names can serve as output stems.
    A recorded frame keeps the index, timestamps and settings that it was captured with.
    """

    def __init__(self, paths: str | Path | Iterable[str | Path]) -> None:
        given = [paths] if isinstance(paths, str | Path) else paths
        self.paths = [file for path in given for file in _files(Path(path))]
        if not self.paths:
            raise SnapcubeError("no frames to read; give at least one file or folder")

    def __len__(self) -> int:
        """The number of frames. It reads each file's headers, once."""
        return self._length

    @cached_property
    def _length(self) -> int:
        return sum(1 if recording_of(path) else count_frames(path) for path in self.paths)

    def __iter__(self) -> Iterator[Frame]:
        taken: set[str] = set()
        indices = count()
        for path in self.paths:
            if recording_of(path):
                next(indices)
                yield replace(read_recorded_frame(path), name=_claim(path.stem, taken))
                continue
            pages = count_frames(path)
            for page, raw in enumerate(read_frames(path), start=1):
                name = path.stem if pages == 1 else f"{path.stem}_{page:0{len(str(pages))}}"
                yield Frame(raw, next(indices), time.time(), _claim(name, taken))


def _claim(name: str, taken: set[str]) -> str:
    alternatives = (f"{name}-{number}" for number in count(2))
    unique = name
    while unique.casefold() in taken:
        unique = next(alternatives)
    taken.add(unique.casefold())
    return unique


def _files(path: Path) -> list[Path]:
    with reading(path):
        if recorded := recorded_files(path):
            return recorded
        if not path.is_dir():
            path.stat()  # a mistyped name is reported before any work is done
            return [path]
        files = [
            file
            for file in path.iterdir()
            if file.suffix.lower() in FRAME_SUFFIXES
            and not file.name.startswith(".")
            and not file.is_dir()
        ]
    if not files:
        raise SnapcubeError(
            f"{path} holds no frames; give a folder with {', '.join(FRAME_SUFFIXES)} files "
            "directly in it"
        )
    return sorted(files, key=natural_order)


def natural_order(path: Path) -> tuple[list[str | int], str]:
    """A sort key that puts frame2 before Frame10."""
    parts = re.split(r"(\d+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name
