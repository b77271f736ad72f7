"""A network's vector-Jacobian product as a graph of its own, since engines have no autograd.

PyTorch's backward pass is traced with symbolic sizes. The backward operators that ONNX lacks are
rewritten as forward ones, on the same weights.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch._decomp import get_decompositions
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv, StatelessSymbolicContext
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from snapcube_export.onnx.graph import Graph

aten = torch.ops.aten


def vjp_graph(forward: Graph) -> Graph:
    """The gradient of `(forward's only output * cotangent).sum()` in its first input.

    The graph takes `forward`'s inputs and then the cotangent, and has the same free axes.
    """

    def with_cotangent(inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        with torch.no_grad():
            return inputs | {"cotangent": torch.randn(forward.module(*inputs.values()).shape)}

    inputs, others = with_cotangent(forward.inputs), with_cotangent(forward.other_inputs)
    module = _trace_product(forward, inputs.values()).eval()
    return replace(forward, module=module, inputs=inputs, outputs=["gradient"], other_inputs=others)


def _trace_product(forward: Graph, examples: Iterable[Tensor]) -> nn.Module:
    def product(first: Tensor, *others: Tensor) -> Tensor:
        first = first.detach().requires_grad_()
        with torch.enable_grad(), _WholeEnlargements():
            output = forward.module(first, *others[:-1])
        return torch.autograd.grad(output, first, others[-1])[0]

    # Sizes that are not free stay numbers, which makes tracing several times faster.
    fakes = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True, static_shapes=True)

    def stand_in(example: Tensor) -> Tensor:
        free = (axis in forward.free_axes_of(example) for axis in range(example.ndim))
        sizes = [DimDynamic.DYNAMIC if is_free else DimDynamic.STATIC for is_free in free]
        context: Any = StatelessSymbolicContext(sizes)
        return fakes.from_tensor(example, static_shapes=False, symbolic_context=context)

    trace = make_fx(product, _DECOMPOSITIONS, "symbolic", _allow_non_fake_inputs=True)
    traced = trace(*map(stand_in, examples))
    for node in traced.graph.nodes:
        if node.target is torch.ops.snapcube.enlarge.default:
            node.target = _interpolate
    traced.graph.eliminate_dead_code()
    traced.recompile()
    return traced


def _interpolate(images: Tensor, factor: int, mode: str) -> Tensor:
    return functional.interpolate(images, scale_factor=float(factor), mode=mode)


def _interpolate_backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
    factor, planes = context.factor, gradient.shape[1]
    if context.mode == "nearest":
        return factor**2 * functional.avg_pool2d(gradient, factor), None, None
    # Bilinear interpolation holds the edge pixels, so what falls outside is mirrored back in.
    rim = factor // 2
    for axis in (2, 3):
        before, after = (gradient.narrow(axis, start, rim).flip(axis) for start in (0, -rim))
        gradient = torch.cat([before, gradient, after], axis)
    offsets = torch.arange(factor + 2 * rim) - (factor + 2 * rim - 1) / 2
    taps = 1 - offsets.abs() / factor
    kernel = (taps[:, None] * taps).expand(int(planes), 1, -1, -1)
    return functional.conv2d(gradient, kernel, stride=factor, groups=int(planes)), None, None


def _remember(ctx: Any, inputs: tuple[Tensor, int, str], output: Tensor) -> None:
    _, ctx.factor, ctx.mode = inputs


_enlarge = torch.library.custom_op("snapcube::enlarge", _interpolate, mutates_args=())
_enlarge.register_fake(_interpolate)
_enlarge.register_autograd(_interpolate_backward, setup_context=_remember)


class _WholeEnlargements(TorchFunctionMode):
    """Keeps `interpolate` in one piece. Tracing would turn it into slow gathers and scatters."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is functional.interpolate and not kwargs["align_corners"]:
            factor, mode = kwargs["scale_factor"], kwargs["mode"]
            if factor in range(2, 65) and mode in ("nearest", "bilinear"):
                return _enlarge(args[0], int(factor), mode)
        return function(*args, **kwargs)


def _convolution_backward(
    gradient: Tensor,
    images: Tensor,
    weights: Tensor,
    _bias_sizes: Any,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    _output_padding: Any,
    groups: int,
    _wanted: Any,
) -> tuple[Tensor, None, None]:
    taps, axes = [int(size) for size in weights.shape[2:]], list(range(2, weights.ndim))
    rest = [d * (k - 1) - p for d, k, p in zip(dilation, taps, padding, strict=True)]
    if not transposed and groups == max(stride) == 1 and min(rest) >= 0:
        # The same as a transposed convolution, which engines run more slowly.
        mirrored = weights.flip(axes).transpose(0, 1)
        return (
            aten.convolution(gradient, mirrored, None, stride, rest, dilation, False, [0], 1),
            None,
            None,
        )
    spare = [0 if transposed else n - 1 for n in stride]
    settings = stride, padding, dilation, not transposed, spare, groups
    result = aten.convolution(gradient, weights, None, *settings)
    for axis in axes:
        result = result.narrow(axis, 0, images.shape[axis])
    return result, None, None


def _pooling_backward(gradient: Tensor, images: Tensor, size: list[int], *settings: Any) -> Tensor:
    stride, padding = settings[0] or size, settings[1]
    if len({*size, *stride}) > 1 or any(padding):
        raise NotImplementedError("only average pooling over square bins has a VJP graph")
    return _enlarge(gradient, size[0], "nearest") / size[0] ** 2


def _group_norm_backward(
    gradient: Tensor, images: Tensor, mean: Tensor, inverse: Tensor, gains: Tensor | None, *_: Any
) -> tuple[Tensor, None, None]:
    """PyTorch's own decomposition has three times as many operators."""
    if gains is not None:
        gradient = gradient * gains.view(-1, *[1] * (gradient.ndim - 2))
    grouped, inverse = (*mean.shape, -1), inverse[..., None]
    gradient = gradient.reshape(grouped)
    normal = (images.reshape(grouped) - mean[..., None]) * inverse
    along = (gradient * normal).mean(2, keepdim=True)
    gradient = (gradient - gradient.mean(2, keepdim=True) - normal * along) * inverse
    return gradient.reshape(images.shape), None, None


_DECOMPOSITIONS: dict[Any, Any] = get_decompositions(
    [
        aten._softmax_backward_data,
        aten.gelu_backward,
        aten.leaky_relu_backward,
        aten.select_backward,
        aten.sigmoid_backward,
        aten.silu_backward,
        aten.slice_backward,
        aten.softplus_backward,
        aten.tanh_backward,
        aten.threshold_backward,
    ]
) | {
    aten.convolution_backward.default: _convolution_backward,
    aten.avg_pool2d_backward.default: _pooling_backward,
    aten.native_group_norm_backward.default: _group_norm_backward,
}
