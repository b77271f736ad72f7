"""A folder of bench captures: what is in it, and what each file says of itself."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from snapcube.calibration.fields import Shape
from snapcube.core.errors import SnapcubeError
from snapcube.formats.curves import Curves, Use, read_curves
from snapcube.formats.frames import FRAME_SUFFIXES, read_frames_and_settings, read_settings
from snapcube.references.frames import Exposure
from snapcube.sources.files import FileSource
from snapcube.storage.arrays import reading
from snapcube.storage.frame_settings import named_settings, number_in_name, numbers_in_name
from snapcube_calib.captures.description import METRES, Description, read_description
from snapcube_calib.captures.imec import SensorFile, read_sensor_file

STEPS = ("dark", "flat", "glare", "chart", "psf", "off_axis", "white")
EXTRAS = ("checker",)
DESCRIPTION_FILE = "camera.yaml"
UNFINISHED_FILE = "capture-unfinished.json"
TABLE_SUFFIXES = (".csv", ".txt", ".tsv", ".dat")

_NANOMETRES = {"nm": 1, "um": 1e3, "µm": 1e3, "μm": 1e3}


def distance_in(name: str) -> float | None:
    """In metres, as in 50cm or 0.5m. Of several the largest, since one may be a focal length."""
    return max(numbers_in_name(name, METRES), default=0) or None


@dataclass(frozen=True)
class Shot:
    """A file of frames, with the settings in its tags or its name, as in 550nm_16ms_6dB.tif."""

    path: Path
    nm: float | None
    exposure_ms: float | None
    gain_db: float | None

    @classmethod
    def named(cls, path: Path) -> "Shot":
        named_settings(path)  # here, a name that cannot be understood is a mistake
        exposure_us, gain_db, *_ = read_settings(path)
        return cls(path, number_in_name(path, _NANOMETRES), _in_ms(exposure_us), gain_db)


def _in_ms(exposure_us: float | None) -> float | None:
    return exposure_us and round(exposure_us / 1000, 6)


def _key(path: Path) -> str:
    return re.sub(r"[\W_]", "", path.stem.lower()).removesuffix("s")


class Captures:
    """Names match in any letter case, singular or plural. `only` hides the other steps.

    `instead` gives other places for some steps' frames.
    """

    def __init__(
        self, folder: Path, only: Collection[str] = (), instead: Mapping[str, Path] | None = None
    ) -> None:
        if not folder.is_dir():
            raise SnapcubeError(
                f"{folder} is not a folder; name a folder of captures, or record one with --capture"
            )
        self.folder, self._hidden = folder, set(STEPS) - set(only) if only else set()
        with reading(folder):
            self._entries = sorted(p for p in folder.iterdir() if not p.name.startswith("."))
        path = self.file("camera", (".yaml", ".yml"))
        self.description_path = path or folder / DESCRIPTION_FILE
        self.description = read_description(path) if path else Description()
        self.bit_depth = self.description.bit_depth
        self.readout: str | None = None  # of the frames read so far, if any gave one
        self._instead = instead or {}
        self._first: tuple[Shape, object] | None = None

    @cached_property
    def sensor_file(self) -> SensorFile | None:
        name = self.description.sensor
        return read_sensor_file(self.folder / name) if name else None

    @property
    def pattern(self) -> Shape | None:
        """A filter array's rows and columns."""
        given, sensor = self.description.pattern, self.sensor_file
        if sensor and given not in (None, sensor.pattern):
            raise SnapcubeError(
                f"{sensor.path} has a {sensor.pattern[0]}×{sensor.pattern[1]} pattern; remove "
                f"pattern from {self.description_path.name}, or use this camera's own file"
            )
        return sensor.pattern if sensor else given

    def flat_shots(self) -> list[Shot]:
        """For a filter array, a white target that fills the view serves as well."""
        if shots := self.shots("flat"):
            return shots
        is_whole = self.pattern and self.wants("flat") and not self.description.white_patch
        return self.shots("white") if is_whole else []

    def wants(self, step: str) -> bool:
        return step not in self._hidden

    def file(self, name: str, suffixes: Collection[str]) -> Path | None:
        return self._one(name, [p for p in self._entries if p.suffix.lower() in suffixes])

    def subfolder(self, name: str) -> Path | None:
        return self._one(name, [p for p in self._entries if p.is_dir()])

    def _one(self, name: str, entries: list[Path]) -> Path | None:
        found = [path for path in entries if _key(path) == _key(Path(name))]
        if len(found) > 1:
            raise SnapcubeError(f"{found[0]} and {found[1].name} both claim to be {name}; keep one")
        return found[0] if found else None

    def unused(self) -> list[Path]:
        """The folders and files that no step reads, and that camera.yaml does not name."""
        description = self.description
        named = [description.psf, description.mask, *(each.frame for each in description.readings)]
        paths = [self.folder / name for name in named if name]
        known = {_key(Path(name)) for name in STEPS + EXTRAS}
        return [
            entry
            for entry in self._entries
            if _key(entry) not in known and not any(path.is_relative_to(entry) for path in paths)
        ]

    def shots(self, step: str) -> list[Shot]:
        """The files in the step's folder, or else its one file, such as chart.tif."""
        if not self.wants(step):
            return []
        place = self._instead.get(step) or self.subfolder(step)
        if place is None and step != "psf":
            place = self.file(step, FRAME_SUFFIXES)
        return shots_in(place) if place else []

    def places(self, step: str) -> list[Path]:
        """For a step that may have subfolders: itself if it holds frames, and then each of them."""
        if not self.wants(step):
            return []
        place = self._instead.get(step) or self.subfolder(step) or self.file(step, FRAME_SUFFIXES)
        if place is None or not place.is_dir():
            return [place] if place else []
        with reading(place):
            entries = sorted(p for p in place.iterdir() if not p.name.startswith("."))
        folders = [path for path in entries if path.is_dir()]
        has_frames = any(p.is_file() and p.suffix.lower() in FRAME_SUFFIXES for p in entries)
        return [place, *folders] if has_frames or not folders else folders

    def has(self, step: str) -> bool:
        if step == "psf":
            return bool(self.shots(step) or self.psf_stack or self.has_ideal_lens)
        return bool(self.places(step))

    @property
    def has_ideal_lens(self) -> bool:
        """Whether the lens is said to put each point's light on one pixel."""
        return self.wants("psf") and str(self.description.psf).strip().lower() == "ideal"

    @property
    def psf_stack(self) -> Path | None:
        """The file of PSFs that were measured elsewhere."""
        if not self.wants("psf") or self.has_ideal_lens:
            return None
        named = self.description.psf
        return self.folder / named if named else self.file("psf", FRAME_SUFFIXES)

    def expect(self, shape: Shape, bit_depth: int, source: object) -> None:
        """Frames must match an earlier calibration."""
        if self.bit_depth not in (None, bit_depth):
            raise SnapcubeError(
                f"{self.description_path} has bit_depth {self.bit_depth}, but {source} has "
                f"{bit_depth}; capture in the same pixel format, or calibrate afresh"
            )
        self._first, self.bit_depth = (shape, source), bit_depth

    def frames(self, shot: Shot) -> Iterator[np.ndarray]:
        """Counts at the folder's bit depth, all of one shape."""
        for frame, settings in read_frames_and_settings(shot.path):
            if (_in_ms(settings.exposure_us), settings.gain_db) != (shot.exposure_ms, shot.gain_db):
                raise SnapcubeError(
                    f"the frames in {shot.path} differ in exposure or gain; save a file for each"
                )
            self.readout = self.readout or settings.readout
            if settings.readout not in (None, self.readout):
                raise SnapcubeError(
                    f"{shot.path} was read out with {settings.readout}, and not {self.readout}; "
                    "capture everything with one region, binning and orientation"
                )
            if settings.bit_depth not in (None, 16, self.bit_depth):
                raise SnapcubeError(
                    f"{shot.path} has {settings.bit_depth} bits, and not {self.bit_depth}; correct "
                    f"bit_depth in {self.description_path.name}, or capture in one pixel format"
                )
            shape, source = self._first = self._first or (frame.shape, shot.path)
            if frame.shape != shape:
                raise SnapcubeError(
                    f"{shot.path} is {frame.shape[1]}×{frame.shape[0]} pixels, but {source} is "
                    f"{shape[1]}×{shape[0]}; capture everything with one region and binning"
                )
            yield self._counts(frame, shot.path)

    def all_frames(self, shots: list[Shot]) -> Iterator[np.ndarray]:
        """Frames to average, which must share their settings."""
        for shot in shots:
            if (shot.exposure_ms, shot.gain_db) != (shots[0].exposure_ms, shots[0].gain_db):
                raise SnapcubeError(
                    f"{shot.path} and {shots[0].path.name} differ in exposure or gain, so they "
                    "cannot be averaged; keep the frames of one setting"
                )
            yield from self.frames(shot)

    def _counts(self, frame: np.ndarray, path: Path) -> np.ndarray:
        assert self.bit_depth is not None
        peak, spare = frame.max(), 16 - self.bit_depth
        if frame.dtype.kind != "u" and (not np.isfinite(peak) or frame.min() < 0 or 0 < peak <= 1):
            raise SnapcubeError(
                f"{path} holds negative, NaN or 0-to-1 values; save the sensor's own counts"
            )
        if frame.dtype == np.uint16 and not np.bitwise_or.reduce(frame, None) % (1 << spare):
            return frame >> spare  # the counts sit in the top of 16 bits
        if peak >= 1 << self.bit_depth or (frame.dtype == np.uint8 and self.bit_depth > 8):
            raise SnapcubeError(
                f"{path} holds {frame.dtype} counts up to {peak:g}, which are not of "
                f"{self.bit_depth} bits; correct bit_depth in {self.description_path.name}, or "
                "save the frames unscaled"
            )
        return frame

    def curves(self, reference: str, use: Use = "fraction") -> Curves:
        return named_curves(reference, self.folder, use)

    def curve(self, reference: str, use: Use = "fraction") -> Curves:
        return named_curve(reference, self.folder, use)

    def table(self, name: str) -> str | None:
        """The name of the table that lies in the folder under its usual name, such as lamp.csv."""
        path = self.file(name, TABLE_SUFFIXES)
        return path.name if path else None


def named_curves(reference: str, folder: Path, use: Use = "fraction") -> Curves:
    """A table, or one column of it, as in "filters.csv:Green"."""
    name, _, column = reference.rpartition(":")
    if not name or (folder / reference).is_file():
        return read_curves(folder / reference, use)
    return read_curves(folder / name.strip(), use).column(column)


def named_curve(reference: str, folder: Path, use: Use = "fraction") -> Curves:
    curves = named_curves(reference, folder, use)
    if len(curves.values) > 1:
        raise SnapcubeError(
            f"{curves.path} has several curves ({curves.listing}); choose one, as in "
            f"{reference}:{curves.names[0]}"
        )
    return curves


def shots_in(place: Path) -> list[Shot]:
    return [Shot.named(path) for path in FileSource(place).paths]


def path_of(shots: list[Shot]) -> Path:
    """For messages: the one file, or the folder of several."""
    return shots[0].path if len(shots) == 1 else shots[0].path.parent


def settings_of(shot: Shot, description: Description) -> Exposure:
    """From the file, or else from camera.yaml."""
    gain = description.gain_db if shot.gain_db is None else shot.gain_db
    exposure_ms = shot.exposure_ms or description.exposure_ms
    return Exposure(exposure_ms and 1000 * exposure_ms, gain)
