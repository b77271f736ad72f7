"""Room and free names in the output folder."""

import errno
import math
import os
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from snapcube.calibration import Calibration
from snapcube.core.errors import SnapcubeError
from snapcube.service.config import Output
from snapcube.service.loop.threads import ThrottledWarning

_CALIBRATION_BYTES_PER_PIXEL = 9  # dark, flat and bad pixels
_SPARE_BYTES = 1_000_000  # a disk with less than this to spare is still full


class _NoRoom(SnapcubeError):
    def __init__(self, message: str, nbytes: int) -> None:
        super().__init__(message)
        self.nbytes = nbytes


@dataclass(frozen=True)
class Shortage:
    """Room that a write lacked."""

    output: Output
    nbytes: int

    @classmethod
    def behind(cls, error: Exception, output: Output, nbytes: int) -> "Shortage | None":
        """None if writing `nbytes` failed for another reason."""
        if isinstance(error, _NoRoom):
            return cls(output, error.nbytes)
        cause: BaseException | None = error
        while cause and getattr(cause, "errno", None) != errno.ENOSPC:
            cause = cause.__cause__
        return cls(output, nbytes) if cause else None

    @property
    def is_over(self) -> bool:
        with suppress(SnapcubeError):
            require_room(self.output, self.nbytes + _SPARE_BYTES)
            return True
        return False


class WriteWarning:
    """Why writes fail. It ends with one that succeeds, or as soon as a full disk has room."""

    def __init__(self, effect: str) -> None:
        self._effect, self._warning = effect, ThrottledWarning()
        self._shortage: Shortage | None = None

    @property
    def text(self) -> str:
        shortage = self._shortage
        return "" if shortage and shortage.is_over else self._warning.text

    def report(self, error: Exception, output: Output, nbytes: int) -> None:
        self._shortage = Shortage.behind(error, output, nbytes)
        self._warning.report(f"{self._effect}: {str(error) or 'there is too little memory'}")

    def clear(self) -> None:
        self._shortage = None
        self._warning.clear()


def free_name(path: Path, suffix: str = "") -> Path:
    """`path`, or else the first of `path-2`, `path-3`, ... that is not taken, with the suffix."""
    stems = chain([path.name], (f"{path.name}-{number}" for number in count(2)))
    names = (path.with_name(stem + suffix) for stem in stems)
    return next(name for name in names if not os.path.lexists(name))


def dated_name(output: Output, kind: str, suffix: str = "") -> Path:
    return free_name(output.folder / kind / time.strftime("%Y-%m-%d_%H-%M-%S"), suffix)


def make_dated_folder(output: Output, kind: str) -> Path:
    """A dated folder, made at once, so that a job which starts in the same second gets another."""
    try:
        (output.folder / kind).mkdir(exist_ok=True)
        while True:
            with suppress(FileExistsError):
                (folder := dated_name(output, kind)).mkdir()
                return folder
    except OSError as error:
        raise _unwritable(output, error) from error


def _unwritable(output: Output, error: OSError) -> SnapcubeError:
    return SnapcubeError(f"cannot write to {output.folder} ({error.strerror}); check output.folder")


def require_room(output: Output, nbytes: int) -> None:
    """Raise unless that much can be written and still leave `min_free_mb`."""
    try:
        output.folder.mkdir(parents=True, exist_ok=True)
        free = shutil.disk_usage(output.folder).free
    except OSError as error:
        raise _unwritable(output, error) from error
    if free - nbytes < output.min_free_mb * 1e6:
        raise _NoRoom(
            f"the disk of {output.folder} has only {free / 1e6:,.0f} MB free; "
            f"free some, or lower output.min_free_mb from {output.min_free_mb:g}",
            nbytes,
        )


def calibration_bytes(calibration: Calibration | None) -> int:
    if calibration is None:
        return 0
    whites = calibration.white_shading, calibration.white_colouring
    arrays = *calibration.optics.to_arrays().values(), *whites
    maps = math.prod(calibration.sensor_shape) * _CALIBRATION_BYTES_PER_PIXEL
    return maps + sum(values.nbytes for values in arrays if values is not None)
