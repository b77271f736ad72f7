"""Where a job's files go. None takes the name of another, or of a file that the job reads."""

import unicodedata
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from snapcube.core.errors import SnapcubeError
from snapcube.sources.files import claim_name
from snapcube.storage.cubes.layout import SUFFIXES, map_named_by, output_files


class Outputs:
    """`path` is a folder, or the file of the only cube. A `suffix` of "none" saves no cubes."""

    def __init__(self, path: Path, suffix: str) -> None:
        self.path, self._suffix = path, suffix.lower().lstrip(".")
        self._is_file = path.suffix.lower() in SUFFIXES and not path.is_dir()
        self._renamed: dict[str, str] = {}
        self._inputs: set[tuple[int, int]] = set()
        self.has_cubes = self._suffix != "none"
        if self.has_cubes:
            output_files(self.target("cube"))
        elif self._is_file:
            raise SnapcubeError(f"--format none saves no cube, so not {path}; give a folder")

    def target(self, name: str) -> Path:
        """The cube of the frame with this name."""
        stem = self._renamed.get(name, name)
        return self.path if self._is_file else self.path / f"{stem}.{self._suffix}"

    def job_file(self, name: str) -> Path:
        """A file of the whole job, such as a table. Beside a single cube, it takes its stem."""
        return (
            self.path.with_name(f"{self.path.stem}.{name}") if self._is_file else self.path / name
        )

    def maps_place(self, kind: str) -> Path:
        """The folder of one index's maps or of the classes', or the file of the only one."""
        return self.job_file(f"{kind}.tif") if self._is_file else self.path / "maps" / kind

    def map_file(self, name: str, kind: str) -> Path:
        place = self.maps_place(kind)
        return place if self._is_file else place / f"{self.target(name).stem}.tif"

    def rows_file(self, name: str) -> Path:
        """Where a frame's rows wait for the tables."""
        target = self.target(name)
        if self._is_file:
            return target.with_name(f".{target.name}.rows.json")
        return self.path / ".rows" / f"{target.stem}.json"

    def assign_names(self, names: Collection[str]) -> None:
        """Each frame's cube gets its name, or if that cannot be, the nearest that is free."""
        if self._is_file and len(names) > 1:
            raise SnapcubeError(f"{len(names)} frames do not fit in {self.path}; give a folder")
        plain = [name for name in names if not self._passes_for_companion(name)]
        owners = {_folded(name): name for name in reversed(plain)}
        taken = set(owners)
        for name in names:
            if owners.get(_folded(name)) != name:
                stem = "_".join(name.rsplit(".", 1)) if self._passes_for_companion(name) else name
                self._renamed[name] = claim_name(stem, taken, _folded)

    def protect(self, inputs: Iterable[Path]) -> None:
        self._inputs.update(filter(None, map(_identity, inputs)))

    def existing(self, name: str) -> list[Path]:
        """The files that are in the way of this frame's cube."""
        return self.in_the_way(output_files(self.target(name)))

    def in_the_way(self, paths: Iterable[Path]) -> list[Path]:
        """Those that exist. None may be an input, or a folder."""
        files = [file for file in paths if file.exists()]
        if inputs := [file for file in files if _identity(file) in self._inputs]:
            raise SnapcubeError(f"{inputs[0]} would replace an input; choose another output")
        if folders := [file for file in files if file.is_dir()]:
            raise SnapcubeError(f"{folders[0]} is a folder; rename it, or choose another output")
        return files

    def _passes_for_companion(self, name: str) -> bool:
        # Readers of ENVI take x.img.hdr for the header of x.img.
        is_header = self._suffix in ("hdr", "img") and name.lower().endswith(".img")
        return is_header or bool(map_named_by(Path(f"{name}.{self._suffix}")))


def _folded(name: str) -> str:
    """Some file systems ignore case, and how an accent is encoded."""
    return unicodedata.normalize("NFD", name).casefold()


def _identity(path: Path) -> tuple[int, int] | None:
    """The same by any link or spelling."""
    with suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None
