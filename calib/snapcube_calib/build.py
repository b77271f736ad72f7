"""A folder of captures to a calibration, step by step."""

from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import date
from importlib.metadata import version
from pathlib import Path

from snapcube.calibration import Calibration
from snapcube.core.errors import SnapcubeError
from snapcube.pipeline import Pipeline
from snapcube_calib.captures.folder import EXTRAS, STEPS, UNFINISHED_FILE, Captures
from snapcube_calib.captures.misnamed import check_names
from snapcube_calib.findings import Findings
from snapcube_calib.steps.accuracy import compare_with_targets, expected_accuracy
from snapcube_calib.steps.chart.baselines import measure_baselines
from snapcube_calib.steps.chart.images import Chart
from snapcube_calib.steps.chart.poses import read_poses
from snapcube_calib.steps.chart.refinement import refine_registration
from snapcube_calib.steps.chart.registration import register_views
from snapcube_calib.steps.glare import measure_glare
from snapcube_calib.steps.optics.filter_array import measure_filters
from snapcube_calib.steps.optics.lens import measure_optics
from snapcube_calib.steps.optics.mask import measure_mask
from snapcube_calib.steps.optics.off_axis import measure_field
from snapcube_calib.steps.sensor.maps import is_coded, measure_sensor
from snapcube_calib.steps.sensor.noise import solver_noise
from snapcube_calib.steps.white import WhiteTarget


class WrongCalibrationError(SnapcubeError):
    """The captures give a calibration whose cubes would be wrong. Its report shows why."""

    def __init__(self, calibration: Calibration, findings: Findings) -> None:
        super().__init__(findings.faults[0])
        self.calibration, self.findings = calibration, findings


def calibrate_folder(
    folder: str | Path,
    base: Calibration | None = None,
    only: Collection[str] = (),
    method: str | None = None,
    model: str | Path | None = None,
    show: Callable[[float, str], None] = lambda done, text: None,
) -> tuple[Calibration, Findings]:
    """Calibrate, or replace those parts of `base` that the folder has captures for.

    `only` names the steps to use. `method` and `model` serve the white reference and the checks.
    """
    captures, findings = Captures(Path(folder), only), Findings()
    check_names(captures, findings)
    _check_complete(captures, base)
    if base:
        captures.expect(base.sensor_shape, base.bit_depth, "the calibration")
        captures.readout = base.readout
    show(0.0, "Dark and flat frames")
    calibration = measure_sensor(captures, base, findings)

    coded, is_array = is_coded(captures, base), bool(calibration.layout.pattern)
    if not (coded or is_array):
        calibration = measure_glare(captures, calibration, findings)
    elif captures.shots("glare") or captures.places("off_axis"):
        kind = "coded aperture" if coded else "filter array"
        findings.advice.append(f"A {kind} takes no glare or off_axis frames; none were used.")

    show(0.2, "Registering the views")
    squares = captures.description.chart_squares
    poses = read_poses(captures, calibration, findings) if len(calibration.layout.boxes) > 1 else []
    if chart := Chart(poses[0], squares, calibration) if poses else None:
        calibration = register_views(chart, calibration, base is None, findings)
        calibration = replace(calibration, chart_distance_m=poses[0].distance_m)
        findings.measured.append("chart")
    show(0.3, "PSFs and response")
    if coded:
        calibration = measure_mask(captures, calibration, findings)
    elif is_array:
        calibration = measure_filters(captures, calibration, base is None, findings)
    else:
        calibration = measure_optics(captures, calibration, base is None, findings)
    if chart:
        calibration = refine_registration(chart, calibration, findings)
        calibration = measure_baselines(poses, squares, calibration, findings)
    if not coded and {"dark", "flat", "psf", "response"} & set(findings.measured):
        optics = replace(calibration.optics, noise_sigma=solver_noise(calibration))
        calibration = replace(calibration, optics=optics)
    if not (coded or is_array):
        calibration = measure_field(captures, calibration, base, findings)
    _refuse_faults(calibration, captures, findings)  # before the white, which would be blamed

    show(0.7, "White")
    shots = captures.shots("white")
    if white := WhiteTarget(captures, shots, calibration) if shots else None:
        calibration = white.with_balance(calibration)
        findings.measured.append("white")
    elif base and base.white_reference is not None and calibration.white_reference is None:
        findings.advice.append(
            "The old white reference went with the old optics or glare. Capture a new one."
        )
    has_targets = captures.shots("checker") or captures.description.readings
    if not (findings.measured or has_targets):
        raise SnapcubeError(
            f"{captures.folder} holds nothing to update with; put the new frames in a subfolder "
            f"named {', '.join(STEPS + EXTRAS)}"
        )
    pipeline = Pipeline(calibration, method, model, "cpu")
    if white:
        calibration = white.with_reference(calibration, pipeline)

    show(0.8, "Checking accuracy")
    findings.method, findings.expected = pipeline.method, expected_accuracy(pipeline, model)
    if has_targets:
        reflectance = Pipeline(calibration, pipeline.method, model, "cpu", reflectance=True)
        compare_with_targets(captures, pipeline, reflectance, findings)
    _refuse_faults(calibration, captures, findings)
    return _labelled(calibration, captures), findings


def _refuse_faults(calibration: Calibration, captures: Captures, findings: Findings) -> None:
    if findings.faults:
        raise WrongCalibrationError(_labelled(calibration, captures), findings)


def _serial(captures: Captures) -> str | None:
    description = captures.description
    return description.serial or (description.genicam and description.genicam.serial) or None


def _labelled(calibration: Calibration, captures: Captures) -> Calibration:
    description = captures.description
    return replace(
        calibration,
        notes=description.notes or calibration.notes,
        date=date.today().isoformat(),
        made_with=version("snapcube"),
        serial=_serial(captures) or calibration.serial,
        readout=captures.readout,
        chart_distance_m=calibration.chart_distance_m or description.chart_distance,
    )


def _check_complete(captures: Captures, base: Calibration | None) -> None:
    """Say what is missing before any long work."""
    description, folder = captures.description, captures.folder
    if (folder / UNFINISHED_FILE).exists():
        raise SnapcubeError(f"the capture in {folder} was interrupted; finish it with --capture")
    if base:
        same_kind = description.mosaic in (None, base.layout.mosaic) and (
            not description.mask or base.optics.mask is not None
        )
        same_kind &= captures.pattern in (None, base.layout.pattern)
        if description.layout not in (None, base.layout.grid) or not same_kind:
            raise SnapcubeError(
                f"{captures.description_path} has another layout, mosaic or kind of optics than "
                "the calibration; correct it, or calibrate afresh"
            )
        if base.serial and _serial(captures) not in (None, base.serial):
            raise SnapcubeError(
                f"{captures.description_path} is of camera {_serial(captures)}, but the "
                f"calibration is of {base.serial}; correct the serial, or calibrate afresh"
            )
        return
    if description.mask and not (captures.shots("dark") and captures.wants("psf")):
        raise SnapcubeError(
            f"{folder / 'dark'} is missing; capture frames with the lens capped, or for captures "
            "that are already corrected, import the mask alone with --mask"
        )
    if captures.sensor_file:
        captures.bit_depth = captures.bit_depth or captures.sensor_file.bit_depth
    if description.layout is None or captures.bit_depth is None:
        raise SnapcubeError(
            f"{captures.description_path} must give the layout and bit_depth, as in "
            "'layout: [2, 2]' and 'bit_depth: 12', or a filter array's 'sensor: FILE.xml'; to "
            "change part of a calibration, use --update"
        )
    if description.mask:
        return
    needs = {
        "dark": "frames with the lens capped",
        "flat": "frames of an evenly lit white surface",
        "chart": "a frame of a checkerboard or any flat, textured scene",
        "psf": "a sweep named like 550nm_16ms.tif, a stack such as psf.npy, or psf: ideal",
    }
    if description.layout == (1, 1):
        del needs["chart"]
    if captures.pattern:
        needs["psf"] = "a sweep named like 550nm_16ms.tif, or give response.csv or sensor: FILE.xml"
        if description.sensor or description.response or captures.table("response"):
            del needs["psf"]
    frames = {"dark": captures.shots("dark"), "flat": captures.flat_shots()}
    for step, content in needs.items():
        if not (frames[step] if step in frames else captures.has(step)):
            raise SnapcubeError(f"{folder / step} is missing; capture {content}")
