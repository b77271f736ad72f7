"""From a starting design to a better one, with its model."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from snapcube.cameras import open_camera
from snapcube.core.errors import SnapcubeError
from snapcube.core.validation import validated
from snapcube_calib.design.base import Simulation
from snapcube_calib.design.reading import open_design
from snapcube_calib.design.rings import RingArray
from snapcube_calib.design.saving import OPTICS_FILE, check_folder, save_array
from snapcube_export.baselines.multiresolution import Multiresolution
from snapcube_export.joint.task import JointOptions, JointTask
from snapcube_export.networks.refiner import Refiner
from snapcube_export.onnx.folder import check_target
from snapcube_export.training import run as training
from snapcube_export.training.checkpoint import Checkpoint, export_checkpoint
from snapcube_export.training.loop import Report, fit
from snapcube_export.training.tasks import TASKS

_PREFIX = "design."


@dataclass(frozen=True, kw_only=True)
class JointPlan(training.Plan):
    """`camera` is the optics of `design`."""

    design: RingArray
    joint: JointOptions = field(default_factory=JointOptions)
    vgg: Path | None = None

    @property
    def folder(self) -> Path:
        return self.output.with_name(f"{self.output.name}.design")

    @property
    def optics_file(self) -> Path:
        return self.folder / OPTICS_FILE

    @property
    def checkpoint(self) -> Path:
        return self.output.with_name(f"{self.output.name}.design.checkpoint")


@dataclass(kw_only=True)
class _JointCheckpoint(Checkpoint):
    """The design is saved among the optimiser's state, so that one file holds one step."""

    task: JointTask

    def save(self, path: Path) -> None:
        self.optimiser |= {_PREFIX + name: values for name, values in self.task.state().items()}
        super().save(path)


def extras(source: str, settings: Any, vgg: Path | None) -> dict[str, Any]:
    """What a `JointPlan` has beyond a plan, from what the user typed."""
    joint = validated(JointOptions, settings, "--set design")
    design = open_design(source)
    if not isinstance(design, RingArray):
        raise SnapcubeError(
            f"joint design learns height maps, but {source} is a metalens; try --design array"
        )
    if design.geometry.size % 2 == 0:
        raise SnapcubeError("joint design needs PSFs with a middle pixel; make psf_size odd")
    return {"design": design, "joint": joint, "vgg": vgg}


def train(plan: JointPlan, report: Report = lambda *_: None) -> Simulation:
    """Train, or resume from the plan's checkpoint. Writes the design's folder and the model."""
    check_target(plan.output, plan.overwrite)
    check_folder(plan.folder, plan.overwrite)
    optics, device = open_camera(plan.camera).optics, training.torch_device(plan.device)
    if plan.examples[0].pairs:
        raise SnapcubeError("real pairs show one camera, and a design changes it; give cubes")
    if plan.checkpoint.exists():
        run = training.resume(plan, optics)
    else:
        name = plan.architecture or (None if plan.start else Refiner.name)
        run = training.begin(replace(plan, architecture=name), optics)
    if not isinstance(network := run.network.to(device), Refiner | Multiresolution):
        raise SnapcubeError(
            f"joint design cannot train a {network.name} network; choose --architecture "
            f"{Refiner.name} or {Multiresolution.name}"
        )
    torch.manual_seed(plan.seed + run.record.steps)
    usual, seed = TASKS[type(network)], [plan.seed, run.record.steps]
    scenes = training.sampler(type(network), optics, plan.examples[0], plan.pictures)
    task = JointTask(network, optics, scenes, seed, plan.design, plan.joint, plan.vgg)
    saved = [name for name in run.optimiser if name.startswith(_PREFIX)]
    task.restore({name.removeprefix(_PREFIX): run.optimiser.pop(name) for name in saved})
    run = _JointCheckpoint(**vars(run), task=task)

    def after_each_step(spent: float, steps: int, loss: float) -> None:
        task.advance(spent, steps)
        report(spent, steps, loss)

    share = training.FINE_TUNING_RATE if plan.start else 1
    fit(run, task, plan.budget, plan.checkpoint, plan.rate or share * usual.rate, after_each_step)
    if plan.start and plan.keep:
        training.blend(run, plan, optics, plan.keep)
    simulation = save_array(task.array.design(), plan.folder, plan.overwrite)
    run.record.optics = simulation.optics.fingerprint
    export_checkpoint(run, plan.output, plan.overwrite)
    plan.checkpoint.unlink()
    return simulation
