"""Cubes a second at a client in another process, against the bare pipeline on the same frames.

The client shares this machine's cores, and gets the default message: float16 coefficients. Then it
also asks for an index's map, and for that of ten classes. On a busy machine, go by the CPU time.
"""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import numpy as np

import snapcube
from snapcube.analysis import ClassSet
from snapcube.backends import wait_for
from snapcube.service.config import Config
from snapcube.service.running import Service
from snapcube.sources.simulated import SimulatedSource

LEAST_SHARE = 0.85  # of the bare pipeline's rate
LEAST_SHARE_WITH_A_MAP = 0.9  # of the plain stream's
WARM_UP = 3
MAPS = {
    "an index": {"indices": ["(R700 - R550) / (R700 + R550)"]},
    "ten classes": {"classes": True},
}


def rate(cubes):
    times = []
    for cube in cubes:
        wait_for(cube.coefficients)
        times.append(time.perf_counter())
    return (len(times) - WARM_UP - 1) / (times[-1] - times[WARM_UP])


def client_rate(url, options):
    return rate(snapcube.connect(url, **options))


def served(config, processes, **options):
    """The client's rate, and the service's cubes for each second of CPU time."""
    with Service(config) as service:
        client = processes.submit(client_rate, service.server.url, options)
        while not service.monitor.count_clients() and not client.done():
            time.sleep(0.05)
        began = time.process_time()
        service.start()
        service.loop.ended.wait()
    cubes_per_cpu_s = service.loop.counts["cubes"] / (time.process_time() - began)
    return np.array([client.result(), cubes_per_cpu_s])


def ten_classes(cube):
    places = np.random.default_rng(0).integers(cube.shape[1:], size=(10, 2))
    spectra = {str(n): cube.spectrum(tuple(place)) for n, place in enumerate(places.tolist())}
    return ClassSet(spectra, cube.wavelengths_nm, cube.quantity)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2048, help="of the raw frame")
    parser.add_argument("--frames", type=int, default=40)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", default="auto")
    asked = parser.parse_args()
    source = SimulatedSource("array", (asked.size, asked.size))
    calibration, raw = source.calibration, next(iter(source)).raw
    del source
    pipeline, shares = snapcube.Pipeline(calibration, device=asked.device), []
    with_maps = {name: [] for name in MAPS}
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn")) as processes,
    ):
        camera, frame = Path(folder, "camera.calib"), Path(folder, "frame.npy")
        calibration.save(camera)
        np.save(frame, raw)
        ten_classes(pipeline.process(raw)).save(classes := Path(folder, "classes.json"))
        config = Config(
            analysis={"classes": classes},
            camera=str(camera),
            device=asked.device,
            source={"files": [frame] * asked.frames},
            output={"save_every": 0},
            server={"port": 0},
        )
        for _ in range(asked.rounds):
            bare = rate(pipeline.stream([raw] * asked.frames))
            plain = served(config, processes)
            shares.append(plain[0] / bare)
            print(f"bare {bare:.2f}, streamed {plain[0]:.2f} cubes a second: {shares[-1]:.1%}")
            for name, options in MAPS.items():
                with_maps[name].append(served(config, processes, **options) / plain)
    print(f"median: {median(shares):.1%} at {asked.size}×{asked.size}")
    misses = [f"the stream is below {LEAST_SHARE:.0%}"] * int(median(shares) < LEAST_SHARE)
    for name, rounds in with_maps.items():
        share, cpu_share = np.median(rounds, axis=0)
        print(f"with {name}: {share:.1%} of the stream's rate; by CPU time, {cpu_share:.1%}")
        if share < LEAST_SHARE_WITH_A_MAP:
            misses.append(f"{name} is below {LEAST_SHARE_WITH_A_MAP:.0%}")
    sys.exit("; ".join(misses) or None)


if __name__ == "__main__":
    main()
