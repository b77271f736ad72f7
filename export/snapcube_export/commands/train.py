"""`snapcube train`"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from snapcube.commands import options
from snapcube.core.errors import SnapcubeError
from snapcube_export.commands import needs_training_extra
from snapcube_export.commands.settings import with_settings
from snapcube_export.networks.aliases import current_name, with_current_names

if TYPE_CHECKING:
    from snapcube_export.training.loop import Report

_DEFAULT_MINUTES = 10


def train(
    output: Annotated[Path, Option("--output", "-o", help="The model folder to write.")],
    camera: Annotated[
        str | None,
        Option("--camera", "-c", help="A calibration file, an optics file or a bundled camera."),
    ] = None,
    design: Annotated[
        str | None,
        Option(help="In place of a camera: array, or a YAML design, to learn with the network."),
    ] = None,
    scenes: Annotated[
        Path | None,
        Option(help="A folder of cubes or of real pairs. Default: generated scenes alone."),
    ] = None,
    wavelengths: options.Wavelengths = None,
    photos: Annotated[
        Path | None, Option(help="A folder of ordinary colour photographs, to learn from as well.")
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
        Option(
            "--set",
            help="An option of the architecture, such as 'widths=[48,64,96]', or of joint design, "
            "such as design.smoothness=2.",
        ),
    ] = None,
    vgg: Annotated[
        Path | None, Option(help="For --design: VGG-19's weights, which add the perceptual loss.")
    ] = None,
    rate: Annotated[float | None, Option(min=0, help="The peak learning rate.")] = None,
    batch: Annotated[
        int | None,
        Option(min=1, max=4096, help="Examples in a step. Default: few on a CPU, more on a GPU."),
    ] = None,
    keep: Annotated[
        float | None,
        Option(
            min=0,
            max=1,
            help="The share of the starting weights to keep. Default: 0.7, or 0 with --scenes "
            "or --design.",
        ),
    ] = None,
    hold_out: Annotated[
        int | None,
        Option(
            min=0,
            help="How many of --scenes to score on, and not train on. Default: one in five, or "
            "none with --validation.",
        ),
    ] = None,
    validation: Annotated[
        Path | None, Option(help="Cubes or real pairs to score before and after.")
    ] = None,
    credit: Annotated[str, Option(help="Who made the pictures, for the manifest.")] = "",
    device: options.Device = "auto",
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Train or fine-tune a model for a camera, or design one with it. Run it again to resume."""
    with needs_training_extra():
        from snapcube_export.joint import run as joint
        from snapcube_export.training import run, verdict
        from snapcube_export.training.loop import Budget
    from snapcube.cameras import open_camera
    from snapcube.storage.wavelengths import parse_wavelengths

    unstated_nm = None if wavelengths is None else parse_wavelengths(wavelengths)
    if start and from_scratch:
        raise SnapcubeError("--start and --from-scratch contradict each other; leave one out")
    architecture = architecture and current_name(architecture)
    chosen = with_current_names(with_settings({}, settings or []))
    if camera is not None and design is None:
        if vgg or "design" in chosen:
            raise SnapcubeError("--vgg and --set design.* are for joint design; give --design")
        opened, usual = open_camera(camera), architecture
    elif design is not None and camera is None:
        if batch:
            raise SnapcubeError("joint design sets its own batch; leave --batch out")
        extras = joint.extras(design, chosen.pop("design", {}), vgg)
        opened, usual = open_camera(extras["design"].simulate().optics), architecture or "refiner"
    else:
        raise SnapcubeError("give either --camera, or --design to learn the optics too")
    if not (start or from_scratch):
        start = run.bundled_start(opened.optics, usual, chosen)
    budget = Budget(minutes or (math.inf if steps else _DEFAULT_MINUTES), steps or math.inf)
    hold_out = 0 if validation and hold_out is None else hold_out
    plan = run.Plan(
        opened, output, budget, scenes, architecture, chosen, start, rate, credit, device, seed,
        overwrite, keep, unstated_nm, photos, batch, hold_out,
    )  # fmt: skip
    if design is not None:
        plan = joint.JointPlan(**vars(plan), **extras)
    run.check_target(output, overwrite)
    judge = verdict.Judge(plan, validation)
    print(judge.before())
    if not isinstance(plan, joint.JointPlan):
        with _progress(plan.checkpoint) as report:
            run.train(plan, report)
        ending = f"wrote {output}; use it with --model {output}"
    else:
        with _progress(plan.checkpoint) as report:
            simulation = joint.train(plan, report)
        opened = open_camera(plan.optics_file)
        wrote = (
            f"wrote {output} and {plan.folder}; use --camera {plan.optics_file} --model {output}"
        )
        ending = f"{wrote}\n{simulation.light_budget()}"
    print(judge.after(opened))
    print(ending)


@contextmanager
def _progress(checkpoint: Path) -> Iterator["Report"]:
    from snapcube.commands.progress import progress_bar

    if checkpoint.exists():
        print(f"resuming from {checkpoint}")
    with progress_bar() as show:
        yield lambda done, step, loss: show(done, f"step {step}, loss {loss:.4f}")
