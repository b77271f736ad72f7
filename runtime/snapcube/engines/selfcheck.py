"""How close an engine must come to ONNX Runtime on the CPU."""

from collections.abc import Sequence

import numpy as np

# Root mean square error, over the output's peak. This much costs a 43 dB cube under 0.1 dB.
_TOLERANCE = 1e-3
# Rounding flips a few ReLUs, and a gradient jumps there. Only its direction is used.
_GRADIENT_TOLERANCE = 2e-2


def probe_image(shape: tuple[int, ...], seed: int) -> np.ndarray:
    """Never the caller's own frame: a black one would pass whatever the weights."""
    return 0.25 + 0.25 * np.random.default_rng(seed).standard_normal(shape, np.float32)


def disagreement(
    found: Sequence[np.ndarray],
    expected: Sequence[np.ndarray],
    input_names: Sequence[str],
    slack: float = 1.0,
) -> str:
    """Empty if every output is close enough."""
    allowed = _GRADIENT_TOLERANCE if "cotangent" in input_names else slack * _TOLERANCE
    for theirs, ours in zip(found, expected, strict=True):
        with np.errstate(all="ignore"):
            error = np.sqrt(np.mean(np.square((theirs - ours) / (np.abs(ours).max() + 1e-30))))
        if not error <= allowed:
            return f"its output is off by {error:.1e} of the peak, and {allowed:.0e} is allowed"
    return ""
