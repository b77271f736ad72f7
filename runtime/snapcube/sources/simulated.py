"""A camera that films a generated scene."""

import itertools
import threading
import time
from collections.abc import Iterator

import cv2
import numpy as np

from snapcube.calibration import Calibration
from snapcube.calibration_fields import Shape, checked, positive
from snapcube.cameras import CameraLike, open_camera
from snapcube.errors import SnapcubeError
from snapcube.frontend import Region
from snapcube.frontend.kernels_host import Warp
from snapcube.optics import LensOperator, Optics
from snapcube.sources.base import Frame, Source
from snapcube.synthetic.scenes import generate_scene

MAX_SCENE_VALUES = 2**28  # 1 GiB; 31×2048×2048 with its margins is about 0.6
PATCH_REFLECTANCE = 0.9

_TILE = 256
_NOISE_OFFSETS = 2**18
_MOST_CANDIDATES = 5
_CANDIDATE_PIXELS = 600_000  # in all; a large scene gets one try
_MEAN_LEVEL = 0.25
_DEFAULT_EXPOSURE_US = 10_000.0


def expose(calibration: Calibration, views: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The raw frame that the frontend turns back into (C, H, W) `views`, with no white balance.

    Its noise follows `calibration.noise`: Poisson photons, then Gaussian readout.
    """
    shape = (calibration.optics.channels, *calibration.view_shape)
    sensor, noise = _Sensor(calibration), calibration.noise
    signal = sensor.signal(checked("the views", views, shape))
    if noise.shot:
        signal = rng.poisson(signal / noise.shot) * noise.shot
    return sensor.read_out(signal + rng.normal(0, noise.read, signal.shape))


class _Sensor:
    """The frontend's steps, backwards."""

    def __init__(self, calibration: Calibration) -> None:
        self._calibration = calibration
        self._gain = calibration.flat / np.float32(calibration.scale)
        shapes = [(h, w) for w, h in calibration.layout.boxes[:, 2:].tolist()]
        self._warps = [
            Warp(homography, calibration.view_shape, shape, self._gain)
            for homography, shape in zip(calibration.homographies, shapes, strict=True)
        ]

    def signal(self, views: np.ndarray) -> np.ndarray:
        """The mean counts above dark."""
        light = np.zeros(self._calibration.sensor_shape, np.float32)
        windows = self._calibration.layout.windows
        light[windows[0]] = views[0]
        for view, warp, window in zip(views[1:], self._warps[1:], windows[1:], strict=True):
            warp(view, out=light[window])
        light *= self._gain
        return light.clip(0, 2 * self._calibration.full_scale, out=light)

    def read_out(self, signal: np.ndarray) -> np.ndarray:
        """Add the dark level and digitise. Overwrites `signal`."""
        signal += self._calibration.dark
        signal.clip(0, self._calibration.saturation, out=signal)
        return np.rint(signal, out=signal).astype(
            np.uint16 if self._calibration.bit_depth > 8 else np.uint8
        )


class SimulatedSource(Source):
    """The camera sways in a circle over a scene that is rendered once.

    `frames` of None never ends, and `fps` of None gives frames as fast as they are taken.
    `white_patch` is a region that stays on the scene's white card. A seed gives the same frames
    every time. `Frame.truth` is read-only, and scales with the exposure as the cube does.
    """

    def __init__(
        self,
        camera: CameraLike,
        frame_shape: Shape | None = None,
        frames: int | None = None,
        fps: float | None = None,
        seed: int = 0,
    ) -> None:
        self._frames = None if frames is None else _count("the number of frames", frames)
        self._interval = 0.0 if fps is None else 1 / float(positive("fps", fps, ()))
        self._seed = _count("the seed", seed)
        self._closed = threading.Event()
        self.calibration = calibration = open_camera(camera).calibration(frame_shape)
        self._sensor = _Sensor(calibration)

        optics, (height, width) = calibration.optics, calibration.view_shape
        self._sway = max(1, min(height, width) // 20)
        margin, rng = self._sway + optics.reach, np.random.default_rng(self._seed)
        shape = height + 2 * margin, width + 2 * margin
        if len(optics.wavelengths_nm) * shape[0] * shape[1] > MAX_SCENE_VALUES:
            raise SnapcubeError(
                f"a {height}×{width} scene is too large to simulate; choose a smaller frame"
            )
        scene = _colourful_scene(shape, optics.wavelengths_nm, rng)
        framed = scene[:, margin:-margin, margin:-margin]
        self.white_patch = _add_white_card(framed, self._sway)
        scene *= min(1.0, _brightest_unclipped(calibration))
        reach = optics.reach
        self._truth = scene[:, reach : shape[0] - reach, reach : shape[1] - reach]
        self._truth.flags.writeable = False
        self._views = _render_in_tiles(optics, scene)
        self._normal = rng.standard_normal(calibration.dark.size + _NOISE_OFFSETS, np.float32)

        self.exposure_us = self._reference_us = calibration.exposure_us or _DEFAULT_EXPOSURE_US
        self._exposed = self._views, self._truth, self.exposure_us

    def set(self, *, exposure_us: float) -> None:
        """Change the exposure from the next frame on. Any thread may call it."""
        ratio = positive("exposure_us", exposure_us, ()) / np.float32(self._reference_us)
        truth = self._truth * ratio
        truth.flags.writeable = False
        self.exposure_us = float(exposure_us)
        self._exposed = self._views * ratio, truth, self.exposure_us

    def __iter__(self) -> Iterator[Frame]:
        rng, due = np.random.default_rng([self._seed, 1]), time.monotonic()
        for index in itertools.islice(itertools.count(), self._frames):
            if self._closed.wait(min(due - time.monotonic(), threading.TIMEOUT_MAX)):
                return
            due = max(due, time.monotonic() - self._interval / 2) + self._interval
            (views, truth, exposure_us), window = self._exposed, self._window(index)
            yield Frame(
                self._capture(views[window], rng),
                index,
                time.time(),
                truth=truth[window],
                exposure_us=exposure_us,
                bit_depth=self.calibration.bit_depth,
            )

    def close(self) -> None:
        self._closed.set()

    def _window(self, index: int) -> tuple[slice, ...]:
        """Whole-pixel steps keep the truth exact, and make moving a matter of slicing."""
        angle, (height, width) = 1.5 * index / self._sway, self.calibration.view_shape
        top, left = (round(self._sway * (1 + wave(angle))) for wave in (np.sin, np.cos))
        return slice(None), slice(top, top + height), slice(left, left + width)

    def _capture(self, views: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """`expose`, with noise of the same variance cut from numbers that were drawn once."""
        signal, model = self._sensor.signal(views), self.calibration.noise
        noise = signal * model.shot
        noise += model.read**2
        cv2.sqrt(noise, noise)
        noise *= self._normal[rng.integers(_NOISE_OFFSETS) :][: noise.size].reshape(noise.shape)
        signal += noise
        return self._sensor.read_out(signal)


def _count(name: str, value: int) -> int:
    count = int(checked(name, value, (), dtype=np.int64))
    if count < 0:
        raise SnapcubeError(f"{name} cannot be negative")
    return count


def _colourful_scene(shape: Shape, nm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Generated scenes are often gloomy or of one tint, so take the liveliest of a few."""
    count = int(np.clip(_CANDIDATE_PIXELS // (shape[0] * shape[1]), 1, _MOST_CANDIDATES))
    scene = max((generate_scene(shape, nm, rng) for _ in range(count)), key=_liveliness)
    # Even out the light's colour, and roll the highlights off below 1.
    means = scene.mean((1, 2), keepdims=True).clip(1e-3)
    scene *= np.float32(_MEAN_LEVEL) / means
    return np.tanh(scene, out=scene)


def _liveliness(scene: np.ndarray) -> float:
    """How colourful the typical pixel is."""
    spectra = scene[:, ::4, ::4].reshape(len(scene), -1)
    return float(np.median((spectra / spectra.mean(1, keepdims=True).clip(1e-3)).std(0)))


def _add_white_card(scene: np.ndarray, sway: int) -> Region:
    """Paint a dark-edged card. Returns the part of it that stays white as the scene sways."""
    side = max(3, min(scene.shape[1:]) // 4)
    corner, edge = min(scene.shape[1:]) // 8, side // 16
    card = Region(corner, corner, side, side)
    Region(corner - edge, corner - edge, side + 2 * edge, side + 2 * edge).cut(scene)[...] = 0.03
    card.cut(scene)[...] = PATCH_REFLECTANCE
    inset = sway + side // 8  # the optics blur the surroundings into the card's rim
    return Region(corner + inset, corner + inset, side - 2 * inset, side - 2 * inset)


def _brightest_unclipped(calibration: Calibration) -> float:
    """The level of a white scene that stays just under saturation."""
    usable = calibration.usable
    room = (calibration.saturation - calibration.dark[usable]) / calibration.flat[usable]
    return float(np.percentile(room, 1) * calibration.scale / calibration.optics.white_levels.max())


def _render_in_tiles(optics: Optics, scene: np.ndarray) -> np.ndarray:
    """`snapcube.optics.render`, without transfer functions as large as the scene."""
    border = 2 * optics.reach
    height, width = scene.shape[1] - border, scene.shape[2] - border
    tall, wide = (-(-side // -(-side // _TILE)) for side in (height, width))
    operator = LensOperator(optics, np.eye(len(scene)), (tall, wide))
    views = np.empty((optics.channels, height, width), np.float32)
    for top, left in itertools.product(range(0, height, tall), range(0, width, wide)):
        tile = views[:, top : top + tall, left : left + wide]
        seen = operator.forward(scene[:, top : top + tall + border, left : left + wide + border])
        tile[...] = seen[:, : tile.shape[1], : tile.shape[2]]
    return views
