"""`snapcube reconstruct`"""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from snapcube.commands import options
from snapcube.commands.stopping import Stopper


def reconstruct(
    inputs: Annotated[list[Path], Argument(help="Frame files, folders of them, or recordings.")],
    camera: Annotated[
        str | None,
        Option(
            "--camera",
            "-c",
            help=f"A calibration file, or {options.BUNDLED}. With an optics file, the inputs hold "
            "corrected, registered views. Default: each recording's own calibration.",
        ),
    ] = None,
    output: Annotated[
        Path, Option("--output", "-o", help="A folder; or, for one frame, a file such as cube.tif.")
    ] = Path("cubes"),
    suffix: Annotated[
        str,
        Option(
            "--format",
            help="In a folder: hdr (ENVI), tif, nc (netCDF), npz, npy or png; or none, to save "
            "only maps and tables.",
        ),
    ] = "hdr",
    method: options.Method = None,
    model: options.Model = None,
    device: options.Device = "auto",
    seed: options.Seed = 0,
    guidance: options.Guidance = None,
    steps: options.Steps = None,
    samples: options.Samples = None,
    stride: options.Stride = None,
    reflectance: Annotated[
        bool, Option("--reflectance", help="Divide by the white reference.")
    ] = False,
    dark: Annotated[
        Path | None, Option(help="A file, folder or recording, taken with the lens covered.")
    ] = None,
    white: Annotated[
        Path | None,
        Option(help="A file, folder or recording of a white that fills the field, or the patch."),
    ] = None,
    white_patch: Annotated[
        str | None,
        Option(help="x,y,width,height of a white in the cube of --white, or of the first frame."),
    ] = None,
    white_level: Annotated[float, Option(help="The white's reflectance.")] = 1.0,
    exposure_us: Annotated[
        float | None, Option(help="The exposure of frames and references that do not give theirs.")
    ] = None,
    gain_db: Annotated[float | None, Option(help="Their gain, likewise.")] = None,
    index: options.Indices = None,
    classes: options.Classes = None,
    mark_class: options.Marks = None,
    max_angle: options.MaxAngle = None,
    region: options.Regions = None,
    residual: Annotated[
        bool, Option("--residual", help="Print how far each cube is from explaining its frame.")
    ] = False,
    resume: Annotated[
        bool, Option("--resume", help="Keep the files of the same frames and settings.")
    ] = False,
    overwrite: options.Overwrite = False,
    scheduler: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Spread the frames over this Dask scheduler's workers."),
    ] = None,
) -> None:
    """Turn frame files or recordings into cubes, maps and tables."""
    with Stopper() as stopper, ExitStack() as resources:
        from snapcube.cameras import open_camera
        from snapcube.commands.progress import progress_bar
        from snapcube.core.region import Region
        from snapcube.devices import open_device
        from snapcube.jobs.analysis import Analysis
        from snapcube.jobs.batch import Batch, Solve, solve_locally
        from snapcube.jobs.inputs import Inputs
        from snapcube.jobs.outputs import Outputs
        from snapcube.jobs.setups import References, Setups
        from snapcube.pipeline import Pipeline
        from snapcube.references.frames import Exposure

        def show_frames(of_next: float = 0.0) -> None:
            done = batch.summary.cubes
            # Kept cubes stay out of the fraction, or they would spoil the time that is left.
            fraction = (done - batch.kept + of_next) / max(batch.total - batch.kept, 1)
            show(fraction, f"{done:,} of {batch.total:,} frames")

        def report(info: dict[str, Any]) -> None:
            stopper.check()
            if residual:
                value = "none" if info["residual"] is None else f"{info['residual']:.4f}"
                print(f"{info['source']}: residual {value}", flush=True)

        def report_made(info: dict[str, Any]) -> None:
            show_frames()
            report(info)

        analysis = Analysis(index or (), region or (), classes, mark_class or (), max_angle)
        where = open_device("cpu" if scheduler else device)  # `device` is then the workers'
        named = None if camera is None else open_camera(camera)
        read = partial(Inputs, camera=named, stated=Exposure(exposure_us, gain_db))
        frames, outputs = read(inputs), Outputs(output, suffix)
        outputs.protect([Path(camera).expanduser()] if camera else [])
        outputs.protect([classes] if classes else [])
        references = References(
            read([dark]) if dark else None,
            read([white]) if white else None,
            None if white_patch is None else Region.parse(white_patch),
            white_level,
        )
        solver: dict[str, Any] = {"method": method, "model": model, "seed": seed}
        solver |= options.sampling(guidance, steps, samples, stride)
        build = partial(
            Pipeline, device=where, reflectance=reflectance, progress=show_frames, **solver
        )
        setups = Setups(frames, named, references, build, residual)
        batch = Batch(frames, setups, outputs, analysis, overwrite, resume)
        show = resources.enter_context(progress_bar())
        for stage in batch.plan(report):
            show(*stage)
        stopper.how_far = batch.how_far
        solve: Solve = solve_locally
        if scheduler and batch.has_frames_to_solve:
            from snapcube.jobs.cluster import on_cluster

            identity = output.resolve(), inputs
            solve = resources.enter_context(on_cluster(scheduler, device, identity))
        show_frames()
        batch.run(solve, report_made)
    place = f"the cluster at {scheduler}" if scheduler else f"{where.name} ({where.reason})"
    print(f"{' and '.join(setups.methods)} on {place}")
    if named and any(frames.recordings):
        print(f"used {named.name} in place of what was recorded with the frames")
    for line in (*batch.outcome(), *batch.summary.lines()):
        print(line)
