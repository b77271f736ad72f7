"""Muon for the hidden convolutions, and Adam for the rest."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from snapcube_export.networks.base import has_bfloat16

_MUON_RATIO = 4.0  # Muon's learning rate over Adam's
_MOMENTUM, _WEIGHT_DECAY = 0.95, 0.02
_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315  # Jordan et al.'s


def _as_matrix(weights: Tensor) -> Tensor:
    """A 2-D view of channels-last filters: Muon takes only matrices."""
    return weights.permute(0, 2, 3, 1).view(len(weights), -1)


class _Muon(torch.optim.Optimizer):
    """PyTorch's own always works in bfloat16, which takes half of a step on a CPU that lacks it."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        rate = self.param_groups[0]["lr"]
        for matrix in (p for p in self.param_groups[0]["params"] if p.grad is not None):
            if "momentum_buffer" not in (state := self.state[matrix]):
                state["momentum_buffer"] = torch.zeros_like(matrix)
            momentum = state["momentum_buffer"].lerp_(matrix.grad, 1 - _MOMENTUM)
            update = _orthogonalised(matrix.grad.lerp(momentum, _MOMENTUM))
            tallness = max(1, matrix.shape[0] / matrix.shape[1])
            matrix.mul_(1 - rate * _WEIGHT_DECAY).add_(update, alpha=-rate * tallness**0.5)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Its singular values are brought near 1, by five steps of Newton and Schulz's iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    wide = matrix / (matrix.norm() + 1e-7)
    wide = wide.bfloat16() if has_bfloat16(matrix.device.type) else wide
    for _ in range(5):
        gram = wide @ wide.T
        wide = wide.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), wide, beta=linear)
    return wide


class Optimiser:
    def __init__(self, network: nn.Module, rate: float) -> None:
        self._parameters = [p for p in network.parameters() if p.requires_grad]
        self._filters = [p for p in self._parameters if p.ndim == 4 and min(p.shape[:2]) >= 32]
        self._matrices = [_as_matrix(filters.detach()) for filters in self._filters]
        rest = [p for p in self._parameters if all(p is not f for f in self._filters)]
        self._rates = [rate, rate * _MUON_RATIO]
        self._parts: list[torch.optim.Optimizer] = [
            torch.optim.Adam(rest, rate, betas=(0.9, 0.98), fused=True)
        ]
        if self._matrices:
            self._parts.append(_Muon(self._matrices, {"lr": rate}))

    def step(self, loss: Tensor, rate_factor: float) -> float:
        """Returns the loss. A GPU is waited for only once, before the updates are queued."""
        for parameter in self._parameters:
            parameter.grad = None
        loss.backward()
        size = nn.utils.clip_grad_norm_(self._parameters, 1.0)
        value, size = torch.stack([loss.detach().float(), size]).tolist()
        if not math.isfinite(size):
            return value
        for matrix, filters in zip(self._matrices, self._filters, strict=True):
            matrix.grad = None if filters.grad is None else _as_matrix(filters.grad)
        for part, rate in zip(self._parts, self._rates, strict=False):
            part.param_groups[0]["lr"] = rate * rate_factor
            part.step()
        return value

    def state(self) -> dict[str, Tensor]:
        return {
            f"{number}.{index}.{name}": values
            for number, part in enumerate(self._parts)
            for index, moments in part.state_dict()["state"].items()
            for name, values in moments.items()
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        for key, values in state.items():
            number, index, name = key.split(".")
            part = self._parts[int(number)]
            weights = part.param_groups[0]["params"][int(index)]
            # Fused Adam takes each moment to be laid out in memory as its weights are.
            moment = torch.empty_like(weights).copy_(values) if values.ndim else values
            part.state[weights][name] = moment.to(weights.device)
