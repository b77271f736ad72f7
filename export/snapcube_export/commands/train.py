"""`snapcube train`"""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from snapcube.commands import options
from snapcube.errors import SnapcubeError
from snapcube_export.commands import needs_training_extra
from snapcube_export.commands.settings import with_settings

if TYPE_CHECKING:
    from snapcube.evaluation import Scenes
    from snapcube.pipeline import Pipeline

_DEFAULT_MINUTES = 10


def train(
    camera: options.Camera,
    output: Annotated[Path, Option("--output", "-o", help="The model folder to write.")],
    scenes: Annotated[
        Path | None, Option(help="A folder of cubes. Default: generated scenes alone.")
    ] = None,
    minutes: Annotated[
        float | None, Option(min=0.001, help="Default: 10, unless --steps is given.")
    ] = None,
    steps: Annotated[int | None, Option(min=1, help="Stop after this many steps.")] = None,
    start: Annotated[
        Path | None, Option(help="The model to go on from. Default: the bundled one, if it fits.")
    ] = None,
    from_scratch: Annotated[
        bool, Option("--from-scratch", help="Start from random weights.")
    ] = False,
    architecture: Annotated[str | None, Option(help="Default: ours for this camera.")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", help="An option of the architecture, such as 'widths=[48,64,96]'."),
    ] = None,
    rate: Annotated[float | None, Option(min=0, help="The peak learning rate.")] = None,
    keep: Annotated[
        float | None,
        Option(
            min=0,
            max=1,
            help="The share of the starting weights to keep. Default: 0.7, or 0 with --scenes.",
        ),
    ] = None,
    validation: Annotated[
        Path | None, Option(help="Cubes to score before and after. Default: generated scenes.")
    ] = None,
    credit: Annotated[str, Option(help="Who made the scenes, for the manifest.")] = "",
    device: options.Device = "auto",
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Train or fine-tune a model for a camera. Run it again to resume."""
    with needs_training_extra():
        from snapcube_export.training import run
        from snapcube_export.training.loop import Budget
    from snapcube.cameras import open_camera
    from snapcube.commands.progress import progress_bar
    from snapcube.evaluation import generated_scenes
    from snapcube.formats.cubes import read_cube_folder
    from snapcube.pipeline import Pipeline

    if start and from_scratch:
        raise SnapcubeError("--start and --from-scratch contradict each other; leave one out")
    opened, chosen = open_camera(camera), with_settings({}, settings or [])
    optics = opened.optics
    if not (start or from_scratch):
        start = run.bundled_start(optics, architecture, chosen)
    budget = Budget(minutes or (math.inf if steps else _DEFAULT_MINUTES), steps or math.inf)
    plan = run.Plan(
        opened, output, budget, scenes, architecture, chosen, start, rate, credit, device, seed,
        overwrite, keep,
    )  # fmt: skip
    run.check_target(output, overwrite)
    nm = optics.wavelengths_nm
    held_out = read_cube_folder(validation, nm) if validation else generated_scenes(optics, 4)
    _print_score("before", Pipeline(opened, model=start), held_out)
    if plan.checkpoint.exists():
        print(f"resuming from {plan.checkpoint}")
    with progress_bar() as show:
        run.train(plan, lambda done, step, loss: show(done, f"step {step}, loss {loss:.4f}"))
    _print_score("after", Pipeline(opened, model=output), held_out)
    print(f"wrote {output}; use it with --model {output}")


def _print_score(when: str, pipeline: "Pipeline", scenes: "Scenes") -> None:
    import numpy as np

    from snapcube.evaluation import trials
    from snapcube.metrics import psnr, sam

    pairs = trials(lambda views: pipeline.reconstruct(views).data, pipeline.camera.optics, scenes)
    decibels, angle = np.mean([(psnr(*pair), sam(*pair)) for pair in pairs], axis=0)
    print(f"{when}: {decibels:.2f} dB, SAM {angle:.3f} ({pipeline.method}, {len(scenes)} scenes)")
