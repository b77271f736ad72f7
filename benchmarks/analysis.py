"""The share of a stream's rate that an index, or ten classes, costs when each frame gets a map.

With --projected it needs no GPU: it counts operands on the tests' double, as operations.py does.
"""

import argparse
import runpy
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np

from snapcube import Cube, Pipeline
from snapcube.analysis import ClassSet
from snapcube.backends import like, to_host, wait_for
from snapcube.sources.simulated import SimulatedSource

MOST_SHARE = 0.1
WARM_UP = 3


def tasks(cube):
    """PRI interpolates a band, so it takes more than NDVI does."""
    spectra = np.random.default_rng(0).uniform(0.1, 1, (10, len(cube.wavelengths_nm)))
    classes = ClassSet.from_cube(cube, dict(enumerate(spectra)))
    return {
        "an index": lambda each: each.index("(R531 - R570) / (R531 + R570)"),
        "ten classes": lambda each: each.classify(classes),
    }


def measured(asked):
    """Maps are timed between the frames of one stream, so a drifting machine slows both alike."""
    (frame,) = source = SimulatedSource(asked.camera, (asked.size, asked.size), frames=1)
    pipeline = Pipeline(source.calibration, device=asked.device)
    clock = time.process_time if asked.cpu_time else time.perf_counter
    work = tasks(pipeline.process(frame))
    frames, maps = [], {name: [] for name in work}
    cubes = pipeline.stream([frame] * (WARM_UP + asked.frames) * len(work))
    for name in [*work] * (WARM_UP + asked.frames):
        start = clock()
        wait_for((cube := next(cubes)).coefficients)
        solved = clock()
        work[name](cube)
        maps[name].append(clock() - solved)
        frames.append(solved - start)
    return median(frames[WARM_UP:]), {name: median(each[WARM_UP:]) for name, each in maps.items()}


def projected(asked):
    operations = runpy.run_path(str(Path(__file__).with_name("operations.py")))
    sys.path[0] = str(Path(__file__).parents[1] / "tests")  # in place of this folder's gpu.py
    from gpu import doubles
    from gpu.doubles.machine import counts

    def seconds(cost):
        return 1 / operations["projected_fps"](cost, *operations["MODULES"]["AGX Orin"])

    (frame,) = source = SimulatedSource(asked.camera, (asked.size, asked.size), frames=1)
    here, maps = Pipeline(source.calibration, device="cpu").process(frame), {}
    with doubles.installed():
        import cupy

        frame_s = seconds(operations["frame_cost"](asked.camera, "network", asked.size))
        planes = like(to_host(here.coefficients), cupy.zeros(1))
        for name, work in tasks(here).items():
            counts.clear()
            work(Cube(planes, here.basis, here.wavelengths_nm))
            maps[name] = seconds(counts)
    return frame_s, maps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--camera", default="array")
    parser.add_argument("--size", type=int, default=2048, help="of the raw frame")
    parser.add_argument("--frames", type=int, default=10)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    parser.add_argument("--projected", action="store_true", help="for an AGX Orin")
    asked = parser.parse_args()
    frame_s, maps = projected(asked) if asked.projected else measured(asked)
    print(f"{asked.camera} at {asked.size}×{asked.size}: a frame takes {frame_s * 1e3:.1f} ms")
    shares = {name: seconds / (seconds + frame_s) for name, seconds in maps.items()}
    for name, share in shares.items():
        print(f"{name}: {maps[name] * 1e3:.1f} ms, {share:.1%} of the rate")
    if max(shares.values()) >= MOST_SHARE:
        sys.exit(f"not under {MOST_SHARE:.0%}")


if __name__ == "__main__":
    main()
