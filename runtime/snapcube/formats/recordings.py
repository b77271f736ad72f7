"""Recordings: a folder with a header, a calibration and one plain TIFF a frame.

A frame appears under its name only once it is whole and on the disk, and there is no index to
keep in step. So whatever ends a recording, every frame in it opens.
"""

import json
from datetime import datetime
from pathlib import Path

import tifffile
from pydantic import BaseModel

from snapcube.calibration import Calibration
from snapcube.core.errors import SnapcubeError
from snapcube.core.frame import Frame
from snapcube.core.validation import validated
from snapcube.formats.frames import read_frames
from snapcube.storage.arrays import reading
from snapcube.storage.atomic import atomic_path
from snapcube.storage.text import read_text

VERSION = 1
HEADER_FILE, CALIBRATION_FILE, FRAMES_FOLDER = "recording.json", "camera.calib", "frames"


class _Header(BaseModel):
    snapcube_recording: int
    created: str = ""
    camera: str = ""
    calibration: str | None = None  # its fingerprint
    continues: str | None = None  # the name of the recording that this one was split from
    split_because: str | None = None


class _FrameMetadata(BaseModel):
    """The fields of `Frame` that go in each TIFF's ImageDescription."""

    index: int
    timestamp: float
    camera_timestamp_ns: int | None = None
    exposure_us: float | None = None
    gain_db: float | None = None
    pixel_format: str | None = None
    bit_depth: int | None = None
    readout: str | None = None


def create_recording(
    folder: Path,
    calibration: Calibration | None,
    camera: str = "",
    continues: str | None = None,
    split_because: str | None = None,
) -> None:
    """Make an empty recording. `camera` says in words where its frames come from."""
    header = _Header(
        snapcube_recording=VERSION,
        created=datetime.now().astimezone().isoformat(timespec="seconds"),
        camera=camera,
        calibration=calibration.fingerprint if calibration else None,
        continues=continues,
        split_because=split_because,
    )
    with atomic_path(folder) as temporary:
        (temporary / FRAMES_FOLDER).mkdir(parents=True)
        (temporary / HEADER_FILE).write_text(header.model_dump_json(indent=2) + "\n", "utf-8")
        if calibration:
            calibration.save(temporary / CALIBRATION_FILE)


def record_frame(folder: Path, frame: Frame) -> None:
    """Add a frame to a recording. When this returns, the frame is on the disk."""
    if not (folder / HEADER_FILE).exists():
        raise SnapcubeError(f"the recording {folder} was moved or removed; start another")
    metadata = _FrameMetadata.model_validate(frame, from_attributes=True).model_dump()
    with atomic_path(folder / FRAMES_FOLDER / f"{frame.index:09}.tif") as temporary:
        tifffile.imwrite(temporary, frame.raw, description=json.dumps(metadata), metadata=None)


def recording_of(path: str | Path) -> Path | None:
    """The recording that `path` is, or whose header, frames folder or frame it is."""
    path = Path(path).absolute()
    if path.name in (HEADER_FILE, FRAMES_FOLDER) and (path.parent / HEADER_FILE).is_file():
        return path.parent
    folder = path.parent.parent if path.parent.name == FRAMES_FOLDER and path.is_file() else path
    return folder if (folder / HEADER_FILE).is_file() else None


def recorded_calibration(path: str | Path) -> Calibration | None:
    """The calibration that a recording was made with. None if it is no recording, or has none."""
    folder = recording_of(path)
    if folder is None or read_header(folder).calibration is None:
        return None
    return Calibration.load(folder / CALIBRATION_FILE)


def recorded_files(path: Path) -> list[Path] | None:
    """The frames that `path` names, in order. None if it is no part of a recording."""
    if (folder := recording_of(path)) is None:
        return None
    read_header(folder)
    if path.is_file() and path.name != HEADER_FILE:
        return [path]
    if files := sorted((folder / FRAMES_FOLDER).glob("[0-9]*.tif")):
        return files
    raise SnapcubeError(f"the recording {path} holds no frames; choose another")


def read_recorded_frame(path: Path) -> Frame:
    with reading(path):
        (raw,) = read_frames(path)
        metadata = _FrameMetadata.model_validate_json(tifffile.tiffcomment(path) or "")
    return Frame(raw, name=path.stem, **metadata.model_dump())


def read_header(folder: Path) -> _Header:
    path = folder / HEADER_FILE
    with reading(path):
        header = validated(_Header, json.loads(read_text(path)), path)
    if header.snapcube_recording > VERSION:
        raise SnapcubeError(
            f"{folder} is in recording format {header.snapcube_recording}, and this snapcube "
            f"reads up to {VERSION}; upgrade snapcube"
        )
    return header
