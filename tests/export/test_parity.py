from copy import deepcopy

import numpy as np
import pytest
import torch

from snapcube import SnapcubeError
from snapcube_export.onnx.graph import Graph
from snapcube_export.onnx.parity import check_parity
from solvers.guided import toys


def unet(sharpness, **options):
    network = toys.tiny_unet(widths=[32, 32], blocks=4, head=32, **options).model
    for name, weights in network.named_parameters():
        if name.endswith("qkv.weight"):
            weights.data *= sharpness
    return network


def graph_of(network):
    generator = torch.Generator().manual_seed(0)
    first, second = (
        {"x": torch.randn(n, 6, 8, 8, generator=generator), "t": torch.full((n,), 400.0)}
        for n in (2, 1)
    )
    return Graph(network, first, ["noise"], (0,), second)


def in_float64(network, change=lambda output: output):
    """An engine that is more exact than PyTorch's float32, and so rounds otherwise."""
    exact = deepcopy(network).double().requires_grad_(False)
    return lambda *given: [change(exact(*(torch.tensor(g).double() for g in given)).numpy())]


@pytest.mark.parametrize("sharpness", [5, 6])  # rounding moves these by about 4e-3 and 8e-2
def test_what_rounding_does_to_sharp_attention_is_accepted(sharpness):
    graph = graph_of(network := unet(sharpness))
    engine = in_float64(network)
    (exact,) = engine(*(tensor.numpy() for tensor in graph.inputs.values()))
    rounded = network(*graph.inputs.values()).detach().numpy()
    assert toys.relative_error(rounded, exact) > 1e-4
    check_parity(graph, engine, "sharp.onnx")


@pytest.mark.parametrize(
    ("sharpness", "options", "change"),
    [
        (5, {"attention": "pixels"}, lambda output: output),
        (5, {}, lambda output: output * np.nan),
        (1, {}, lambda output: output * 1.01),
    ],
)
def test_a_wrong_graph_is_refused(sharpness, options, change):
    engine = in_float64(unet(sharpness, **options), change)
    with pytest.raises(SnapcubeError, match=r"wrong\.onnx differs from PyTorch"):
        check_parity(graph_of(unet(sharpness)), engine, "wrong.onnx")
