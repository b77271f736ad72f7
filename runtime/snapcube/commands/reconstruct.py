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
            help="A calibration file, or array or lens. With an optics file, the inputs hold "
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
    resume: Annotated[bool, Option("--resume", help="Skip frames whose cubes exist.")] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Turn frame files or a recording into cubes."""
    from snapcube.batch import Batch, camera_of
    from snapcube.commands.progress import progress_bar
    from snapcube.devices import open_device
    from snapcube.pipeline import Pipeline

    where = open_device(device)
    batch = Batch(inputs, output, suffix, overwrite, resume)
    with progress_bar() as show:
        pipeline = Pipeline(
            camera or camera_of(inputs),
            method,
            model,
            where,
            seed,
            reflectance=reflectance,
            progress=lambda part: show(batch.fraction(part), batch.current),
            **options.sampling(guidance, steps, samples, stride),
        )
        if white_patch:
            pipeline.take_white(next(iter(batch.source)), white_patch, white_level)
        for _ in batch.run(pipeline):
            show(batch.fraction(), batch.current)
    skipped = f", and kept {batch.skipped}" if batch.skipped else ""
    cubes = "cube" if batch.written == 1 else "cubes"
    print(f"{pipeline.method} on {where.name} ({where.reason})")
    print(f"wrote {batch.written} {cubes} to {output}{skipped}")
