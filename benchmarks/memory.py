"""The service's peak memory, beside the estimate by which it refuses a config that cannot fit."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from snapcube.cameras import bundled_names, open_camera
from snapcube.service.config import load_config
from snapcube.service.loop.memory import Load

LEAST, MOST = 0.85, 2.0  # the estimate, over the peak


def measure(camera, method, side):
    opened = open_camera(camera)
    lenses = 2 if opened.apertures else 1
    sides = zip(opened.optics.view_shape((side, side)), opened.optics.pattern, strict=True)
    rows, columns = (lenses * each * period for each, period in sides)
    keys = {"camera": camera, "method": method, "device": "cpu", "frames": 3}
    keys |= {"source": {"simulated": {"size": [columns, rows]}}, "server": {"enabled": False}}
    keys |= {"output": {"folder": "out", "format": "npy", "save_every": 1, "min_free_mb": 0}}
    keys |= {"sampling": {"steps": 2}} if method == "guided" else {}
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "config.yaml")).write_text(json.dumps(keys))
        estimate = Load(load_config(path), opened, (rows, columns), method).bytes()
        command = [sys.executable, "-m", "snapcube", "run", path]
        _, status, usage = os.wait4(subprocess.Popen(command, stderr=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit(f"{camera} {method} failed at {side}")
    peak = 1024 * usage.ru_maxrss
    print(
        f"| {camera} | {method} | {side}² | {peak / 1e9:.2f} | {estimate / 1e9:.2f} |", flush=True
    )
    return estimate / peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", nargs="+", default=bundled_names())
    parser.add_argument("--methods", nargs="+", default=["linear", "tv", "network", "guided"])
    parser.add_argument("--sides", nargs="+", type=int, default=[640, 1400], help="of the cube")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    cases = [
        (camera, method, side)
        for camera in args.cameras
        for method in args.methods
        for side in args.sides
        if (camera, method) != ("array", "guided")
    ]
    print("| Camera | Method | Cube | Peak, GB | Estimate, GB |\n|---|---|---|---|---|")
    with ThreadPoolExecutor(args.jobs) as pool:
        ratios = list(pool.map(lambda case: measure(*case), cases))
    print(f"the estimate is {min(ratios):.2f} to {max(ratios):.2f} times the peak")
    sys.exit(not LEAST <= min(ratios) <= max(ratios) <= MOST)


if __name__ == "__main__":
    main()
