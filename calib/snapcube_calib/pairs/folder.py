"""A pair's folder: frames, and beside them a reference cube or a chart's spectra."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from snapcube.core.errors import SnapcubeError
from snapcube.core.validation import validated
from snapcube.cube import QUANTITIES
from snapcube.formats.cubes import cubes_in
from snapcube.formats.frames import FRAME_SUFFIXES
from snapcube.service.config import Section
from snapcube.storage.arrays import reading
from snapcube.storage.yaml_files import read_yaml
from snapcube_calib.captures.description import Point, split_pair
from snapcube_calib.captures.folder import TABLE_SUFFIXES

DESCRIPTION_FILE = "pair.yaml"
_TRUTHS = {*QUANTITIES, "reference", "truth", "chart", "pair"}  # words that suggest a pair
_Patches = Annotated[int, Field(ge=2, le=50)]


def _without_unit(kelvin: object) -> str:
    return str(kelvin).upper().removesuffix("K").strip()


class Description(Section):
    light: Annotated[int, Field(ge=1000, le=25000), BeforeValidator(_without_unit)] | None = None
    chart: Annotated[str, Field(pattern=r"(?i)^colou?r ?checker$")] | None = None
    patches: Annotated[tuple[_Patches, _Patches], BeforeValidator(split_pair)] | None = None
    corners: tuple[Point, Point, Point, Point] | None = None
    matches: Annotated[list[tuple[float, float, float, float]], Field(min_length=4)] | None = None


def pair_folders(folder: Path) -> list[Path]:
    """`folder`, if it is one pair; or all its subfolders, if any is; or else none."""
    if not folder.is_dir():
        return []
    if _is_pair(folder):
        return [folder]
    inner = [entry for entry in _entries(folder) if entry.is_dir()]
    return inner if any(map(_is_pair, inner)) else []


class PairFolder:
    """Names match in any letter case, and may go on, as REFLECTANCE_042.hdr does."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._entries = folder, _entries(folder)
        self.frames = _frames(self._entries)
        self.light, self.chart = (self._file(name, TABLE_SUFFIXES) for name in ("light", "chart"))
        path = self._file("pair", (".yaml", ".yml"))
        self.description = validated(Description, (path and read_yaml(path)) or {}, path)
        with reading(folder):
            cubes = [(path, q) for path in cubes_in(folder) for q in self._quantities(path)]
        self._check([path for path, _ in cubes])
        self.reference, self.quantity = cubes[0] if cubes else (None, "reflectance")
        self._check_use()

    def _file(self, name: str, suffixes: tuple[str, ...]) -> Path | None:
        found = [p for p in self._entries if p.suffix.lower() in suffixes and name in _words(p)]
        if len(found) > 1:
            raise SnapcubeError(
                f"{found[0].name} and {found[1].name} are both its {name}; keep one"
            )
        return found[0] if found else None

    def _quantities(self, cube: Path) -> list[str]:
        names = cube.relative_to(self._folder).parts[:1]
        return [q for q in QUANTITIES for name in names if q in _words(Path(name))]

    def _check(self, cubes: list[Path]) -> None:
        if not self.frames:
            raise SnapcubeError("it has no frame; name one frame.tif, or put several in frames/")
        truths = [path.name for path in cubes]
        truths += ["a chart"] if self.chart or self.description.chart else []
        if not truths:
            raise SnapcubeError(
                "it has no truth; name the reference cube, or its folder, radiance or reflectance, "
                f"whichever it is; or add chart.csv, or chart: ColorChecker in {DESCRIPTION_FILE}"
            )
        if len(truths) > 1:
            raise SnapcubeError(f"it has both {truths[0]} and {truths[1]} as its truth; keep one")

    def _check_use(self) -> None:
        others = ("patches", "corners") if self.reference else ("matches",)
        if unused := [key for key in others if getattr(self.description, key)]:
            truth = "a reference cube" if self.reference else "a chart"
            raise SnapcubeError(f"{truth} takes no {unused[0]}; remove it from {DESCRIPTION_FILE}")
        lights = [self.light.name] if self.light else []
        lights += [f"the light in {DESCRIPTION_FILE}"] if self.description.light else []
        if lights and self.quantity == "radiance":
            raise SnapcubeError(
                f"radiance already holds the light; remove {lights[0]}, or name the cube "
                "reflectance if it is"
            )
        if len(lights) > 1:
            raise SnapcubeError(f"it has both {lights[0]} and {lights[1]}; keep one")


def _entries(folder: Path) -> list[Path]:
    with reading(folder):
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _words(path: Path) -> list[str]:
    return re.findall(r"[^\W\d_]+", path.stem.lower())


def _frames(entries: list[Path]) -> list[Path]:
    named = [path for path in entries if _words(path)[:1] in (["frame"], ["frames"])]
    return [path for path in named if path.is_dir() or path.suffix.lower() in FRAME_SUFFIXES]


def _is_pair(folder: Path) -> bool:
    entries = _entries(folder)
    frames = _frames(entries)
    return bool(frames) and any(_TRUTHS & {*_words(p)} for p in entries if p not in frames)
