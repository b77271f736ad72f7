"""How far an estimate is from the truth, measured in bands but computed on coefficients."""

import torch
from torch import Tensor

_TYPICAL_ERROR, _LEAST_ERROR = 0.02, 0.001
_OUTLIER = 25.0  # times the predicted squared error; past this, a miss pulls no harder


def known_or(truth: Tensor, estimate: Tensor) -> Tensor:
    """Where the truth is NaN, any estimate is right."""
    return torch.where(truth.isnan(), estimate.detach(), truth)


def band_errors(error: Tensor, basis: Tensor) -> Tensor:
    """(N, B) root mean square of each band, from (N, K, H, W) errors in coefficients."""
    pixels = error.flatten(2)
    moments = pixels @ pixels.mT / pixels.shape[-1]
    return (((basis @ moments) * basis).sum(-1) + 1e-6).sqrt()


def squared_errors(estimate: Tensor, truth: Tensor, basis: Tensor) -> Tensor:
    """(N, 1, H, W), summed over bands."""
    deviation = (estimate - truth).flatten(2)
    squared = (deviation * (basis.mT @ basis @ deviation)).sum(1)
    return squared.clamp(min=0).view_as(estimate[:, :1])


def error_loss(estimate: Tensor, error: Tensor, truth: Tensor, basis: Tensor) -> Tensor:
    """A Gaussian's likelihood, which is least where `error` squared is the mean squared error."""
    ratio = squared_errors(estimate.detach(), truth, basis) / error.square()
    ratio = torch.where(ratio < _OUTLIER, ratio, _OUTLIER * (1 + (ratio / _OUTLIER + 1e-9).log()))
    # Large errors make up the mean, so they count for more than their number of pixels.
    weights = 1 + (error / error.mean()).detach().clamp(max=8)
    weights = weights * (ratio > 0)  # where the truth is not known
    return (weights * (ratio + 2 * (error / error.detach()).log())).mean() / 60


def spectral_angles(estimate: Tensor, truth: Tensor, basis: Tensor) -> Tensor:
    """The chord of each pixel's spectral angle: the angle, without arccos's steep ends."""
    gram, first, second = basis.mT @ basis, estimate.flatten(2), truth.flatten(2)
    weighted = gram @ second
    energy = ((first * (gram @ first)).sum(1) + 1e-8) * ((second * weighted).sum(1) + 1e-8)
    return (2.001 - 2 * (first * weighted).sum(1) * energy.rsqrt()).sqrt()


def spectral_loss(
    estimate: Tensor, truth: Tensor, basis: Tensor, angle_weight: float, in_decibels: bool = False
) -> Tensor:
    """`in_decibels` keeps the bands that cannot be known from drowning those that can."""
    # Every third pixel is enough for the angles, which cost more than the rest of the loss.
    angles = spectral_angles(estimate[..., ::3, ::3], truth[..., ::3, ::3], basis)
    errors = band_errors(estimate - truth, basis)
    if in_decibels:
        errors = _TYPICAL_ERROR * (1 + errors / _LEAST_ERROR).log()
    return errors.mean() + angle_weight * angles.mean()
