"""snapcube calibrate"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from snapcube.commands import options
from snapcube.errors import SnapcubeError

if TYPE_CHECKING:
    from snapcube.config import GenICam


def calibrate(
    folder: Annotated[
        Path | None,
        Argument(help="The captures. With none, they are recorded into ./captures."),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Default: camera.calib, or the file given to --update."),
    ] = None,
    update: Annotated[
        Path | None, Option(help="A calibration to start from: only what was captured changes.")
    ] = None,
    only: Annotated[
        str, Option(help="The steps to use, from dark,flat,chart,psf,white.", show_default=False)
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
    method: options.Method = None,
    model: options.Model = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Calibrate a camera from bench captures, and write a report."""
    from snapcube.calibration import Calibration
    from snapcube.commands.progress import progress_bar
    from snapcube.formats.atomic import atomic_paths, refuse_existing
    from snapcube_calib.build import calibrate_folder
    from snapcube_calib.report import render_report

    output = output or update or Path("camera.calib")
    report = report or output.parent / f"{output.stem}.html"
    if report.resolve() == output.resolve():
        raise SnapcubeError(f"the calibration and its report cannot both be {output}; rename one")
    for path in (output, report):
        refuse_existing(path, overwrite)
    steps, base = _steps(only), Calibration.load(update) if update else None
    capture, folder = capture or folder is None, folder or Path("captures")
    camera = {"producer": producer, "serial": serial, "pixel_format": pixel_format}
    if capture:
        from snapcube_calib.guided import capture_folder

        capture_folder(folder, _genicam(config), camera, base, steps)
    elif config or any(camera.values()):
        raise SnapcubeError("camera settings are only for recording; add --capture, or drop them")

    with progress_bar() as show:
        calibration, findings = calibrate_folder(folder, base, steps, method, model, show)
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


def _steps(only: str) -> list[str]:
    from snapcube_calib.captures import STEPS

    steps = only.lower().replace(",", " ").split()
    if unknown := set(steps) - set(STEPS):
        raise SnapcubeError(f"there is no step {min(unknown)!r}; choose from {', '.join(STEPS)}")
    return steps


def _genicam(config: Path | None) -> "GenICam | None":
    from snapcube.config import load_config

    if config is None:
        return None
    if (genicam := load_config(config).source.genicam) is None:
        raise SnapcubeError(
            f"the source in {config} is not a camera; give one with source: genicam"
        )
    return genicam
