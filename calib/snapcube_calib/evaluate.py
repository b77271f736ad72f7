"""`snapcube evaluate`"""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from snapcube.commands import options

if TYPE_CHECKING:
    import numpy as np

    from snapcube.pipeline import Pipeline

_Row = dict[str, float]
_Rows = Iterator[tuple[str, _Row, int]]  # each with its name, and how many there are
_COLUMNS = {
    "psnr": ("PSNR, dB", 2),
    "ssim": ("SSIM", 3),
    "sam": ("SAM", 3),
    "delta_e": ("ΔE2000", 2),
    "scored": ("Scored", 2),
}
_PEAK = 0.999  # the quantile of a real truth's pixels that counts as white, which leaves glints out


def evaluate(
    camera: options.Camera,
    scenes: Annotated[
        Path | None,
        Argument(help="A folder of cubes, or of real pairs. Default: generated scenes."),
    ] = None,
    wavelengths: options.Wavelengths = None,
    method: options.Method = None,
    model: options.Model = None,
    device: options.Device = "auto",
    seed: options.Seed = 0,
    guidance: options.Guidance = None,
    steps: options.Steps = None,
    samples: options.Samples = None,
    stride: options.Stride = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, not a table.")] = False,
) -> None:
    """Score a method on real pairs, or on scenes rendered through a camera's optics."""
    from snapcube.cameras import open_camera
    from snapcube.commands.progress import progress_bar
    from snapcube.pipeline import Pipeline
    from snapcube.storage.wavelengths import parse_wavelengths
    from snapcube_calib.pairs import pair_folders

    unstated_nm = None if wavelengths is None else parse_wavelengths(wavelengths)
    sampling, opened = options.sampling(guidance, steps, samples, stride), open_camera(camera)
    if scenes and (folders := pair_folders(scenes)):
        pipeline = Pipeline(opened, method, model, device, seed, **sampling)
        results = _of_pairs(pipeline, scenes, unstated_nm, len(folders))
    else:
        pipeline = Pipeline(opened.for_any_size(), method, model, device, seed, **sampling)
        results = _of_scenes(pipeline, scenes, unstated_nm, seed)
    rows: dict[str, _Row] = {}
    with progress_bar() as show:
        show(0, "Scoring")
        for name, row, count in results:
            rows[name] = row
            show(len(rows) / count, name)
    _print(pipeline.method, rows, as_json)


def _of_scenes(
    pipeline: "Pipeline", folder: Path | None, unstated_nm: "np.ndarray | None", seed: int
) -> _Rows:
    from snapcube.evaluation import generated_scenes, trials
    from snapcube.formats.cubes import read_cube_folder
    from snapcube.metrics import score

    optics, nm = pipeline.camera.optics, pipeline.camera.optics.wavelengths_nm
    cubes = read_cube_folder(folder, nm, unstated_nm) if folder else generated_scenes(optics)
    results = trials(lambda views: pipeline.reconstruct(views).data, optics, cubes, seed)
    for name in cubes:
        yield name, score(*next(results), nm), len(cubes)


def _of_pairs(
    pipeline: "Pipeline", folder: Path, unstated_nm: "np.ndarray | None", count: int
) -> _Rows:
    import numpy as np

    from snapcube.metrics import score
    from snapcube_calib.pairs import each_pair

    for name, pair in each_pair(folder, pipeline, unstated_nm):
        # Or else a shorter exposure would score a higher PSNR.
        cube, white = pair.cube(pipeline), np.quantile(pair.truth.max(0)[pair.scored], _PEAK)
        row = score(cube.data / white, pair.truth / white, cube.wavelengths_nm, pair.scored)
        facts = {"scored": float(pair.scored.mean()), "light_fitted": pair.is_light_fitted}
        yield name, row | facts, count


def _print(method: str, rows: dict[str, _Row], as_json: bool) -> None:
    """A score that a pair cannot have is left out of the mean."""
    keys = [key for key in _COLUMNS if key in next(iter(rows.values()))]
    columns = {key: [r[key] for r in rows.values() if not math.isnan(r[key])] for key in keys}
    mean = {key: fmean(column or [math.nan]) for key, column in columns.items()}
    if as_json:
        scenes = {name: _without_nan(row) for name, row in rows.items()}
        print(
            json.dumps({"method": method, "scenes": scenes, "mean": _without_nan(mean)}, indent=1)
        )
        return
    width = max(len(name) for name in [*rows, method, "mean"])
    print(method.ljust(width), *(f"{_COLUMNS[key][0]:>9}" for key in keys))
    for name, row in [*rows.items(), ("mean", mean)]:
        cells = [f"{row[key]:9.{_COLUMNS[key][1]}f}".replace("nan", "  -") for key in keys]
        print(name.ljust(width), *cells, *[" (light fitted)"] * bool(row.get("light_fitted")))


def _without_nan(row: _Row) -> dict[str, float | None]:
    return {key: None if math.isnan(value) else value for key, value in row.items()}
