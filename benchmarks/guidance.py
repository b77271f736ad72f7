"""Fourier guidance against Algorithm 1 at 50 steps × 10 loops, on the same weights."""

import sys

from lens_trials import photograph, scene_options, trial

LEAST_SPEED_UP = 50


def main() -> bool:
    parser = scene_options(__doc__)
    parser.add_argument("--model", help="a folder with a denoiser; by default, the bundled one")
    parser.add_argument("--samples", type=int, default=1)
    args = parser.parse_args()
    pairs = photograph(args.scenes, args.side)
    common = {"method": "guided", "model": args.model, "samples": args.samples}
    fourier = trial(pairs, warm=True, guidance="fourier", **common)
    print(f"fourier      {fourier}", flush=True)
    gradient = trial(pairs, guidance="gradient", steps=50, loops=10, **common)
    print(f"Algorithm 1  {gradient}")
    speed_up, gain = gradient.seconds / fourier.seconds, fourier.psnr - gradient.psnr
    print(f"fourier is {speed_up:.0f} times as fast, at {gain:+.2f} dB, on {len(pairs)} scenes")
    return speed_up >= LEAST_SPEED_UP and gain >= 0


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
