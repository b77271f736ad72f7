"""The guided method on large frames: under 4 GB, in time proportional to their area."""

import argparse
import resource
import sys
import time

import numpy as np

import snapcube

SHAPES = (640, 768), (1280, 1536)
MOST_GIGABYTES = 4.0
MOST_SLOWDOWN = 1.7  # for each pixel; tiles overlap, and a small frame has none


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a folder with a denoiser; by default, the bundled one")
    for name in ("--steps", "--samples", "--stride"):
        parser.add_argument(name, type=int)
    pipeline = snapcube.Pipeline("lens", "guided", device="cpu", **vars(parser.parse_args()))
    rng, rates = np.random.default_rng(0), []
    for height, width in SHAPES:
        views = rng.random((1, height // 16, width // 16), np.float32).repeat(16, 1).repeat(16, 2)
        start = time.process_time()
        finite = np.isfinite(pipeline.reconstruct(views).data).all()
        rates.append((time.process_time() - start) / (height * width / 1e6))
        gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(f"{height}×{width}: {rates[-1]:.1f} s of CPU a megapixel, peak {gigabytes:.2f} GB")
    return bool(finite) and gigabytes < MOST_GIGABYTES and rates[1] < MOST_SLOWDOWN * rates[0]


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
