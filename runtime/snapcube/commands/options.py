"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

BUNDLED = "array, array_nir, lens, lens_rgb, rgb, cassi, vis_4x4 or nir_5x5"

Camera = Annotated[
    str,
    Option("--camera", "-c", help=f"A calibration file, an optics file, or {BUNDLED}."),
]
Method = Annotated[
    str | None,
    Option("--method", "-m", help="linear, tv, network or guided. Default: network, if it suits."),
]
Model = Annotated[Path | None, Option(help="A model folder. Default: the bundled one.")]
Device = Annotated[str, Option(help="auto, cpu or cuda.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
Size = Annotated[
    str | None,
    Option(help="The raw frame, such as 2048 or 1920x1200. Default: the calibration's."),
]
Wavelengths = Annotated[
    str | None, Option(help="For cubes that state none: 400:10:700, or a list.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace output that exists.")]

Guidance = Annotated[str | None, Option(help="For guided: fourier (default), gradient or none.")]
Steps = Annotated[int | None, Option(help="For guided: denoising steps.")]
Samples = Annotated[int | None, Option(help="For guided: samples to average.")]
Stride = Annotated[int | None, Option(help="For guided: pixels between patches.")]

Indices = Annotated[
    list[str] | None,
    Option(help='Save maps of an index: NDVI, say, or "name = R800 / R670". May be repeated.'),
]
Classes = Annotated[
    Path | None, Option(help="Save maps and areas of a saved class set, or of a table of spectra.")
]
Marks = Annotated[
    list[str] | None,
    Option(help="NAME=x,y,width,height: take a class from the first cube. May be repeated."),
]
MaxAngle = Annotated[
    float | None,
    Option(help="Degrees from a class within which a pixel is in it. Default: the set's, or 10."),
]
Regions = Annotated[
    list[str] | None,
    Option(help="NAME=x,y,width,height: log its spectrum and indices. May be repeated."),
]


def sampling(
    guidance: str | None, steps: int | None, samples: int | None, stride: int | None
) -> dict[str, Any]:
    """Those four, as keywords for a pipeline."""
    return {"guidance": guidance, "steps": steps, "samples": samples, "stride": stride}


def frame_shape(size: str | None) -> tuple[int, int] | None:
    from snapcube.core.validation import validated
    from snapcube.service.config import Simulated

    sides = validated(Simulated, {"size": size}, "the frame").size
    return sides and (sides[1], sides[0])
