"""Time each camera and method through Python, the command line and the stream, with peak memory.

Each row runs in a process of its own: python benchmarks/speed.py [--only 'array network']
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np

# Camera, method, the cube's height and width, and the limit on peak memory in GB.
JOBS = [
    ("array", "network", (256, 256), 1),
    ("array", "network", (1024, 1024), 1),
    ("array", "network", (771, 1033), 1),
    ("array", "network", (3240, 3240), 5),
    ("array", "linear", (1024, 1024), 1),
    ("array", "tv", (256, 256), 1),
    ("lens", "linear", (256, 256), 1),
    ("lens", "tv", (256, 256), 1),
    ("lens", "network", (256, 256), 1),
    ("lens", "network", (1024, 1024), 2),
    ("lens", "guided", (256, 256), 1),
    ("lens", "guided", (640, 768), 4),
    ("lens", "guided", (1280, 1536), 4),
]
_PATIENCE_S = 3  # for repeats of one row


def raw_frame(camera: str, shape: tuple[int, int]) -> np.ndarray:
    """Blocks with a little noise. No method's work depends on what the frame shows."""
    rng, per_side = np.random.default_rng(0), 2 if camera == "array" else 1
    height, width = per_side * shape[0], per_side * shape[1]
    blocks = rng.integers(300, 2500, (height // 32 + 1, width // 32 + 1), np.uint16)
    raw = blocks.repeat(32, 0).repeat(32, 1)[:height, :width]
    return raw + rng.integers(0, 16, raw.shape, np.uint16)


def seconds_each(results: Iterable[object]) -> float:
    marks = [time.perf_counter()]
    for _ in results:
        marks.append(time.perf_counter())
        if marks[-1] - marks[0] > _PATIENCE_S:
            break
    return statistics.median(np.diff(marks))


def time_python(camera: str, method: str, path: Path) -> None:
    import snapcube

    raw, pipeline = np.load(path), snapcube.Pipeline(camera, method, device="cpu")
    cubes = pipeline.stream([raw] * 21)
    next(cubes)
    times = {"python": seconds_each(pipeline.process(raw).data.shape for _ in range(20))}
    if method != "guided":
        times["stream"] = seconds_each(cube.shape for cube in cubes)
    print(json.dumps(times))


def run(*arguments: object) -> tuple[str, float, float]:
    """A Python process's output, seconds and peak memory in GB."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE)
    output, (_, status, usage) = child.stdout.read(), os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return output.decode(), time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the start of the rows to run")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    arguments, within_limits = parser.parse_args(), True
    if arguments.child:
        time_python(*arguments.child)
        return True
    print(f"snapcube --help: {min(run('-m', 'snapcube', '--help')[1] for _ in range(3)):.2f} s\n")
    print("| Camera | Method | Cube | Python, s | Stream, s | Command, s | Peak, GB |")
    print("|---" * 7 + "|")
    for camera, method, shape, limit in JOBS:
        if not f"{camera} {method} {shape[0]}".startswith(arguments.only):
            continue
        with tempfile.TemporaryDirectory() as folder:
            np.save(path := Path(folder, "raw.npy"), raw_frame(camera, shape))
            output, _, peak = run(__file__, "--child", camera, method, path)
            options = "-c", camera, "-m", method, "--device", "cpu", "-o", Path(folder, "cube.hdr")
            _, command, command_peak = run("-m", "snapcube", "reconstruct", path, *options)
        times, peak = json.loads(output), max(peak, command_peak)
        stream = f"{times['stream']:.3f}" if "stream" in times else ""
        print(
            f"| {camera} | {method} | {shape[0]}×{shape[1]} | {times['python']:.3f} | {stream} "
            f"| {command:.1f} | {peak:.2f} |",
            flush=True,
        )
        within_limits &= peak < limit
    return within_limits


if __name__ == "__main__":
    sys.exit(0 if main() else "a row took more memory than its limit")
