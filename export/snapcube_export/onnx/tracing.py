"""From a PyTorch module to an ONNX file that is checked against it."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from safetensors.numpy import load_file

from snapcube.engines.onnx_cpu import OnnxCpuEngine
from snapcube_export.onnx.gpu_checks import check_for_gpus
from snapcube_export.onnx.graph import Graph
from snapcube_export.onnx.parity import check_parity

OPSET = 18  # TensorRT 10.3 reads up to 20
_SHARED_FROM_BYTES = 1024  # smaller tensors may be shapes, which must stay in the graph


def write_graph(graph: Graph, path: Path, weights: Path) -> None:
    """`weights` is a safetensors file beside `path` that holds the module's weights."""
    proto = _trace(graph)
    _share_weights(proto, weights)
    path.write_bytes(proto.SerializeToString())
    check_parity(graph, OnnxCpuEngine(path), path.name)
    check_for_gpus(path, {name: tensor.numpy() for name, tensor in graph.inputs.items()})


def _trace(graph: Graph) -> onnx.ModelProto:
    examples = tuple(graph.inputs.values())
    shapes = torch.export.ShapesCollection()
    for example in examples:
        axes = graph.free_axes_of(example)
        shapes[example] = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            graph.module,
            examples,
            input_names=list(graph.inputs),
            output_names=graph.outputs,
            dynamic_shapes=shapes.dynamic_shapes(graph.module, examples),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    # The exporter's metadata holds stack traces, with the paths of this machine.
    parts = proto.graph
    part: Any
    for part in (proto, parts, *parts.node, *parts.value_info, *parts.input, *parts.output):
        part.ClearField("metadata_props")
    for tensor in parts.initializer:
        tensor.ClearField("metadata_props")
    return proto


def _share_weights(proto: onnx.ModelProto, weights: Path) -> None:
    """Point the graph's tensors into the weights file, so that each is stored once."""
    with weights.open("rb") as file:
        start = 8 + int.from_bytes(file.read(8), "little")
        places = json.loads(file.read(start - 8))
    offsets = {
        hash(values.tobytes()): start + places[name]["data_offsets"][0]
        for name, values in load_file(weights).items()
    }
    for tensor in proto.graph.initializer:
        size, offset = len(tensor.raw_data), offsets.get(hash(tensor.raw_data))
        if size >= _SHARED_FROM_BYTES and offset:
            onnx.external_data_helper.set_external_data(tensor, weights.name, offset, size)
            tensor.ClearField("raw_data")
