"""From a config to the camera, the pipeline and the source that it names."""

from contextlib import suppress
from pathlib import Path

from snapcube.analysis import ClassSet
from snapcube.calibration import Calibration
from snapcube.calibration.fields import Shape
from snapcube.cameras import Camera, CameraLike, open_camera
from snapcube.core.errors import SnapcubeError, about
from snapcube.devices import Device
from snapcube.formats.classes import read_classes
from snapcube.formats.recordings import recorded_calibration, recording_of
from snapcube.jobs.setups import without_references
from snapcube.models.folder import Model
from snapcube.pipeline import Pipeline
from snapcube.service.config import Config
from snapcube.solvers.base import Progress
from snapcube.sources import Source
from snapcube.sources.files import FileSource
from snapcube.sources.genicam import GenICamSource
from snapcube.sources.playback import RecordingSource
from snapcube.sources.simulated import SimulatedSource

_CAMERA_QUEUE = 8  # the loop takes frames at once; this only rides out its pauses


def configured_camera(config: Config, recording: Path | None = None) -> Camera | None:
    """None if there is no calibration yet. `recording` is one of several in `files`."""
    source = config.source
    if config.refine_model:
        Model.open(config.refine_model)  # a wrong path shows now, and not at the first click
    if config.camera or source.simulated:
        try:
            return open_camera(config.camera or "array")
        except SnapcubeError as error:
            raise SnapcubeError(f"camera: {error}") from error
    paths = [source.recording.path] if source.recording else source.files or []
    if paths and (calibration := recorded_calibration(recording or paths[0])):
        return open_camera(calibration)
    if config.reflectance or config.white_patch:
        raise SnapcubeError("reflectance and white_patch need a calibration; set camera")
    return None


def configured_classes(config: Config) -> ClassSet | None:
    with about("analysis.classes"):
        return read_classes(config.analysis.classes) if config.analysis.classes else None


def check_analysis(config: Config, calibration: Calibration | None) -> None:
    """Refuse what this camera could never log."""
    if (logged := config.analysis.logged) is None:
        return
    with about("analysis"):
        if calibration is None:
            raise SnapcubeError("regions need a calibration; set camera")
        for index in logged.indices:
            if objection := index.objection(calibration.optics.wavelengths_nm, "reflectance"):
                raise SnapcubeError(objection)


def is_guided(config: Config) -> bool:
    """Otherwise the config's sampling options are for Refine alone."""
    if config.method is None and config.model:
        return Model.open(config.model).manifest.network is None
    return config.method == "guided"


def open_pipeline(
    config: Config, camera: CameraLike, device: str | Device, progress: Progress | None = None
) -> Pipeline:
    sampling = config.sampling.model_dump() if is_guided(config) else {}
    options = config.method, config.model, device, config.seed
    return Pipeline(camera, *options, progress=progress, **sampling)


def own_calibrations(config: Config, source: Source | None) -> dict[str, Path]:
    """By each frame's name, a recording that holds its calibration; empty where one serves all.

    Frames of equal calibrations get the same recording. Without `source`, it only checks them.
    """
    if config.camera or not config.source.files:
        return {}
    first: dict[str, Path] = {}
    holders: dict[Path | None, Path] = {}
    cameras: set[str] = set()
    for path in config.source.files:
        if (folder := recording_of(path)) in holders:
            continue
        if (calibration := recorded_calibration(path)) is None:
            raise SnapcubeError(f"the key camera is missing, and {path} holds no calibration")
        if config.reflectance and not config.white_patch and calibration.white_reference is None:
            raise SnapcubeError(
                f"reflectance needs a white reference, and the calibration of {path} has none; "
                "leave it out, or set camera or white_patch"
            )
        holders[folder] = first.setdefault(calibration.fingerprint, path)
        if config.white_patch:
            cameras.add(without_references(calibration).fingerprint)
    if len(cameras) > 1:
        raise SnapcubeError(
            "the calibrations of these recordings differ in more than their references, so one "
            "white_patch cannot serve them all; run a job for each, or set camera"
        )
    if len(first) == 1 or not isinstance(source, FileSource):
        return {}
    return {name: holders[recording_of(file)] for file, names in source.names() for name in names}


def frame_names(source: Source) -> list[str]:
    """Those of files, up to a damaged one, which the source reports when it gets there."""
    found: list[str] = []
    with suppress(SnapcubeError):
        for _, names in source.names() if isinstance(source, FileSource) else ():
            found += names
    return found


def open_source(config: Config) -> Source:
    source = config.source
    if camera := source.genicam:
        options = camera.producer, camera.serial, camera.settings, camera.timeout_s
        return GenICamSource(*options, reconnect=True, queue_size=_CAMERA_QUEUE)
    if source.recording:
        return RecordingSource(source.recording.path, source.recording.loop)
    if source.simulated:
        simulated, shape = configured_camera(config), configured_shape(config)
        assert simulated is not None
        fps, glint = source.simulated.fps, source.simulated.glint
        return SimulatedSource(simulated, shape, None, fps, config.seed, glint=glint)
    return FileSource(source.files or [])


def configured_shape(config: Config) -> Shape | None:
    """The frames' shape, where the config tells it."""
    source = config.source
    if source.simulated and source.simulated.size:
        return source.simulated.size[::-1]
    if source.genicam and source.genicam.region:
        return source.genicam.region.height, source.genicam.region.width
    return None
