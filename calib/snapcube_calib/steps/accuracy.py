"""How good the spectra are: expected on generated scenes, and real on known targets."""

from pathlib import Path

import numpy as np

from snapcube import metrics
from snapcube.core.errors import SnapcubeError, about
from snapcube.cube import Cube
from snapcube.evaluation import generated_scenes, trials
from snapcube.frontend import Region
from snapcube.pipeline import Pipeline
from snapcube.sources import Frame
from snapcube_calib.captures.description import Reading
from snapcube_calib.captures.folder import Captures, Shot, settings_of, shots_in
from snapcube_calib.findings import SCENE_SIDE, SCENES, Comparison, Findings
from snapcube_calib.steps import checker
from snapcube_calib.steps.sensor.maps import mean_frame

_GOOD_RMS = 0.06
# In what the views measure. One view does not tell the colour of the light, which adds to it.
_WORST_RMS, _WORST_RMS_OF_ONE_VIEW = 0.08, 0.15
_STORED_WHITE = "Relative to the calibration's white reference."


def expected_accuracy(pipeline: Pipeline, model: str | Path | None) -> dict[str, float]:
    """Mean scores through the calibrated optics and noise. They cannot show a wrong calibration."""
    if (optics := pipeline.camera.optics.sized((SCENE_SIDE,) * 2)) is not pipeline.camera.optics:
        pipeline = Pipeline(optics, pipeline.method, model, "cpu")
    scenes = generated_scenes(optics, SCENES, SCENE_SIDE)
    pairs = trials(lambda views: pipeline.reconstruct(views).data, optics, scenes)
    scores = [(metrics.psnr(*pair), metrics.sam(*pair)) for pair in pairs]
    return dict(zip(("psnr", "sam"), np.mean(scores, 0).tolist(), strict=True))


def compare_with_targets(
    captures: Captures, radiance: Pipeline, reflectance: Pipeline, findings: Findings
) -> None:
    """Through the same pipelines that the user will run."""
    for reading in captures.description.readings:
        target = _Target(captures, shots_in(captures.folder / reading.frame), radiance)
        findings.comparisons.append(target.as_reading(reading, reflectance))
    if shots := captures.shots("checker"):
        findings.comparisons.append(_Target(captures, shots, radiance).as_checker(reflectance))
    remedy = (
        "capture it and the white target again in one place and light; if that does not help, "
        "check the known values, the order of the colours or curves, the lamp's table and leaks"
    )
    for each in findings.comparisons:
        worst = _WORST_RMS if len(each.response) > 1 else _WORST_RMS_OF_ONE_VIEW
        if (error := each.rms_in_views) > worst:
            findings.faults.append(
                f"{each.title} is off by {error:.2f} RMS even in what the views measure; {remedy}"
            )
        elif each.rms > _GOOD_RMS:
            findings.advice.append(
                f"{each.title} is off by {each.rms:.3f} RMS. If that is more than this camera "
                f"should give, {remedy}."
            )


class _Target:
    """Frames of something whose spectrum is known."""

    def __init__(self, captures: Captures, shots: list[Shot], radiance: Pipeline) -> None:
        self._captures, self._path = captures, shots[0].path
        settings = settings_of(shots[0], captures.description)
        raw = mean_frame(captures, shots, radiance.camera.calibration())
        self._frame = Frame(raw, 0, 0, **settings._asdict())
        with about(self._path):
            saturated = radiance.measure(self._frame).saturated
            self._cube = radiance.process(self._frame)
        self._saturated = None if saturated is None else saturated.any(0)
        self._nm, self._lit_by = self._cube.wavelengths_nm, radiance.camera.optics.lit_by
        self._response = radiance.camera.optics.throughput

    def _spectrum(self, cube: Cube, region: Region) -> np.ndarray:
        region.check(cube.shape[1:])
        if (
            self._saturated is not None
            and self._saturated[self._lit_by(region.window)].mean() > 0.01
        ):
            raise SnapcubeError(f"the region {region} is saturated; shorten the exposure")
        return cube.spectrum(region.window)

    def as_checker(self, reflectance: Pipeline) -> Comparison:
        with about(self._path):
            names, known = self._checker_values()
            centres = self._patch_centres(known)
            side = max(1, round(checker.PATCH_SHARE * float(np.hypot(*(centres[1] - centres[0])))))
            corners = np.round(centres - (side - 1) / 2).astype(int).tolist()
            regions, basis = [Region(x, y, side, side) for x, y in corners], _STORED_WHITE
            if (light := reflectance.camera.calibration().white_reference) is None:
                level = min(float(np.median(known[checker.WHITE])), 1)
                reflectance.take_white(self._frame, regions[checker.WHITE], level)
                light = self._cube.spectrum(regions[checker.WHITE].window)
                basis = "With no white reference, this is relative to the chart's white patch."
            cube = reflectance.process(self._frame)
            measured = np.array([self._spectrum(cube, region) for region in regions])
        title, response = "The ColorChecker", self._under(light)
        return Comparison(
            title, "reflectance", names, measured, known, basis, cube.rgb(), centres, response
        )

    def _under(self, light: np.ndarray | None) -> np.ndarray:
        """The views' response to reflectance; or with no `light`, to radiance."""
        return self._response * (1 if light is None else light.clip(1e-6 * light.max()))

    def _checker_values(self) -> tuple[list[str], np.ndarray]:
        if not (reference := self._captures.description.checker_values):
            return checker.library_values(self._nm)
        table = self._captures.curves(reference)
        if len(table.names) != checker.ROWS * checker.COLUMNS:
            raise SnapcubeError(f"{table.path} has {len(table.names)} curves; give all 24 patches")
        return list(table.names), table.in_bands(self._nm)

    def _patch_centres(self, known: np.ndarray) -> np.ndarray:
        if corners := self._captures.description.checker_corners:
            return checker.patch_centres(np.array(corners))
        return checker.find_in_cube(self._cube, known)

    def as_reading(self, reading: Reading, reflectance: Pipeline) -> Comparison:
        is_radiance, basis = reading.quantity == "radiance", _STORED_WHITE
        table = self._captures.curve(reading.spectrum, "light" if is_radiance else "fraction")
        known, region = table.in_bands(self._nm), reading.region
        light = None if is_radiance else reflectance.camera.calibration().white_reference
        if not is_radiance and light is None:
            raise SnapcubeError(
                f"{self._path}: comparing a reflectance needs a white reference; add frames of a "
                "white target, or set quantity: radiance"
            )
        with about(self._path):
            cube = self._cube if is_radiance else reflectance.process(self._frame)
            measured = self._spectrum(cube, region)[None]
        if is_radiance:
            known = known / max(known.max(), 1e-30)
            measured = measured * (measured * known).sum() / max(np.square(measured).sum(), 1e-30)
            basis = "Radiance is relative, so it is scaled to fit the reading, whose peak is 1."
        centre = np.array([[region.x + region.width / 2, region.y + region.height / 2]])
        title, names = f"The reading {reading.spectrum}", [reading.spectrum]
        response = self._under(light)
        return Comparison(
            title, reading.quantity, names, measured, known, basis, cube.rgb(), centre, response
        )
