"""A graph for fixed sizes, and its FP16 form. Both are derived, so a model is stored only once."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import AttributeProto, TensorProto, helper, numpy_helper

HALF = "/half"  # ends the name of every FP16 tensor

_HEAVY = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
# These stay in FP16 between heavy operators. Of the first kind, only the first input is an image.
_MOVING = {"AveragePool", "DepthToSpace", "Expand", "Flatten", "Identity", "LeakyRelu", "MaxPool"}
_MOVING |= {"Relu", "Reshape", "Resize", "Sigmoid", "Slice", "Split", "Squeeze", "Transpose"}
_MOVING |= {"Unsqueeze"}
_JOINING = {"Add", "Concat", "Mul", "Sub"}
_PEAK = 16.0  # leaves a factor of 4,000 above, and of 250,000 below


def for_shapes(graph: Path, shapes: Sequence[tuple[int, ...]]) -> onnx.ModelProto:
    """The graph with its weights, its sizes fixed, and all that follows from those worked out."""
    model = onnx.load(graph, "protobuf")
    model.graph.ClearField("value_info")
    for value, shape in zip(model.graph.input, shapes, strict=True):
        value.type.CopyFrom(helper.make_tensor_type_proto(TensorProto.FLOAT, shape))
    for value in model.graph.output:
        for axis in value.type.tensor_type.shape.dim:
            axis.Clear()
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    # This level keeps to standard operators.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        folded = onnx.load(options.optimized_model_filepath)
    folded.ClearField("opset_import")
    folded.opset_import.extend(model.opset_import)
    return folded


def in_half(model: onnx.ModelProto) -> onnx.ModelProto:
    """Convolutions, products and what lies between them in FP16. Inputs and outputs stay FP32.

    So does what needs range or precision: ratios, statistics, timesteps, and sums with an input.
    """
    result = onnx.ModelProto()
    result.CopyFrom(model)
    graph = result.graph
    if any(a.type == AttributeProto.GRAPH for node in graph.node for a in node.attribute):
        return result  # branches and loops use outer tensors by name
    graph.ClearField("value_info")
    if _scales_with_its_inputs(graph):
        _normalise(graph)
    _HalfConverter(graph).run()
    return result


class _HalfConverter:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph, self._weights = graph, {tensor.name: tensor for tensor in graph.initializer}
        self._nodes: list[onnx.NodeProto] = []
        self._made_in_half: set[str] = set()
        self._converted: set[str] = set()

    def run(self) -> None:
        graph = self._graph
        for node in graph.node:
            images = self._images(node)
            for index, name in enumerate(node.input):
                node.input[index] = self._half(name) if index in images else self._full(name)
            if images:
                self._made_in_half.update(node.output)
                node.output[:] = [name + HALF for name in node.output]
            self._nodes.append(node)
        for value in graph.output:
            self._full(value.name)
        used = {name for node in self._nodes for name in node.input}
        _replace(graph.initializer, [w for name, w in self._weights.items() if name in used])
        _replace(graph.node, self._nodes)

    def _images(self, node: onnx.NodeProto) -> list[int]:
        """The inputs to take in FP16; none if the node stays in FP32."""
        given = [index for index, name in enumerate(node.input) if name]
        if node.op_type in _HEAVY:
            return given
        images = given if node.op_type in _JOINING else [0] if node.op_type in _MOVING else []
        variables = {node.input[index] for index in images} - self._weights.keys()
        return images if variables and variables <= self._made_in_half else []

    def _half(self, name: str) -> str:
        if name not in self._made_in_half and name not in self._converted:
            self._converted.add(name)
            if name in self._weights:
                with np.errstate(over="ignore"):  # the self-check then finds infinities
                    values = numpy_helper.to_array(self._weights[name]).astype(np.float16)
                self._weights[name + HALF] = numpy_helper.from_array(values, name + HALF)
            else:
                self._cast(name, name + HALF, TensorProto.FLOAT16)
        return name + HALF

    def _full(self, name: str) -> str:
        if name in self._made_in_half and name not in self._converted:
            self._converted.add(name)
            self._cast(name + HALF, name, TensorProto.FLOAT)
        return name

    def _cast(self, source: str, target: str, kind: int) -> None:
        self._nodes.append(helper.make_node("Cast", [source], [target], to=kind))


def _scales_with_its_inputs(graph: onnx.GraphProto) -> bool:
    """True of a network with no biases and only ReLUs. Its other inputs count as weights."""
    weights = {value.name for value in (*graph.initializer, *graph.input)} - {*_images(graph)}

    def scales(node: onnx.NodeProto) -> bool:
        fixed = [name in weights for name in node.input if name]
        if all(fixed):
            weights.update(node.output)
            return True
        if node.op_type in ("Mul", "MatMul"):
            return any(fixed)
        if node.op_type in ("Conv", "ConvTranspose"):
            return fixed == [False, True]
        if node.op_type in _JOINING:
            return not any(fixed)
        return node.op_type in _MOVING - {"Sigmoid"}

    return all(map(scales, graph.node))


def _images(graph: onnx.GraphProto) -> list[str]:
    return [value.name for value in graph.input if len(value.type.tensor_type.shape.dim) == 4]


def _normalise(graph: onnx.GraphProto) -> None:
    """Bring every frame to one level inside the graph: FP16 would lose a dim one."""
    make = helper.make_node
    inputs, outputs = _images(graph), [value.name for value in graph.output]
    constants = {"level/least": 1e-30, "level/share": 1 / _PEAK}
    graph.initializer.extend(
        numpy_helper.from_array(np.array(value, np.float32), name)
        for name, value in constants.items()
    )
    before = [make("Abs", [name], [f"{name}/size"]) for name in inputs]
    before += [make("ReduceMax", [f"{n}/size"], [f"{n}/peak"], keepdims=0) for n in inputs]
    before += [
        make("Max", [*(f"{name}/peak" for name in inputs), "level/least"], ["level/peak"]),
        make("Mul", ["level/peak", "level/share"], ["level/unit"]),
        *(make("Div", [name, "level/unit"], [f"{name}/scaled"]) for name in inputs),
    ]
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [f"{name}/scaled" if name in inputs + outputs else name for name in names]
    after = [make("Mul", [f"{name}/scaled", "level/unit"], [name]) for name in outputs]
    _replace(graph.node, [*before, *graph.node, *after])


def _replace(field: list, items: list) -> None:
    count = len(field)
    field.extend(items)  # copies them, so they outlive the deletion
    del field[:count]
