"""Time every camera and method through Python, the stream and the command line, with peak memory.

Each row runs in a process of its own: python benchmarks/speed.py [--only 'array network']
It ends with start-up, saving and calibration, and fails if a row grows faster than its job.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

CAMERAS = "array", "lens", "lens_rgb", "rgb", "cassi"
METHODS = "linear", "tv", "network", "guided"
SMALL, LARGE = (256, 256), (1024, 1024)
# An odd size, and ten times the camera's usual area: 1024² for the array, 256² for the others.
MORE_SIZES = {"array": [(771, 1033), (3240, 3240)]}
OTHER_SIZES = [(301, 457), (810, 810)]
HELP_S, FIRST_FRAME_S = 0.3, 3.0
# For each pixel, against 256². Tiles overlap, and large frames miss the cache.
MOST_GROWTH = 2.0
_PATIENCE_S = 5  # for repeats of one row
_SLOW_S = 5  # a frame that takes longer is timed once, planning included


def jobs() -> Iterator[tuple[str, str, tuple[int, int]]]:
    for camera in CAMERAS:
        sizes = sorted([SMALL, LARGE, *MORE_SIZES.get(camera, OTHER_SIZES)], key=math.prod)
        for method in METHODS:
            yield from ((camera, method, shape) for shape in sizes)


def raw_frame(camera: str, shape: tuple[int, int]) -> np.ndarray:
    """Blocks with a little noise. No method's work depends on what the frame shows."""
    from snapcube.cameras import open_camera

    opened, rng = open_camera(camera), np.random.default_rng(0)
    height, width = np.multiply(opened.optics.view_shape(shape), opened.calibration().layout.grid)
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
    start = time.perf_counter()
    import snapcube

    raw, pipeline = np.load(path), snapcube.Pipeline(camera, method, device="cpu")
    cubes, ready = pipeline.stream([raw] * 21), time.perf_counter()
    cube = next(cubes)
    assert cube.data.size
    first = time.perf_counter()
    del cube.data  # the stream still holds this cube
    times = {"first": first - start, "python": first - ready}
    if first - ready - os.times().system < _SLOW_S:  # fresh memory is paid for only once
        times["python"] = seconds_each(pipeline.process(raw).data.shape for _ in range(20))
    # Guided starts every frame afresh.
    times["stream"] = (
        times["python"] if method == "guided" else seconds_each(c.shape for c in cubes)
    )
    print(json.dumps(times))


def run(*arguments: object) -> tuple[str, float, float]:
    """A Python process's output, seconds and peak memory in GB."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE)
    output, (_, status, usage) = child.stdout.read(), os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return output.decode(), time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def measure(camera: str, method: str, shape: tuple[int, int]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "raw.npy"), raw_frame(camera, shape))
        output, _, peak = run(__file__, "--child", camera, method, path)
        options = "-c", camera, "-m", method, "--device", "cpu", "-o", Path(folder, "cube.hdr")
        _, command, command_peak = run("-m", "snapcube", "reconstruct", path, *options)
    return json.loads(output) | {"command": command, "peak": max(peak, command_peak)}


def frames(only: str) -> Iterator[str]:
    """Prints the table, and yields what is wrong with it."""
    print("| Camera | Method | Cube | First, s | Python, s | Stream, s | Command, s | Peak, GB |")
    print("|---" * 8 + "|")
    earlier: dict[tuple[str, str, str], float] = {}
    for camera, method, shape in jobs():
        if not (name := f"{camera} {method} {shape[0]}").startswith(only):
            continue
        row = measure(camera, method, shape)
        cells = "{first:.1f} | {python:.3f} | {stream:.3f} | {command:.1f} | {peak:.2f}"
        print(
            f"| {camera} | {method} | {shape[0]}×{shape[1]} | {cells.format(**row)} |", flush=True
        )
        for column, value in row.items():
            each = value / math.prod(shape)
            if each > MOST_GROWTH * (least := earlier.setdefault((camera, method, column), each)):
                yield f"{name}: {column} takes {each / least:.1f} times as much for each pixel"
        if (camera, method, shape) == ("array", "network", LARGE) and row["first"] > FIRST_FRAME_S:
            yield f"the first 2048² frame takes over {FIRST_FRAME_S} s"


def saving() -> None:
    import snapcube

    cube = snapcube.Pipeline("array", device="cpu").process(raw_frame("array", LARGE))
    cube.data.sum()
    with tempfile.TemporaryDirectory() as folder:
        for suffix in (".hdr", ".tif", ".npz", ".npy", ".png"):
            paths = (Path(folder, f"{number}{suffix}") for number in range(3))
            print(f"saving 31×1024×1024 as {suffix}: {seconds_each(map(cube.save, paths)):.2f} s")


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the start of the rows to run")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        return time_python(*arguments.child)
    faults = list(frames(arguments.only))
    if not arguments.only:
        seconds = min(run("-m", "snapcube", "--help")[1] for _ in range(3))
        print(f"\nsnapcube --help: {seconds:.2f} s")
        faults += [f"--help takes over {HELP_S} s"] * (seconds > HELP_S)
        saving()
        print(run(Path(__file__).with_name("calibration.py"))[0], end="")
    return "\n".join(faults) or None


if __name__ == "__main__":
    sys.exit(main())
