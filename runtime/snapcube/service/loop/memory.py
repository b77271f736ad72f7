"""Whether a config fits in memory, before the kernel finds out by killing the service.

The figures are fitted to `benchmarks/memory.py`, for the bundled models.
"""

import math
from bisect import bisect_right
from dataclasses import dataclass, replace

import psutil

from snapcube.calibration.fields import Shape
from snapcube.cameras import Camera
from snapcube.core.errors import SnapcubeError
from snapcube.core.resources import is_jetson, memory_limit, usable_cores
from snapcube.devices import expects_gpu
from snapcube.service.config import Config
from snapcube.service.loop.configured import configured_camera, configured_shape, is_guided

_PROGRAM_BYTES, _CUDA_BYTES = 280e6, 1000e6  # the second holds its libraries and a context
_SENSOR_BYTES, _VIEW_BYTES, _BAND_BYTES, _CUBE_BYTES = 35, 20, 4, 60  # for each pixel of one
_RECORDER_BYTES = 2 * 24  # its queue and the camera's, when the disk is slow
_SIMULATED_COPIES = 3  # of the scene's bands
_GRAPH_COPIES = 2  # a CUDA graph keeps working memory of its own
_SMALLEST_SIDE = 64


@dataclass(frozen=True)
class _Cost:
    """A solver's bytes for each pixel: of the cube, and of the tiles that it has in hand."""

    kept: int
    working: int
    tile_side: int
    most_tiles: int = 1
    working_per_view: int = 0


_ONE_PASS = _Cost(0, 480, 1280)
_FILTER_ARRAY_WORKING = {"linear": 100, "network": 200, "tv": 1500}
_ITERATING = {
    "linear": _Cost(0, 650, 1280),
    "tv": _Cost(430, 0, 704, 4, working_per_view=400),
    "network": _Cost(430, 1250, 704, 4),
    "guided": _Cost(0, 3800, 704),
}


@dataclass(frozen=True)
class Load:
    """What a service has to hold."""

    config: Config
    camera: Camera
    frame_shape: Shape
    method: str

    @property
    def _on_gpu(self) -> bool:
        return self.config.device == "cuda" or (self.config.device == "auto" and expects_gpu())

    @property
    def _cube_pixels(self) -> float:
        lenses = self.camera.optics.channels if self.camera.apertures else 1
        return math.prod(self.frame_shape) / lenses

    def solver_bytes(self) -> float:
        """In the host's memory, which a Jetson's GPU shares. Another GPU has its own."""
        if self._on_gpu and not is_jetson():
            return 0
        optics, pixels = self.camera.optics, self._cube_pixels
        is_one_pass = optics.filters_carry_colour and self.method in ("linear", "network")
        cost = _ONE_PASS if is_one_pass else _ITERATING[self.method]
        tiles = 1 if self._on_gpu else min(cost.most_tiles, usable_cores())
        in_hand = min(pixels, tiles * optics.longest_tile(cost.tile_side) ** 2)
        working = cost.working + cost.working_per_view * optics.channels
        if optics.pattern != (1, 1):
            working = _FILTER_ARRAY_WORKING.get(self.method, working)
        return cost.kept * pixels + working * in_hand * (_GRAPH_COPIES if self._on_gpu else 1)

    def bytes(self) -> float:
        optics, source = self.camera.optics, self.config.source
        copies = 1 + _SIMULATED_COPIES * bool(source.simulated)
        for_cube = _VIEW_BYTES * optics.channels / math.prod(optics.pattern) + _CUBE_BYTES
        for_cube += _BAND_BYTES * len(optics.wavelengths_nm) * copies
        for_sensor = _SENSOR_BYTES + _RECORDER_BYTES * source.is_live
        frames = for_cube * self._cube_pixels + for_sensor * math.prod(self.frame_shape)
        return _PROGRAM_BYTES + _CUDA_BYTES * self._on_gpu + frames + self.solver_bytes()


def require_memory(config: Config) -> None:
    if (camera := configured_camera(config)) is None:
        return
    shape = configured_shape(config) or camera.calibration().sensor_shape
    load = Load(
        config, camera, shape, "guided" if is_guided(config) else config.method or "network"
    )
    if (needed := load.bytes()) <= (limit := memory_limit()):
        return
    height, width = load.frame_shape

    def narrowed(columns: int) -> Load:
        return replace(load, frame_shape=(max(height * columns // width // 8 * 8, 1), columns))

    widths = range(_SMALLEST_SIDE, width, 8)
    remedies = [
        f"method {method}"
        for method in ("network", "tv", "linear")
        if replace(load, method=method).bytes() <= limit
    ][:1]
    if fitting := bisect_right(widths, float(limit), key=lambda side: narrowed(side).bytes()):
        rows, columns = narrowed(widths[fitting - 1]).frame_shape
        remedies.append(f"frames of up to {columns}×{rows}")
    raise SnapcubeError(
        f"{load.method} on {width}×{height} frames needs about {needed / 1e9:.1f} GB of memory, "
        f"and there is {limit / 1e9:.1f} GB for it; free some"
        + (f", or use what would fit: {', or '.join(remedies)}" if remedies else "")
    )


def require_memory_to_refine(config: Config, camera: Camera, shape: Shape) -> None:
    remedy = "take a snapshot, and reconstruct it with the guided method elsewhere"
    _require_spare(Load(config, camera, shape, "guided").solver_bytes(), "Refine", remedy)


def require_memory_to_replay(config: Config, camera: Camera, shape: Shape) -> None:
    load = Load(config, camera, shape, config.method or "network")
    remedy = "download the frames, and reconstruct them elsewhere"
    _require_spare(load.solver_bytes(), "a second pipeline", remedy)


def _require_spare(needed: float, work: str, remedy: str) -> None:
    """For work beside the live pipeline."""
    if needed > (spare := memory_limit() - psutil.Process().memory_info().rss):
        raise SnapcubeError(
            f"{work} needs about {needed / 1e9:.1f} GB more memory, and {max(spare, 0) / 1e9:.1f} "
            f"GB is free; {remedy}"
        )
