"""A user's own ONNX graph as a model. It is tried on a small input before anything is kept."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from snapcube.core.errors import SnapcubeError
from snapcube.core.validation import validated
from snapcube.engines.onnx_cpu import OnnxCpuEngine
from snapcube.models.folder import Model
from snapcube.models.manifest import Direct, Patches
from snapcube.models.prior import Prior
from snapcube.optics import Optics
from snapcube.optics.tiling import round_up
from snapcube.storage.arrays import reading
from snapcube_export.onnx.folder import new_model

_TILING = {"multiple": 32, "halo": 64}  # enough for most UNets
# Of the finite difference that checks a VJP graph. Sharp attention is linear only over short ones.
_DIFFERENCE_STEPS = 1e-2, 1e-3, 1e-4, 1e-5


def wrap_reconstructor(
    graph: Path, optics: Optics, folder: Path, options: Mapping[str, Any], overwrite: bool = False
) -> Model:
    """`graph` maps (1, C, H, W) views to (1, B, H, W) bands. `options` are `manifest.Direct`'s."""
    spec = validated(Direct, _TILING | dict(options), "options of a reconstructor")
    rng, (channels, bands) = np.random.default_rng(0), (optics.planes, len(optics.wavelengths_nm))
    with _new_model(folder, optics, graph, overwrite, network=spec) as staging:
        onnx.save(_load(graph), staging / spec.graph)
        side = round_up(32, spec.multiple)
        for shape in ((side, side), (side + spec.multiple, 2 * side)):
            views = rng.random((1, channels, *shape), np.float32)
            _try(staging / spec.graph, graph, [views], (1, bands, *shape))
    return Model.open(folder)


def wrap_denoiser(
    graph: Path,
    optics: Optics,
    folder: Path,
    options: Mapping[str, Any],
    overwrite: bool = False,
    vjp: Path | None = None,
) -> Model:
    """`graph` denoises patches, as `Patches` describes; `options` are that section's."""
    proto, (channels, bands) = _load(graph), (optics.planes, len(optics.wavelengths_nm))
    batch, *_, side = _fixed_sizes(proto)
    found: dict[str, Any] = {"patch": side} if side else {}
    found |= ({"batch": 1} if batch == 1 else {}) | ({} if vjp else {"vjp_graph": None})
    spec = validated(Patches, found | dict(options), "options of a denoiser")
    rng, count = np.random.default_rng(0), min(spec.batch, 3)
    inputs = [
        rng.standard_normal((count, bands, spec.patch, spec.patch), np.float32),
        2 * rng.random((count, channels, spec.patch, spec.patch), np.float32) - 1,
        np.full(count, spec.schedule.timesteps // 2, np.float32),
    ]
    with _new_model(folder, optics, graph, overwrite, denoiser=spec) as staging:
        onnx.save(_with_our_inputs(proto, graph, 3, bands, channels), staging / spec.graph)
        _try(staging / spec.graph, graph, inputs, inputs[0].shape)
        if vjp and spec.vjp_graph:
            proto = _with_our_inputs(_load(vjp), vjp, 4, bands, channels)
            onnx.save(proto, staging / spec.vjp_graph)
            cotangent = rng.standard_normal(inputs[0].shape, np.float32)
            gradient = _try(staging / spec.vjp_graph, vjp, [*inputs, cotangent], inputs[0].shape)
            if not _is_gradient(gradient, OnnxCpuEngine(staging / spec.graph), inputs, cotangent):
                raise SnapcubeError(f"{vjp} is not the gradient of {graph}; export both again")
    return Model.open(folder)


def _new_model(
    folder: Path, optics: Optics, source: Path, overwrite: bool, **section: Any
) -> AbstractContextManager[Path]:
    prior, origin = Prior.load().on_grid(optics.wavelengths_nm), {"imported": source.name}
    fields = {"kind": optics.kind, "channels": optics.planes, "trained_on": origin}
    return new_model(folder, overwrite, prior, **fields, **section)


def _load(path: Path) -> onnx.ModelProto:
    """With the weights that lie in files beside it."""
    with reading(path):
        proto = onnx.load(path, "protobuf")
        onnx.checker.check_model(proto)
    # Older exporters list the weights among the inputs.
    weights = {tensor.name for tensor in proto.graph.initializer}
    if not (inputs := [value for value in proto.graph.input if value.name not in weights]):
        raise SnapcubeError(f"{path} has no inputs; export the network with its example inputs")
    _set_inputs(proto, inputs)
    return proto


def _set_inputs(proto: onnx.ModelProto, inputs: list[onnx.ValueInfoProto]) -> None:
    proto.graph.ClearField("input")
    proto.graph.input.extend(inputs)
    proto.ir_version = max(proto.ir_version, 4)  # before that, weights had to be inputs


def _fixed_sizes(proto: onnx.ModelProto) -> list[int]:
    """Of the first input's axes, with 0 where one is free."""
    sizes = [axis.dim_value for axis in proto.graph.input[0].type.tensor_type.shape.dim]
    return sizes if len(sizes) == 4 else [0] * 4


def _with_our_inputs(
    proto: onnx.ModelProto, path: Path, count: int, bands: int, channels: int
) -> onnx.ModelProto:
    """Networks often take the patch and its views as one input, and timesteps as integers."""

    def floats(name: str, *shape: int | None) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(f"snapcube_{name}", TensorProto.FLOAT, [None, *shape])

    inputs = list(proto.graph.input)
    if len(inputs) == count - 1:
        parts = [floats("noisy", bands, None, None), floats("views", channels, None, None)]
        join = helper.make_node("Concat", [part.name for part in parts], [inputs[0].name], axis=1)
        proto.graph.node.insert(0, join)
        inputs[:1] = parts
    if len(inputs) != count:
        wanted = ", ".join(("noisy", "views", "timesteps", "cotangent")[:count])
        raise SnapcubeError(f"{path} has {len(inputs)} inputs; export it to take {wanted}")
    if (kind := inputs[2].type.tensor_type.elem_type) != TensorProto.FLOAT:
        theirs, inputs[2] = inputs[2].name, floats("timesteps")
        proto.graph.node.insert(0, helper.make_node("Cast", [inputs[2].name], [theirs], to=kind))
    _set_inputs(proto, inputs)
    return proto


def _try(copy: Path, source: Path, inputs: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    given = " and ".join(str(part.shape) for part in inputs)
    try:
        output = OnnxCpuEngine(copy)(*inputs)[0]
    except SnapcubeError as error:
        cause = " ".join(str(error.__cause__).split())
        raise SnapcubeError(
            f"{source} does not run on float32 of shape {given} ({cause}); check the camera and "
            "the options, and export it with free sizes"
        ) from error
    if output.shape != shape or output.dtype != np.float32:
        raise SnapcubeError(
            f"from {given}, {source} gives {output.dtype} of shape {output.shape}, where float32 "
            f"of shape {shape} is needed; name the camera that it was trained for"
        )
    if not np.isfinite(output).all():
        raise SnapcubeError(f"{source} gives NaN or infinity; check its weights")
    return output


def _is_gradient(
    gradient: np.ndarray, forward: OnnxCpuEngine, inputs: list[np.ndarray], cotangent: np.ndarray
) -> bool:
    """Along a true gradient, the output's product with the cotangent rises as it predicts."""
    direction = gradient / (np.sqrt(np.mean(gradient**2)) + np.float32(1e-30))
    for delta in (length * direction for length in _DIFFERENCE_STEPS):
        ahead, behind = (forward(inputs[0] + step, *inputs[1:])[0] for step in (delta, -delta))
        rise, predicted = np.sum((ahead - behind) * cotangent), 2 * np.sum(gradient * delta)
        if abs(rise - predicted) < 0.05 * predicted:
            return True
    return False
