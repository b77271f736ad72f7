"""Everything that is known about one camera, from its pixels to its optics."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from snapcube.calibration.fields import Layout, NoiseModel, Shape, checked, checked_shape, positive
from snapcube.calibration.file import KIND_ENTRY, check_version, write_entries
from snapcube.calibration.lenses import Glare, OffAxis, checked_distortion
from snapcube.core.errors import SnapcubeError, about
from snapcube.optics import Optics
from snapcube.optics.kinds import on_sensor, optics_from_arrays
from snapcube.storage.arrays import read_npz

_PARTS = {"layout": Layout, "noise": NoiseModel, "glare": Glare, "off_axis": OffAxis}
_NESTED = ("optics", *_PARTS)  # their entries are named PART.FIELD
_TEXTS = ("notes", "date", "made_with", "serial", "readout")
_LABELS = (*_TEXTS, "chart_distance_m")  # these change no cube
_TYPES = {"optics": Optics, **_PARTS, **dict.fromkeys(_TEXTS, str)}
_OPTIONAL = (
    *("exposure_us", "white_reference", "white_tint", "white_shading", "white_colouring"),
    *("white_illuminant", "layout.mosaic", "distortion", "baselines"),
    *_LABELS[1:],
)
_LONGEST_BASELINE = 100  # steps of the array
_UNLIT = 0.01  # dividing by a flat below this would only amplify noise


@dataclass(frozen=True, eq=False, kw_only=True)
class Calibration:
    """A sub-image on the optics' scale is `(counts - dark) / flat * scale`.

    It cannot change. `dataclasses.replace` makes an updated copy, and checks it again.
    Fields that default to None are filled in, unless their type allows None.
    """

    optics: Optics = field(repr=False)
    sensor_shape: Shape
    bit_depth: int
    layout: Layout
    scale: float  # the optics' units per count, where the flat is 1
    saturation: int = None  # type: ignore[assignment]  # the lowest clipped count; full scale
    dark: np.ndarray = field(default=0.0, repr=False)  # type: ignore[arg-type]  # (H, W) counts
    flat: np.ndarray = field(default=1.0, repr=False)  # type: ignore[arg-type]  # 0 where unlit
    bad_pixels: np.ndarray = field(default=False, repr=False)  # type: ignore[arg-type]  # (H, W)
    # (boxes, 3, 3), from (x, y, 1) in each sub-image's box to the same point in the first one's.
    homographies: np.ndarray = None  # type: ignore[assignment]
    # (boxes, 4): the output's pixel p lies in a box at `inverse homography (p + bend(p))`.
    distortion: np.ndarray | None = None
    # (boxes, 2): a point at p in view 0 lies at `p + parallax * baselines[c]` in registered view c.
    baselines: np.ndarray | None = None
    glare: Glare | None = None  # with it, `flat` is without its veil
    off_axis: OffAxis | None = field(default=None, repr=False)
    white_balance: np.ndarray = None  # type: ignore[assignment]  # (C,) gains
    noise: NoiseModel = None  # type: ignore[assignment]
    exposure_us: float | None = None  # at which `dark`, `scale` and `white_reference` hold
    gain_db: float = 0.0  # likewise
    white_reference: np.ndarray | None = None  # (B,) radiance of a white target
    white_tint: np.ndarray | None = None  # (B,) how a patch in a scene read, over an even field
    white_illuminant: np.ndarray | None = None  # (B,) the light, as a mask or edges showed it
    # From a white of the whole field: its brightness on the cube's grid, and each view's share.
    white_shading: np.ndarray | None = field(default=None, repr=False)
    white_colouring: np.ndarray | None = field(default=None, repr=False)
    notes: str = ""
    date: str | None = None  # when it was made or last updated, as in 2026-01-31
    made_with: str | None = None  # snapcube's version
    serial: str | None = None  # the camera's
    readout: str | None = None  # its offsets, binning, flips and raw gains, as a `Frame` gives them
    chart_distance_m: float | None = None  # at which the homographies hold

    def __post_init__(self) -> None:
        for name, wanted in _TYPES.items():
            value, is_required = getattr(self, name), name in ("optics", "layout", "notes")
            if (is_required or value is not None) and not isinstance(value, wanted):
                raise SnapcubeError(f"a calibration's {name} must be of type {wanted.__name__}")
        self._check_sensor()
        self._check_geometry()
        self._check_lenses()
        self._check_radiometry()

    def _check_sensor(self) -> None:
        put = partial(object.__setattr__, self)
        put("sensor_shape", checked_shape("sensor_shape", self.sensor_shape))
        put("bit_depth", int(checked("bit_depth", self.bit_depth, (), dtype=int)))
        if not 8 <= self.bit_depth <= 16:
            raise SnapcubeError(f"bit_depth must be 8 to 16, not {self.bit_depth}")
        level = self.full_scale if self.saturation is None else self.saturation
        put("saturation", int(checked("saturation", level, (), dtype=int)))
        if not 0 < self.saturation <= self.full_scale:
            raise SnapcubeError(f"saturation must be 1 to {self.full_scale} counts, not {level}")
        for name, dtype in (("dark", np.float32), ("flat", np.float32), ("bad_pixels", bool)):
            values = checked(name, getattr(self, name), self.sensor_shape, (), dtype=dtype)
            if values.min() < 0:
                raise SnapcubeError(f"{name} cannot be negative; clip it at zero")
            put(name, np.broadcast_to(values, self.sensor_shape))
        if self.dark.max() > self.full_scale:
            raise SnapcubeError(f"dark exceeds {self.full_scale} counts; check bit_depth")

    def _check_geometry(self) -> None:
        put, layout = partial(object.__setattr__, self), self.layout
        boxes = layout.boxes.astype(np.int64)
        part = "colour" if layout.mosaic else "sub-image"
        if layout.views != self.optics.channels:
            raise SnapcubeError(
                f"the layout has {layout.views} {part}s, but the optics have "
                f"{self.optics.channels} views"
            )
        if (boxes[:, :2] + boxes[:, 2:] > self.sensor_shape[::-1]).any():
            raise SnapcubeError("a sub-image runs off the sensor; check layout and sensor_shape")
        # `cube_shape` refuses a mask that does not fit.
        put("optics", on_sensor(self.optics, len(boxes)).sized(self.cube_shape))
        for view in range(layout.views):
            if not layout.of_view(view, self.usable).any():
                raise SnapcubeError(
                    f"{part} {view} has no usable pixel; check flat, dark and bad_pixels"
                )
        given = [np.eye(3)] * len(boxes) if self.homographies is None else self.homographies
        matrices = checked("homographies", given, (len(boxes), 3, 3), dtype=float)
        if not matrices[0, 2, 2] or not np.allclose(
            matrices[0] / matrices[0, 2, 2], np.eye(3), atol=1e-6
        ):
            raise SnapcubeError("the first homography must be the identity: that view is the grid")
        for view, (matrix, box) in enumerate(zip(matrices, boxes, strict=True)):
            if not _overlaps(matrix, box[2:], boxes[0, 2:]):
                raise SnapcubeError(
                    f"homography {view} does not lay its sub-image over the first one; it must "
                    "map pixels counted from its own box's corner, so register the views again"
                )
        put("homographies", matrices)

    def _check_lenses(self) -> None:
        put, boxes = partial(object.__setattr__, self), len(self.layout.boxes)
        if self.distortion is not None:
            rows = checked_distortion(self.distortion, boxes, self.view_shape)
            put("distortion", rows if rows.any() else None)
        if self.baselines is not None:
            steps = checked("baselines", self.baselines, (boxes, 2), dtype=float)
            if steps[0].any() or np.abs(steps).max() > _LONGEST_BASELINE:
                raise SnapcubeError(
                    "baselines count steps of the array from the first view, so the first must be "
                    f"zero and none beyond {_LONGEST_BASELINE}"
                )
            put("baselines", steps)
        if self.chart_distance_m is not None:
            distance = positive("chart_distance_m", self.chart_distance_m, (), dtype=float)
            put("chart_distance_m", float(distance))
        if self.off_axis is None:
            return
        if self.optics.mask is not None:
            raise SnapcubeError("a coded aperture has no PSFs, so it takes no off_axis; remove it")
        points, views = self.off_axis.points, self.off_axis.focus_nm.shape[1]
        if (
            views != self.optics.channels
            or (points < 0).any()
            or (points > self.view_shape[::-1]).any()
        ):
            raise SnapcubeError(
                f"off_axis must describe {self.optics.channels} views, at points inside them; "
                "measure it again"
            )

    def _check_radiometry(self) -> None:
        put, (channels, bands) = partial(object.__setattr__, self), self.optics.response.shape
        put("scale", float(positive("scale", self.scale, (), dtype=float)))
        gains = np.ones(channels) if self.white_balance is None else self.white_balance
        put("white_balance", positive("white_balance", gains, (channels,)))
        if self.noise is None:
            put("noise", NoiseModel.matching(self.optics, self.scale))
        put("gain_db", float(checked("gain_db", self.gain_db, (), dtype=float)))
        if self.exposure_us is not None:
            put("exposure_us", float(positive("exposure_us", self.exposure_us, (), dtype=float)))
        if self.white_reference is not None:
            put("white_reference", positive("white_reference", self.white_reference, (bands,)))
        for name, shape in (
            ("white_tint", (bands,)),
            ("white_illuminant", (bands,)),
            ("white_shading", self.cube_shape),
            ("white_colouring", (channels, *self.view_shape)),
        ):
            values = None if self.white_reference is None else getattr(self, name)
            put(name, None if values is None else positive(name, values, shape))

    @property
    def full_scale(self) -> int:
        return 2**self.bit_depth - 1

    @property
    def view_shape(self) -> Shape:
        """The views' grid, which is the first sub-image's."""
        width, height = self.layout.boxes[0, 2:].tolist()
        return height, width

    @property
    def cube_shape(self) -> Shape:
        """The cube's rows and columns: the views', less a coded aperture's shear."""
        return self.optics.cube_shape(self.view_shape)

    @cached_property
    def usable(self) -> np.ndarray:
        """(H, W) bool: the pixels that respond to light."""
        usable = ~self.bad_pixels & (self.flat > _UNLIT) & (self.dark < self.saturation)
        usable.flags.writeable = False
        return usable

    @cached_property
    def fingerprint(self) -> str:
        """Changes with every field but the notes and labels, and survives saving and loading."""
        digest = hashlib.sha256()
        for name, values in sorted(self._entries().items()):
            if name not in (*_LABELS, KIND_ENTRY):  # a file may lack the kind, and be the same
                digest.update(f"{name}{values.shape}".encode())
                digest.update(values.tobytes())
        return digest.hexdigest()[:16]

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        write_entries(Path(path), self._entries(), overwrite)

    @classmethod
    def load(cls, path: str | Path) -> "Calibration":
        return cls.from_entries(read_npz(Path(path)), Path(path))

    @classmethod
    def from_entries(cls, entries: Mapping[str, np.ndarray], path: Path) -> "Calibration":
        """Build one from the arrays of the file at `path`."""
        check_version(entries, path)

        def values(owner: type, prefix: str = "") -> dict[str, Any]:
            names = {f.name: prefix + f.name for f in fields(owner) if f.name not in _NESTED}
            return {
                name: str(entries[entry]) if entry in _TEXTS else entries[entry]
                for name, entry in names.items()
                if entry in entries or entry not in _OPTIONAL
            }

        optics = {n.removeprefix("optics."): entries[n] for n in entries if n.startswith("optics.")}
        stored = {"layout", "noise", *(name.split(".")[0] for name in entries if "." in name)}
        try:
            with about(path):
                own = values(cls)
                for part, owner in _PARTS.items():
                    if part in stored:
                        own[part] = owner(**values(owner, f"{part}."))
                return cls(optics=optics_from_arrays(optics), **own)
        except KeyError as error:
            raise SnapcubeError(f"{path} lacks {error}; restore it, or calibrate again") from error

    def _entries(self) -> dict[str, np.ndarray]:
        entries = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in _NESTED}
        parts = {part: vars(value) for part in _PARTS if (value := getattr(self, part))}
        for part, values in {"optics": self.optics.to_arrays(), **parts}.items():
            entries |= {f"{part}.{name}": value for name, value in values.items()}
        return {name: np.asarray(value) for name, value in entries.items() if value is not None}


def _overlaps(homography: np.ndarray, size: np.ndarray, output_size: np.ndarray) -> bool:
    """Whether the output's centre comes from inside the box, with no horizon in the output."""
    try:
        inverse = np.linalg.inv(homography)
    except np.linalg.LinAlgError:
        return False
    points = np.array([[0.5, 0.5], [0, 0], [0, 1], [1, 0], [1, 1]]) * (output_size - 1)
    mapped = np.c_[points, np.ones(5)] @ inverse.T
    if not (mapped[:, 2] * mapped[0, 2] > 0).all():
        return False
    centre = mapped[0, :2] / mapped[0, 2]
    return bool(((centre >= 0) & (centre < size)).all())
