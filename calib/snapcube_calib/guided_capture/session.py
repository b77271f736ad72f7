"""Opening the camera, and taking the user through the steps that the folder lacks."""

from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

import typer

from snapcube.calibration import Calibration
from snapcube.calibration.fields import order_on_wire
from snapcube.core.errors import SnapcubeError
from snapcube.frontend.checks.order import check_readout
from snapcube.service.config import GenICam
from snapcube.sources.genicam import GenICamSource, claims
from snapcube.storage.atomic import atomic_path
from snapcube_calib.captures.folder import STEPS, Captures
from snapcube_calib.findings import Findings
from snapcube_calib.guided_capture.folder import OpenFolder, exposure_name, write_frames
from snapcube_calib.guided_capture.metering import Meter
from snapcube_calib.guided_capture.prompts import prompt_until_done
from snapcube_calib.guided_capture.sweeps import Sweeps
from snapcube_calib.steps.chart.images import Chart
from snapcube_calib.steps.chart.poses import read_poses
from snapcube_calib.steps.chart.registration import register_views
from snapcube_calib.steps.glare import measure_glare
from snapcube_calib.steps.sensor.maps import is_coded, measure_sensor

_FRAMES = {"flat": 16, "dark": 16, "glare": 8, "chart": 4, "white": 8}
_SETUPS = {
    "flat": "Fill the view with a plain white surface, evenly lit and out of focus",
    "dark": "Cap the lens",
    "glare": "Put a deep black disc, a third of the view wide and in focus, on the white surface",
    "chart": "Show a flat checkerboard or ChArUco chart, whole, at the working distance",
    "white": "Put a white target in the middle of the view, under the light that you will work in",
}
_OFFERS = {  # optional steps, and whether most users want them
    "glare": ("Record a black disc on the white surface, to subtract glare?", False),
    "white": ("Record a white target, for reflectance?", True),
}
_SECOND_CHART = "nearer"


def capture_folder(
    folder: Path,
    genicam: GenICam | None,
    changes: dict[str, Any],
    base: Calibration | None,
    only: Collection[str],
) -> None:
    """Record the steps that `folder` lacks. Its camera.yaml remembers the camera's settings.

    `changes` are fields of `genicam` to replace, where they are not None.
    """
    earlier = Captures(folder).description.genicam if folder.exists() else None
    genicam = earlier or genicam or GenICam()
    given = {key: value for key, value in changes.items() if value is not None}
    if earlier and any(
        given.get(key, getattr(earlier, key)) != getattr(earlier, key)
        for key in ("serial", "pixel_format")
    ):
        raise SnapcubeError(
            f"{folder} was begun with another camera or pixel format; name a new folder"
        )
    genicam = genicam.model_copy(update=given)
    if genicam.producer:
        genicam = genicam.model_copy(update={"producer": genicam.producer.absolute()})
    with (
        claims.claim_alone(genicam.serial, "snapcube calibrate"),
        GenICamSource(
            genicam.producer,
            genicam.serial,
            genicam.settings.updated({"trigger": "off", "frame_rate": None}),
            genicam.timeout_s,
        ) as camera,
    ):
        _Session(folder, camera, genicam, base).run(only)


class _Session:
    def __init__(
        self, folder: Path, camera: GenICamSource, genicam: GenICam, base: Calibration | None
    ) -> None:
        self._folder, self._base, self._meter = OpenFolder(folder), base, Meter(camera)
        frame, status = self._meter.frames(1)[0], camera.status
        assert status.camera and status.settings
        mosaic = order_on_wire(frame.pixel_format)
        found = frame.raw.shape, frame.bit_depth, mosaic
        if base and found != (base.sensor_shape, base.bit_depth, base.layout.mosaic):
            raise SnapcubeError(
                "the camera's frame size or pixel format is not the calibration's; give the "
                "service's --config, or --pixel-format"
            )
        if base:
            check_readout(frame.readout, base)
        typer.echo(f"Capturing from {status.camera} in {frame.pixel_format}, into {folder}.")
        typer.echo("Press Ctrl+C at any time; the same command carries on from there.")
        used = {
            "serial": status.camera.serial,
            "pixel_format": frame.pixel_format,
            "gain_db": frame.gain_db,
        }
        settings = genicam.model_copy(update=used).model_dump(mode="json", exclude_defaults=True)
        self._folder.save_progress()
        self._folder.describe(bit_depth=frame.bit_depth, gain_db=frame.gain_db, genicam=settings)
        self._folder.describe(mosaic=mosaic, serial=status.camera.serial)
        if base:
            self._folder.describe(layout=list(base.layout.grid))
        if base and base.exposure_us:
            self._folder.describe(exposure_ms=base.exposure_us / 1000)

    def run(self, only: Collection[str]) -> None:
        """An optional step that is named in `only` is recorded without asking."""
        steps, sweeps = only or STEPS, Sweeps(self._folder, self._meter, self._base)
        self._folder.ask("layout", "Rows and columns of lenses, such as 2x2; 1x1 for a single lens")
        if "dark" in steps:
            usual = exposure_name(self._meter.exposure_us).removesuffix("ms")
            self._folder.ask(
                "exposure_ms", "The exposure that you will usually work at, in ms", usual
            )
        needless = {"chart"} if self._folder.captures.description.layout == (1, 1) else set()
        if is_coded(self._folder.captures, self._base):
            needless |= {"flat", "glare", "psf", "off_axis"}
        captures = self._folder.captures
        if captures.pattern or (self._base and self._base.layout.pattern):
            curves = (
                captures.sensor_file or captures.description.response or captures.table("response")
            )
            needless |= {"glare", "off_axis"} | ({"psf"} if curves else set())
        for step in STEPS:
            if step not in steps or step in needless:
                continue
            if step == "psf":
                sweeps.record_central()
            elif step == "off_axis":
                sweeps.record_off_axis(step in only)
            elif self._folder.captures.places(step):
                typer.echo(f"The {step} frames are there already.")
            elif step not in _OFFERS or step in only or typer.confirm(*_OFFERS[step]):
                prompt_until_done(
                    _SETUPS[step], partial(self._record, step, self._folder.path / step)
                )
                if step == "chart":
                    self._second_chart()
        self._folder.finish()

    def _second_chart(self) -> None:
        self._folder.ask(
            "chart_distance", "The chart's distance, such as 1.2 m, or Enter to skip", ""
        )
        if typer.confirm("Record the chart nearer as well, to measure the baselines?", False):
            place = self._folder.path / "chart" / _SECOND_CHART
            setup = "Bring the chart about a third nearer, and keep it whole in every view"
            prompt_until_done(setup, partial(self._record, "chart", place))

    def _record(self, step: str, place: Path) -> None:
        if step == "dark":
            self._meter.expose(1000 * (self._folder.captures.description.exposure_ms or 0))
        else:
            self._meter.expose_for_field()
        name = f"{exposure_name(self._meter.exposure_us)}.tif"
        with atomic_path(place) as temporary:
            temporary.mkdir()
            write_frames(temporary / name, self._meter.frames(_FRAMES[step]))
            self._check(step, temporary)
        typer.echo(f"Recorded {place / name}.")

    def _check(self, step: str, recorded: Path) -> None:
        """Find a fault now, while the set-up stands."""
        only = ["dark"] if step == "dark" else ["dark", "flat", step]
        captures, findings = Captures(self._folder.path, only, {step: recorded}), Findings()
        needed = ["dark", "flat"] if step in ("glare", "chart") else ["dark"]
        if step == "white" or not (self._base or all(map(captures.shots, needed))):
            return
        try:
            calibration = measure_sensor(captures, self._base, findings)
            if step == "glare":
                measure_glare(captures, calibration, findings)
            if step == "chart":
                pose = read_poses(captures, calibration, findings)[0]
                chart = Chart(pose, captures.description.chart_squares, calibration)
                register_views(chart, calibration, not self._base, findings)
        except SnapcubeError as error:
            raise SnapcubeError(str(error).replace(recorded.name, step)) from error
