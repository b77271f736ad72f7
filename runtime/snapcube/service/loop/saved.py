"""What the output folder holds, for listing, downloading and replaying it.

Only `KIND/NAME` can be named, and links are never followed, so nothing outside can be reached.
"""

import io
import os
import time
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from snapcube.core.errors import SnapcubeError
from snapcube.formats.recordings import FRAMES_FOLDER, read_header, recording_of
from snapcube.service.config import Output

Kind = Literal["snapshots", "recordings", "cubes", "logs", "classes"]

_PIECE_BYTES = 2**20
_SETTLED_S = 2.0  # the coarsest clock of a file system
_KNOWN_SIZES = 1024


class _Size(NamedTuple):
    bytes: int
    frames: int


def find(output: Output, kind: str, name: str) -> Path:
    """The file or folder of that name."""
    for entry in _entries(output, kind) if kind in get_args(Kind) else ():
        if entry.name == name:
            return Path(entry.path)
    raise SnapcubeError(f"the output folder has no {kind}/{name}; choose from the saved work")


def listing(output: Output, count: int) -> dict[str, Any]:
    """The newest `count` things, and how many there are."""
    found, items = [], []
    for kind in get_args(Kind):
        for entry in _entries(output, kind):
            with suppress(OSError):  # it was removed meanwhile
                found.append((entry.stat().st_mtime, Path(entry.path)))
    for saved_at, path in sorted(found, reverse=True)[:count]:
        with suppress(OSError):
            item = {"kind": path.parent.name, "name": path.name, "saved_at": saved_at}
            items.append(item | _size(path)._asdict() | _recording_facts(path))
    return {"items": items, "total": len(found)}


def require_no_links(*paths: Path) -> None:
    if link := next((path for path in paths if path.is_symlink()), None):
        raise SnapcubeError(f"{link} is a link, and none is followed; put the file itself there")


def contents(path: Path) -> Iterator[bytes]:
    """A file in pieces."""
    with path.open("rb") as file:
        while piece := file.read(_PIECE_BYTES):
            yield piece


def zipped(folder: Path) -> Iterator[bytes]:
    """A ZIP archive in pieces, so that one of any size needs neither memory nor a file."""
    pending = _Pipe()
    with zipfile.ZipFile(pending, "w") as archive:
        for path in _files(folder):
            name = path.relative_to(folder.parent)
            member = zipfile.ZipInfo.from_file(path, name, strict_timestamps=False)
            with archive.open(member, "w") as target:
                for piece in contents(path):
                    target.write(piece)
                    yield pending.take()
    yield pending.take()


class _Pipe(io.RawIOBase):
    """It cannot seek, so `zipfile` never goes back to what was taken."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, part: Any) -> int:
        self._parts.append(bytes(part))
        return len(self._parts[-1])

    def take(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)


def _entries(output: Output, kind: str) -> list[os.DirEntry]:
    return [] if (output.folder / kind).is_symlink() else _children(output.folder / kind)


def _children(folder: Path) -> list[os.DirEntry]:
    """Hidden ones are still being written."""
    with suppress(OSError), os.scandir(folder) as entries:
        plain = (each for each in entries if not (each.name[0] == "." or each.is_symlink()))
        return sorted((each for each in plain if each.is_dir() or each.is_file()), key=os.fspath)
    return []


def _files(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for entry in _children(path):
        yield from _files(Path(entry.path))


def _size(path: Path) -> _Size:
    """A long recording takes seconds to add up, so that is done again only once it changes."""
    changed = max(each.stat().st_mtime for each in (path, path / FRAMES_FOLDER) if each.exists())
    is_settled = (path / FRAMES_FOLDER).exists() and time.time() - changed > _SETTLED_S
    return (_added_up if is_settled else _added_up.__wrapped__)(path, changed)


@lru_cache(_KNOWN_SIZES)
def _added_up(path: Path, _changed: float) -> _Size:
    files = list(_files(path))
    frames = sum(file.parent.name == FRAMES_FOLDER for file in files)
    return _Size(sum(file.stat().st_size for file in files), frames)


def _recording_facts(path: Path) -> dict[str, Any]:
    if recording_of(path) is None:
        return {}
    try:
        require_no_links(*path.iterdir())
        return read_header(path).model_dump(include={"continues", "split_because"})
    except SnapcubeError as error:
        return {"problem": str(error)}
