"""snapcube calibrate"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, echo

from snapcube.commands import options
from snapcube.core.errors import SnapcubeError

if TYPE_CHECKING:
    from snapcube.service.config import GenICam


def calibrate(
    folder: Annotated[
        Path | None,
        Argument(help="The captures. With none, they are recorded into ./captures."),
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            help="Default: camera.calib, the file given to --update, or camera.npz for a mask.",
        ),
    ] = None,
    update: Annotated[
        Path | None, Option(help="A calibration to start from: only what was captured changes.")
    ] = None,
    only: Annotated[
        str,
        Option(
            help="The steps to use, from dark,flat,glare,chart,psf,off_axis,white.",
            show_default=False,
        ),
    ] = "",
    report: Annotated[Path | None, Option(help="Default: the output's name with .html.")] = None,
    capture: Annotated[
        bool, Option("--capture", help="First record what the folder lacks, with a camera.")
    ] = False,
    config: Annotated[
        Path | None, Option(help="For capture: the service's config, for its camera settings.")
    ] = None,
    producer: Annotated[Path | None, Option(help="For capture: a GenTL .cti file.")] = None,
    serial: Annotated[str | None, Option(help="For capture: which camera.")] = None,
    pixel_format: Annotated[str | None, Option(help="For capture: such as Mono12p.")] = None,
    mask: Annotated[
        Path | None,
        Option(help="In place of captures: a coded aperture's measured mask, to make optics of."),
    ] = None,
    step: Annotated[
        int | None, Option(help="For a mask: pixels to the right from one band to the next.")
    ] = None,
    wavelengths: Annotated[
        str | None, Option(help="For a mask: the bands in nm, as a list or first:step:last.")
    ] = None,
    response: Annotated[
        str | None, Option(help="For a mask: a table of the response. Default: flat.")
    ] = None,
    noise: Annotated[
        float | None,
        Option(help="For a mask: the noise, with white at 1. Default: estimated from each frame."),
    ] = None,
    method: options.Method = None,
    model: options.Model = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Calibrate a camera from bench captures, and write a report; or import a measured mask."""
    camera = {"producer": producer, "serial": serial, "pixel_format": pixel_format}
    if mask:
        if any([folder, update, only, report, capture, config, method, model, *camera.values()]):
            raise SnapcubeError(
                "--mask makes optics alone; to calibrate the sensor too, name the mask in the "
                "folder's camera.yaml"
            )
        given = {"mask": str(mask), "step": step, "bands_nm": wavelengths, "noise": noise}
        return _import_mask(given, response, output or Path("camera.npz"), overwrite)
    if any(value is not None for value in (step, wavelengths, response, noise)):
        raise SnapcubeError("--step, --wavelengths, --response and --noise need --mask; add it")

    from snapcube.calibration import Calibration
    from snapcube.commands.progress import progress_bar
    from snapcube.storage.atomic import atomic_path, atomic_paths, refuse_existing
    from snapcube_calib.build import WrongCalibrationError, calibrate_folder
    from snapcube_calib.report import render_report

    output = output or update or Path("camera.calib")
    report = report or output.parent / f"{output.stem}.html"
    if report.resolve() == output.resolve():
        raise SnapcubeError(f"the calibration and its report cannot both be {output}; rename one")
    for path in (output, report):
        refuse_existing(path, overwrite)
    steps, base = _steps(only), Calibration.load(update) if update else None
    capture, folder = capture or folder is None, folder or Path("captures")
    if capture:
        from snapcube_calib.guided_capture.session import capture_folder

        capture_folder(folder, _genicam(config), camera, base, steps)
    elif config or any(camera.values()):
        raise SnapcubeError("camera settings are only for recording; add --capture, or drop them")

    with progress_bar() as show:
        try:
            calibration, findings = calibrate_folder(folder, base, steps, method, model, show)
        except WrongCalibrationError as error:
            # Under a name of its own, since the usual one may be an older calibration's report.
            refused = report.with_name(f"{report.stem}.refused.html")
            page = render_report(error.calibration, error.findings, output.name)
            with atomic_path(refused, overwrite=True) as temporary:
                temporary.write_text(page, "utf-8")
            raise SnapcubeError(f"{error} (see {refused})") from error
        show(0.9, "Drawing the report")
        page = render_report(calibration, findings, output.name)
    with atomic_paths([report], overwrite) as (temporary,):
        temporary.write_text(page, "utf-8")
        calibration.save(output, overwrite)

    echo(f"Wrote {output} and {report}, from: {', '.join(findings.measured) or 'no new captures'}.")
    echo(f"Expected on generated scenes: {findings.expected['psnr']:.1f} dB ({findings.method}).")
    for each in findings.comparisons:
        echo(f"{each.title}: {each.rms:.3f} RMS error in {each.quantity}.")
    for line in findings.advice:
        echo(f"- {line}")


def _import_mask(
    given: dict[str, Any], response: str | None, output: Path, overwrite: bool
) -> None:

    from snapcube.core.validation import validated
    from snapcube.storage.arrays import save_arrays
    from snapcube.storage.atomic import atomic_path
    from snapcube_calib.captures.description import Description
    from snapcube_calib.captures.folder import named_curve
    from snapcube_calib.steps.optics.mask import import_mask

    if not (given["step"] and given["bands_nm"]):
        raise SnapcubeError("a mask needs its shear; add, say, --step 2 --wavelengths 450:10:650")
    keys, path = validated(Description, given, "--mask"), Path(given["mask"])
    if output.resolve() == path.resolve():
        raise SnapcubeError(f"{output} would replace the mask; choose another output")
    curves = [named_curve(response, Path(), "response")] if response else []
    optics = import_mask(path, given["step"], keys.bands_nm or [], curves, keys.noise)
    with atomic_path(output, overwrite) as temporary:
        save_arrays(temporary, optics.to_arrays())
    (height, width), bands = optics.mask.shape, len(optics.wavelengths_nm)
    echo(
        f"Wrote {output}. It takes corrected captures of {optics.view_shape((height, width))[1]}×"
        f"{height} pixels, and gives {bands} bands of {width}×{height}."
    )


def _steps(only: str) -> list[str]:
    from snapcube_calib.captures.folder import STEPS

    steps = only.lower().replace("-", "_").replace(",", " ").split()
    if unknown := set(steps) - set(STEPS):
        raise SnapcubeError(f"there is no step {min(unknown)!r}; choose from {', '.join(STEPS)}")
    return [*steps, "flat"] if "glare" in steps else steps  # the flat holds veil too


def _genicam(config: Path | None) -> "GenICam | None":
    from snapcube.service.config import load_config

    if config is None:
        return None
    if (genicam := load_config(config).source.genicam) is None:
        raise SnapcubeError(
            f"the source in {config} is not a camera; give one with source: genicam"
        )
    return genicam
