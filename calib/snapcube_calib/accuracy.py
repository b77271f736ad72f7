"""How good the spectra are: expected on generated scenes, and real on known targets."""

import numpy as np

from snapcube import metrics
from snapcube.calibration import Calibration
from snapcube.colour import encode_srgb, srgb_matrix
from snapcube.cube import Cube
from snapcube.errors import SnapcubeError
from snapcube.frontend import Region
from snapcube.frontend.averaging import average_frames
from snapcube.optics import LensOperator
from snapcube.pipeline import Pipeline
from snapcube.synthetic.scenes import generate_scene
from snapcube_calib import checker
from snapcube_calib.captures import Captures, Shot, settings_of, shots_in
from snapcube_calib.description import Reading
from snapcube_calib.findings import Comparison, Findings
from snapcube_calib.naming import about
from snapcube_calib.sensor import brightening

SCENES, SCENE_SIDE = 4, 128
_GOOD_RMS = 0.06
_PATCH_SHARE = 0.4  # of the distance between patches: the side of the square that is read


def expected_accuracy(pipeline: Pipeline) -> dict[str, float]:
    """Mean scores through the calibrated optics and noise. They cannot show a wrong calibration."""
    optics, rng, scores = pipeline.camera.optics, np.random.default_rng(1), []
    nm, side = optics.wavelengths_nm, SCENE_SIDE + 2 * optics.reach
    camera = LensOperator(optics, np.eye(len(nm)), (SCENE_SIDE, SCENE_SIDE))
    for _ in range(SCENES):
        scene = generate_scene((side, side), nm, rng)
        views = camera.forward(scene)
        views += optics.noise_sigma[:, None, None] * rng.standard_normal(views.shape, np.float32)
        estimate, truth = pipeline.reconstruct(views).data, camera.crop(scene)
        scores.append((metrics.psnr(estimate, truth), metrics.sam(estimate, truth)))
    return dict(zip(("psnr", "sam"), np.mean(scores, 0).tolist(), strict=True))


def compare_with_targets(
    captures: Captures, calibration: Calibration, pipeline: Pipeline, findings: Findings
) -> None:
    if shots := captures.shots("checker"):
        findings.comparisons.append(_Target(captures, shots, calibration, pipeline).as_checker())
    for reading in captures.description.readings:
        shots = shots_in(captures.folder / reading.frame)
        findings.comparisons.append(
            _Target(captures, shots, calibration, pipeline).as_reading(reading)
        )
    for each in findings.comparisons:
        if each.rms > _GOOD_RMS:
            findings.advice.append(
                f"{each.title} is off by {each.rms:.3f} RMS. Capture the white target again in "
                "the same place and light; if that does not help, check the lamp's table and leaks."
            )


class _Target:
    """Frames of something whose spectrum is known."""

    def __init__(
        self, captures: Captures, shots: list[Shot], calibration: Calibration, pipeline: Pipeline
    ) -> None:
        self._captures, self._path = captures, shots[0].path
        self._nm, self._white = calibration.optics.wavelengths_nm, calibration.white_reference
        if self._white is not None:
            settings = settings_of(shots[0], captures.description)
            self._white = self._white * brightening(calibration, *settings)
        frame = average_frames(captures.all_frames(shots))
        with about(self._path):
            self._saturated, self._cube = pipeline.measure(frame).saturated, pipeline.process(frame)

    def _spectrum(self, cube: Cube, region: Region) -> np.ndarray:
        with about(self._path):
            mask = np.zeros(cube.shape[1:], bool)
            region.cut(mask)[...] = True
            if self._saturated is not None and region.cut(self._saturated).any(0).mean() > 0.01:
                raise SnapcubeError(f"the region {region} is saturated; shorten the exposure")
        return cube.spectrum(mask)

    def as_checker(self) -> Comparison:
        description = self._captures.description
        with about(self._path):
            names, known = self._checker_values()
            if description.checker_corners:
                centres = checker.patch_centres(np.array(description.checker_corners))
            else:
                linear = (known @ srgb_matrix(self._nm, "reflectance").T).clip(0, 1)
                centres = checker.find_patches(self._neutral_picture(), encode_srgb(linear))
            side = max(1, round(_PATCH_SHARE * float(np.hypot(*(centres[1] - centres[0])))))
            corners = np.round(centres - (side - 1) / 2).astype(int).tolist()
            regions = [Region(x, y, side, side) for x, y in corners]
        white, basis = self._white, "Relative to the calibration's white reference."
        if white is None:
            white = self._spectrum(self._cube, regions[checker.WHITE]) / known[checker.WHITE]
            basis = "There is no white reference, so this is relative to the chart's white patch."
        with about(self._path):
            cube = self._cube.relative_to(white)
        measured = np.array([self._spectrum(cube, region) for region in regions])
        return Comparison(
            "The ColorChecker", "reflectance", names, measured, known, basis, cube.rgb(), centres
        )

    def _checker_values(self) -> tuple[list[str], np.ndarray]:
        if not (reference := self._captures.description.checker_values):
            return checker.library_values(self._nm)
        table = self._captures.curves(reference)
        if len(table.names) != checker.ROWS * checker.COLUMNS:
            raise SnapcubeError(f"{table.path} has {len(table.names)} curves; give all 24 patches")
        return list(table.names), table.in_bands(self._nm)

    def _neutral_picture(self) -> np.ndarray:
        """The light's colour is taken out, whether or not it is known."""
        evened = self._cube.relative_to(self._cube.spectrum())
        return Cube(evened.coefficients, evened.basis, self._nm).rgb()

    def as_reading(self, reading: Reading) -> Comparison:
        known = self._captures.curve(reading.spectrum).in_bands(self._nm)[0]
        if reading.quantity == "radiance":
            cube, known = self._cube, known / max(known.max(), 1e-30)
            measured = self._spectrum(cube, reading.region)
            measured *= measured @ known / max(measured @ measured, 1e-30)
            basis = "Radiance is relative, so it is scaled to fit the reading, whose peak is 1."
        elif self._white is None:
            raise SnapcubeError(
                f"{self._path}: comparing a reflectance needs a white reference; add frames of a "
                "white target, or set quantity: radiance"
            )
        else:
            cube = self._cube.relative_to(self._white)
            measured = self._spectrum(cube, reading.region)
            basis = "Relative to the calibration's white reference."
        region, title = reading.region, f"The reading {reading.spectrum}"
        centre = np.array([[region.x + region.width / 2, region.y + region.height / 2]])
        return Comparison(
            title,
            reading.quantity,
            [reading.spectrum],
            measured[None],
            known[None],
            basis,
            cube.rgb(),
            centre,
        )
