"""Real pairs: a camera's frames, with the truth from a scanning camera or a chart."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from snapcube.cameras import Camera
from snapcube.core.black_body import black_body
from snapcube.core.errors import SnapcubeError, about
from snapcube.core.frame import Frame
from snapcube.cube import Cube
from snapcube.frontend import Frontend
from snapcube.jobs.inputs import Inputs
from snapcube.optics import Optics, render
from snapcube.pipeline import Pipeline
from snapcube.references.frames import Exposure, each_of, mean_frame
from snapcube_calib.captures.folder import named_curve
from snapcube_calib.pairs.chart import lay_chart
from snapcube_calib.pairs.folder import DESCRIPTION_FILE, PairFolder, pair_folders
from snapcube_calib.pairs.lighting import Lighting, fit_lighting
from snapcube_calib.pairs.reference import agreeing, lay_reference

__all__ = ["Pair", "each_pair", "pair_folders", "read_pairs"]

_REGIONS_PER_SIDE = 16
_ROUNDS = 2  # of fitting the light to the views themselves, since a solver loses some contrast
_WORST_DOUBT = 0.085


@dataclass(frozen=True, eq=False)
class Pair:
    views: np.ndarray  # (C, h, w) float32, as `Pipeline.reconstruct` takes them
    # (B, H, W) float32 radiance, which renders to the views. Where it is not scored it may be
    # only the default method's reconstruction.
    truth: np.ndarray
    scored: np.ndarray  # (H, W) bool: the truth is known, and this camera measured the pixel
    frame: Frame  # what the views were made from
    is_light_fitted: bool  # whether the truth's light comes from the frame, and not from a table

    def cube(self, pipeline: Pipeline) -> Cube:
        """What a user of this pipeline gets from the frame."""
        return _cube_of(pipeline, self.frame)


def read_pairs(
    folder: str | Path, pipeline: Pipeline, unstated_nm: np.ndarray | None = None
) -> dict[str, Pair]:
    """The pairs in `folder`, by name. `unstated_nm` serves reference cubes that state none.

    They are registered on the camera's default method, so every method meets the same truth.
    """
    return dict(each_pair(Path(folder), pipeline, unstated_nm))


def each_pair(
    folder: Path, pipeline: Pipeline, unstated_nm: np.ndarray | None = None
) -> Iterator[tuple[str, Pair]]:
    """`read_pairs`, holding one at a time. Every folder's layout is checked first."""
    folders = {}
    for path in pair_folders(folder):
        with about(path):
            folders[path] = PairFolder(path)
    if not folders:
        raise SnapcubeError(
            f"{folder} holds no pairs; give each a folder with frame.tif or frames/, and a cube "
            "named radiance or reflectance, or chart.csv"
        )
    default = Pipeline(pipeline.camera, device=pipeline.device)
    for path, each in folders.items():
        with about(path):
            pair = _read_pair(each, default, unstated_nm)
        yield path.absolute().name, pair


def _read_pair(folder: PairFolder, pipeline: Pipeline, unstated_nm: np.ndarray | None) -> Pair:
    optics, frame = pipeline.camera.optics, _read_frame(folder.frames, pipeline.camera)
    seen, views, light = _cube_of(pipeline, frame), pipeline.views(frame), _light(folder, optics)
    weights = (optics.throughput / optics.white_levels[:, None]).sum(0)
    if folder.reference:
        bands, known = lay_reference(folder, seen, weights, unstated_nm)
        labels = np.where(known, _squares(known.shape), -1)
    else:
        bands, known, labels = lay_chart(folder, seen)

    def fitted(levels: np.ndarray) -> Lighting:
        regions = np.where(known & seen.valid, labels, -1)
        return fit_lighting(bands, levels, regions, optics, light)

    lighting = fitted(np.tensordot(optics.throughput, seen.data, 1))
    if folder.reference:
        pictures = (np.tensordot(weights, each, 1) for each in (seen.data, lighting.on(bands)))
        known = agreeing(*pictures, known & seen.valid)
    for _ in range(_ROUNDS):
        lighting = fitted(_levels(optics, np.where(known, lighting.on(bands), seen.data), views))
    if lighting.doubt > _WORST_DOUBT:
        raise SnapcubeError(
            "the scene has too few colours to show this camera the light's spectrum; add that as "
            f"light.csv, or give a tungsten lamp as light: 3000 K in {DESCRIPTION_FILE}"
        )
    truth, scored = np.where(known, lighting.on(bands), seen.data), known & (labels >= 0)
    return Pair(views, truth, scored & seen.valid, frame, light is None)


def _levels(optics: Optics, truth: np.ndarray, views: np.ndarray) -> np.ndarray:
    """(C, H, W): what the views measure of `truth`, and what it leaves of them unexplained."""
    padded = np.pad(truth, [(0, 0), *[(optics.reach, optics.reach)] * 2], "reflect")
    left = optics.aligned(views - render(optics, padded)).reshape(len(views), -1, *truth.shape[1:])
    return np.tensordot(optics.throughput, truth, 1) + left.mean(1)


def _read_frame(paths: list[Path], camera: Camera) -> Frame:
    """The one frame, or the mean of several."""
    inputs = Inputs(paths, camera, Exposure())
    first, frames = each_of(inputs.frames())
    assert isinstance(first, Frame)
    if len(inputs.source) == 1:
        return first
    if not camera.has_sensor:
        return mean_frame(frames, lambda frame: frame.raw, None)
    calibration = camera.calibration(first.raw.shape)
    return mean_frame(frames, Frontend(calibration).check, calibration)


def _cube_of(pipeline: Pipeline, frame: Frame) -> Cube:
    return pipeline.process(frame) if pipeline.camera.has_sensor else pipeline.reconstruct(frame)


def _light(folder: PairFolder, optics: Optics) -> np.ndarray | None:
    """What multiplies the truth's bands, to a scale. None if the frame has to show it."""
    if folder.light:
        table = named_curve(folder.light.name, folder.light.parent, "light")
        return table.in_bands(optics.wavelengths_nm)[0].clip(0)
    if kelvin := folder.description.light:
        return black_body(optics.wavelengths_nm.astype(float), kelvin)
    return np.ones(len(optics.wavelengths_nm)) if folder.quantity == "radiance" else None


def _squares(shape: tuple[int, ...]) -> np.ndarray:
    rows, columns = (np.arange(side) * _REGIONS_PER_SIDE // side for side in shape)
    return rows[:, None] * _REGIONS_PER_SIDE + columns
