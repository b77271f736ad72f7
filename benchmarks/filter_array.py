"""Time and peak memory for one 2048×1088 frame of a filter array, from counts to every band."""

import argparse
import multiprocessing
import resource
import sys
import time

import numpy as np

from snapcube import Pipeline
from snapcube.cameras import open_camera
from snapcube.evaluation import generated_scenes
from snapcube.optics import render
from snapcube.sources.simulated import expose

SENSOR, MOST_BYTES = (1088, 2048), 1e9


def raw_frame(camera):
    """One small scene, over and over: a whole one would take more memory than the pipeline."""
    calibration = open_camera(camera).calibration(SENSOR)
    (scene,) = generated_scenes(calibration.optics, 1, 240).values()
    views = render(calibration.optics, scene)
    padding = np.subtract(calibration.view_shape, views.shape[1:])
    views = np.pad(views, [(0, 0), *((0, side) for side in padding)], "wrap")
    return expose(calibration, views, np.random.default_rng(0))


def measure(camera, method, frames):
    raw, pipeline, seconds = raw_frame(camera), Pipeline(camera, method, device="cpu"), []
    for _ in range(1 + frames):
        start = np.array([time.perf_counter(), time.process_time()])
        assert np.isfinite(pipeline.process(raw).data[:, ::64, ::64]).all()
        seconds.append([time.perf_counter(), time.process_time()] - start)
    return *np.median(seconds[1:], 0), 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", nargs="+", default=["vis_4x4", "nir_5x5"])
    parser.add_argument("--methods", nargs="+", default=["linear", "network"])
    parser.add_argument("--frames", type=int, default=5)
    args, peaks = parser.parse_args(), []
    print("| Camera | Method | Seconds | CPU seconds | Peak, GB |\n|---|---|---|---|---|")
    for camera in args.cameras:
        for method in args.methods:
            with multiprocessing.get_context("spawn").Pool(1) as process:
                wall, cpu, peak = process.apply(measure, (camera, method, args.frames))
            print(
                f"| `{camera}` | `{method}` | {wall:.2f} | {cpu:.2f} | {peak / 1e9:.2f} |",
                flush=True,
            )
            peaks.append(peak)
    sys.exit(max(peaks) >= MOST_BYTES)


if __name__ == "__main__":
    main()
