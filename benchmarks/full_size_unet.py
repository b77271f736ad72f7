"""The paper's 75.9 M-parameter UNet, with random weights: import, export, and match PyTorch."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import torch

from snapcube.cameras import open_camera
from snapcube.engines.onnx_cpu import OnnxCpuEngine
from snapcube.models.prior import Prior
from snapcube_export.baselines.diffvis import import_diffvis
from snapcube_export.training.architectures import build

TOLERANCE = 1e-4


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sharpness", type=float, default=1, help="scales attention's weights")
    sharpness = parser.parse_args().sharpness
    torch.manual_seed(0)
    network = build("patch-denoiser", 1, Prior.load(), {}).eval()
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv1d | torch.nn.Conv2d):
            layer.reset_parameters()  # some start at zero, which would hide the layers before them
    for name, weights in network.named_parameters():
        if name.endswith("qkv.weight"):
            weights.data *= sharpness
    print(f"{sum(weights.numel() for weights in network.parameters()):,} parameters", flush=True)
    noisy, cotangent = torch.randn(2, 1, 31, 64, 64)
    inputs = [noisy, 2 * torch.rand(1, 1, 64, 64) - 1, torch.tensor([420.0])]
    noise = network(noisy.requires_grad_(), *inputs[1:])
    (gradient,) = torch.autograd.grad(noise, noisy, cotangent)

    with tempfile.TemporaryDirectory() as temporary:
        checkpoint, folder = Path(temporary, "ckpt_last.ckpt"), Path(temporary, "model")
        torch.save({"state_dict": network.state_dict()}, checkpoint)
        del network
        start = time.process_time()
        spec = import_diffvis(checkpoint, open_camera("lens").optics, folder, {}).manifest.denoiser
        megabytes = sum(path.stat().st_size for path in folder.iterdir()) / 1e6
        print(f"imported in {time.process_time() - start:.0f} s of CPU, to {megabytes:.0f} MB")
        errors = []
        for graph, more, expected in (
            (spec.graph, [], noise),
            (spec.vjp_graph, [cotangent], gradient),
        ):
            (found,) = OnnxCpuEngine(folder / graph)(*(t.detach().numpy() for t in inputs + more))
            errors.append(
                ((torch.tensor(found) - expected).abs().max() / expected.abs().max()).item()
            )
            print(f"{graph}: largest error {errors[-1]:.1e} of the largest value")
    return sharpness > 1 or max(errors) <= TOLERANCE  # sharp weights need only be accepted


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
