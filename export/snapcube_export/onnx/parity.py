"""Whether an exported graph gives the result that its PyTorch module gives."""

import logging
from collections.abc import Sequence

import numpy as np
import torch

from snapcube.core.errors import SnapcubeError
from snapcube.engines import Engine
from snapcube.engines.selfcheck import disagreement
from snapcube_export.onnx.graph import Graph

logger = logging.getLogger(__name__)

_SCALES = 1, 0.99, 0.98, 0.97, 0.96  # of the first input; rounding decides other ties at each
_ROUNDING = 1e-6  # of that input: this does about what float32 does inside a deep network
_SLACK = 4.0  # times what rounding does to PyTorch's own output
_UNSTABLE = 0.1  # of an output's RMS


def check_parity(graph: Graph, engine: Engine, name: str) -> None:
    """A graph passes if its error is too small to show in a cube, or is only rounding.

    Sharp attention magnifies rounding thousands of times, and a gradient's far more. PyTorch's
    output is then no more exact than the graph's, so the graph is held to how far that one moves.
    """
    unstable = max(_check(graph, engine, name, i) for i in (graph.inputs, graph.other_inputs))
    if unstable > _UNSTABLE:
        logger.warning(
            "With these weights, rounding alone changes the output of %s by %.0f%%, in PyTorch "
            "too, so results will differ between devices",
            name,
            100 * unstable,
        )


def _check(graph: Graph, engine: Engine, name: str, inputs: dict[str, torch.Tensor]) -> float:
    """Returns what rounding does to the outputs, if it had to be measured."""
    first, *others = inputs.values()
    generator, errors, roundings = torch.Generator().manual_seed(0), [], []

    def run(given: torch.Tensor) -> list[np.ndarray]:
        with torch.no_grad():
            outputs = graph.module(given, *others)
        return [o.numpy() for o in ([outputs] if isinstance(outputs, torch.Tensor) else outputs)]

    for given in (first * scale for scale in _SCALES):
        found, expected = engine(*(tensor.numpy() for tensor in (given, *others))), run(given)
        if not disagreement(found, expected, list(inputs)):
            return 0.0
        rounded = given * (1 + _ROUNDING * torch.randn(given.shape, generator=generator))
        errors.append(_differences(found, expected))
        roundings.append(_differences(run(rounded), expected))
    error, rounding = np.median(errors, 0), np.median(roundings, 0)
    # An output that rounding leaves alone must not hide behind one that it moves.
    for n in np.flatnonzero(~(error <= _SLACK * rounding)):
        if disagreement([found[n]], [expected[n]], list(inputs)):
            raise SnapcubeError(
                f"{name} differs from PyTorch by {error[n]:.1e} of its output, and rounding "
                f"explains {rounding[n]:.0e}, so nothing was exported; check the weights, or try "
                "another version of onnxruntime"
            )
    return float(rounding.max())


def _differences(found: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> list[float]:
    """For each output, the RMS of the difference over that of the expected one."""
    pairs = zip(found, expected, strict=True)
    return [float(np.linalg.norm(a - b) / (np.linalg.norm(b) + 1e-30)) for a, b in pairs]
