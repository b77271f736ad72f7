"""From a camera and a folder of cubes to a model."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from snapcube.cameras import CameraLike, open_camera
from snapcube.core.errors import SnapcubeError
from snapcube.models.folder import SHARED_DENOISER, Model
from snapcube.models.prior import Prior
from snapcube.optics import Optics
from snapcube_export.networks.aliases import current_name
from snapcube_export.networks.base import Network
from snapcube_export.networks.conditional_denoiser import ConditionalDenoiser
from snapcube_export.onnx.folder import check_target
from snapcube_export.training.architectures import build, load_network, network_type
from snapcube_export.training.checkpoint import Checkpoint, Record, export_checkpoint
from snapcube_export.training.data.examples import Examples
from snapcube_export.training.data.photos import read_photo_folder
from snapcube_export.training.data.scenes import SceneSampler
from snapcube_export.training.loop import Budget, Report, fit
from snapcube_export.training.recipes import recipe_for
from snapcube_export.training.tasks import TASKS

Pictures = Mapping[str, np.ndarray]

_PRIOR_SCENES, _PRIOR_SIDE = 150, 256
FINE_TUNING_RATE = 0.3  # of the rate for training from nothing
# Generated scenes teach a network the optics, but also wrong ideas about the world. It gains on
# real scenes only if it moves gently, and keeps most of the weights that it started with.
_GENERATED_RATE, _GENERATED_KEEP = 0.02, 0.7


@dataclass(frozen=True)
class Plan:
    camera: CameraLike
    output: Path
    budget: Budget
    scenes: Path | None = None  # cubes or real pairs; None trains on generated scenes alone
    architecture: str | None = None  # None is that of `start`, or ours for the camera
    options: Mapping[str, Any] = field(default_factory=dict)
    start: Path | None = None  # a model to go on from
    rate: float | None = None
    credit: str = ""
    device: str = "auto"
    seed: int = 0
    overwrite: bool = False
    keep: float | None = None  # the share of `start`'s weights in the result
    unstated_nm: np.ndarray | None = None  # the wavelengths of scenes that state none
    photos: Path | None = None
    batch: int | None = None  # None is the task's own, for the device
    hold_out: int | None = None  # how many of `scenes`; None is one in five

    @cached_property
    def examples(self) -> tuple[Examples, Examples]:
        """Those to train on, and those that are held out."""
        if self.scenes is None:
            return Examples(), Examples()
        camera = open_camera(self.camera)
        found = Examples.read(self.scenes, camera, self.unstated_nm)
        return found.split(self.hold_out, camera.optics.reach)

    @cached_property
    def pictures(self) -> Pictures:
        return read_photo_folder(self.photos) if self.photos else {}

    @property
    def checkpoint(self) -> Path:
        return self.output.with_name(f"{self.output.name}.checkpoint")


def train(plan: Plan, report: Report = lambda *_: None) -> Model:
    """Train, or resume from the plan's checkpoint, and export the result."""
    check_target(plan.output, plan.overwrite)
    optics, device = open_camera(plan.camera).optics.for_any_size(), torch_device(plan.device)
    run = resume(plan, optics) if plan.checkpoint.exists() else begin(plan, optics)
    torch.manual_seed(plan.seed + run.record.steps)
    task_type = TASKS[type(run.network.to(device))]
    scenes = sampler(type(run.network), optics, plan.examples[0], plan.pictures)
    start = Model.open(plan.start) if plan.start else None
    adapting = start is not None and start.manifest.optics != optics.fingerprint
    seed = [plan.seed, run.record.steps]
    measured = [*plan.examples[0].pairs.values()]
    task = task_type(run.network, optics, scenes, seed, adapting, plan.batch, measured)
    share, keep = (FINE_TUNING_RATE if start else 1), 0.0
    if start and not plan.examples[0].scenes:
        share, keep = _GENERATED_RATE, _GENERATED_KEEP
    rate, keep = plan.rate or share * task.rate, keep if plan.keep is None else plan.keep
    if plan.budget.spent(run.record) < 1:  # or else another machine has done it all
        recipe = {"seed": plan.seed, "batch": task.batch, "rate": rate, "keep": keep}
        run.record.trained_on |= {
            "recipe": recipe | {"mix": asdict(scenes.mix)},
            "device": "CPU" if device.type == "cpu" else torch.cuda.get_device_name(device),
        }
        fit(run, task, plan.budget, plan.checkpoint, rate, report)
    if start and keep:
        blend(run, plan, optics, keep)
    model = export_checkpoint(run, plan.output, plan.overwrite)
    plan.checkpoint.unlink()
    return model


def sampler(
    kind: type[Network], optics: Optics, examples: Examples, photos: Pictures
) -> SceneSampler:
    recipe = recipe_for(optics)
    mix = replace(TASKS[kind].mix, **(recipe.mix if kind.name == recipe.architecture else {}))
    return SceneSampler(examples.scenes, optics.wavelengths_nm, mix, [*photos.values()])


def blend(run: Checkpoint, plan: Plan, optics: Optics, keep: float) -> None:
    assert plan.start is not None
    start = _grown_from(load_network(Model.open(plan.start)), plan, optics)
    trained, earlier = run.average or run.network.state_dict(), start.state_dict()
    run.average = {name: trained[name].cpu().lerp(earlier[name], keep) for name in earlier}


def bundled_start(optics: Optics, architecture: str | None, options: Mapping) -> Path | None:
    """The bundled model, if it fits the camera and is the network that was asked for."""
    is_denoiser = architecture == ConditionalDenoiser.name
    model = Model.bundled(SHARED_DENOISER if is_denoiser else optics.default_model)
    if (
        model is None
        or model.manifest.architecture is None
        or model.incompatibility(optics)
        or options
    ):
        return None
    name = current_name(model.manifest.architecture.name)
    return model.folder if architecture in (None, name) else None


def torch_device(name: str) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise SnapcubeError(f"device must be auto, cpu or cuda, not {name!r}")
    if name == "cuda" and not torch.cuda.is_available():
        raise SnapcubeError("PyTorch finds no CUDA device; use --device cpu")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def resume(plan: Plan, optics: Optics) -> Checkpoint:
    run = Checkpoint.load(plan.checkpoint)
    network = run.network
    asked = build(network.name, network.channels, network.prior, plan.options).options
    same_options = all(getattr(asked, k) == getattr(network.options, k) for k in plan.options)
    same_network = plan.architecture in (None, network.name) and same_options
    if run.record.optics != optics.fingerprint or not same_network:
        raise SnapcubeError(
            f"{plan.checkpoint} is from a run with another camera or network; "
            "choose another output, or delete it"
        )
    return run


def begin(plan: Plan, optics: Optics) -> Checkpoint:
    torch.manual_seed(plan.seed)
    examples, held_out = plan.examples
    trained_on: dict[str, Any] = {"scenes": examples.names, "held_out": held_out.names}
    trained_on |= {"photos": [*plan.pictures], "credit": plan.credit}
    if plan.start:
        model = Model.open(plan.start)
        if incompatibility := model.incompatibility(optics):
            raise SnapcubeError(f"cannot train {plan.start} for this camera: {incompatibility}")
        network = _grown_from(load_network(model), plan, optics)
        trained_on["before"] = model.manifest.trained_on
    else:
        recipe = recipe_for(optics)
        name = plan.architecture or recipe.architecture
        kind, nm = network_type(name), optics.wavelengths_nm
        usual = recipe.options if name == recipe.architecture else {}
        options, scenes = (
            {**kind.new_options, **usual, **plan.options},
            sampler(kind, optics, examples, {}),
        )
        rng = np.random.default_rng(plan.seed)
        count = int(min(_PRIOR_SCENES, 20 + plan.budget.steps))  # a trial run starts at once
        samples = (scenes(_PRIOR_SIDE, rng).numpy() for _ in range(count))
        prior = Prior.fit(samples, nm, min(kind.rank, len(nm)))
        network = build(name, optics.planes, kind.working_prior(prior, options), options)
    record = Record(kind=optics.kind, optics=optics.fingerprint, trained_on=trained_on)
    return Checkpoint(network, record)


def _grown_from(start: Network, plan: Plan, optics: Optics) -> Network:
    name = plan.architecture or start.name
    options = {**(start.options.model_dump() if name == start.name else {}), **plan.options}
    torch.manual_seed(plan.seed)
    network = build(name, optics.planes, start.prior, options)
    network.inherit(start)
    return network
