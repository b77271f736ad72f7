"""`snapcube reconstruct`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from snapcube.commands import options


def reconstruct(
    inputs: Annotated[list[Path], Argument(help="Frame files, folders of them, or a recording.")],
    camera: Annotated[
        str | None,
        Option(
            "--camera",
            "-c",
            help=f"A calibration file, or {options.BUNDLED}. With an optics file, the inputs hold "
            "corrected, registered views. Default: the recording's calibration.",
        ),
    ] = None,
    output: Annotated[
        Path, Option("--output", "-o", help="A folder; or, for one frame, a file such as cube.tif.")
    ] = Path("cubes"),
    suffix: Annotated[
        str, Option("--format", help="In a folder: hdr (ENVI), tif, npz, npy or png.")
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
    white_patch: Annotated[
        str | None, Option(help="x,y,width,height of a white surface in the first frame's cube.")
    ] = None,
    white_level: Annotated[float, Option(help="The white patch's reflectance.")] = 1.0,
    residual: Annotated[
        bool, Option("--residual", help="Print how far each cube is from explaining its frame.")
    ] = False,
    resume: Annotated[
        bool, Option("--resume", help="Keep the cubes that the same command has made.")
    ] = False,
    overwrite: options.Overwrite = False,
    scheduler: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Spread the frames over this Dask scheduler's workers."),
    ] = None,
) -> None:
    """Turn frame files or a recording into cubes."""
    from contextlib import ExitStack
    from functools import partial

    from snapcube.batch import Batch, Cubes, camera_of, cube_of, source_for
    from snapcube.cameras import open_camera
    from snapcube.commands.progress import progress_bar
    from snapcube.devices import open_device
    from snapcube.frontend import Region
    from snapcube.pipeline import Pipeline
    from snapcube.provenance import input_mark, settings_of

    where = open_device("cpu" if scheduler else device)  # on a cluster, `device` is the workers'
    opened = open_camera(camera or camera_of(inputs))
    source = source_for(opened, inputs)
    batch = Batch(source, output, suffix, overwrite, resume)
    with progress_bar() as show, ExitStack() as resources:

        def show_frames(of_next: float = 0.0) -> None:
            done = f"{batch.kept + batch.written:,} of {batch.kept + batch.to_do:,} frames"
            # Kept cubes stay out of the fraction, or they would spoil the time that is left.
            show((batch.written + of_next) / max(batch.to_do, 1), done)

        pipeline = Pipeline(
            opened,
            method,
            model,
            where,
            seed,
            reflectance=reflectance,
            progress=show_frames,
            **options.sampling(guidance, steps, samples, stride),
        )
        white, patch = None, None
        if white_patch:
            white = pipeline.take_white(next(iter(source)), white_patch, white_level)
            region, first = Region.parse(white_patch), input_mark(source.paths[0])
            patch = f"{region} at level {white_level:g} in {first}"
        for fraction in batch.plan(settings_of(pipeline) | {"white patch": patch}):
            show(fraction, "looking for cubes")
        cubes: Cubes = partial(map, partial(cube_of, pipeline, with_residual=residual))
        if scheduler and batch.to_do:
            from snapcube.cluster import Job, job_name, on_cluster

            job = Job(pipeline, device, white, residual)
            name = job_name(output.resolve(), inputs)
            cubes = resources.enter_context(on_cluster(scheduler, name, job))
        show_frames()
        for info in batch.run(cubes):
            show_frames()
            if residual:
                value = "none" if info["residual"] is None else f"{info['residual']:.4f}"
                print(f"{info['source']}: residual {value}", flush=True)
    place = f"the cluster at {scheduler}" if scheduler else f"{where.name} ({where.reason})"
    kept = f", and kept {batch.kept}" if batch.kept else ""
    print(f"{pipeline.method} on {place}")
    print(f"wrote {batch.written} {'cube' if batch.written == 1 else 'cubes'} to {output}{kept}")
    for line in batch.doubts.lines():
        print(line)
