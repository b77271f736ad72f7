"""Time and memory of `snapcube calibrate` on a sweep of 62 frames: calibration.py [--side 2048]

The captures come from the tests' simulated bench: a 2×2 array, 16 dark and 16 flat frames, a chart,
and 31 wavelengths at two exposures, saved as LZW-compressed TIFF. The report is included.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LIMIT_S, LIMIT_GB = 30, 2


def record(folder: Path, side: int) -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "calib"))
    from optical_bench import Bench

    from snapcube.cameras import open_camera

    Bench(open_camera("array").optics, (2, 2), side // 2, compression="lzw").record(folder)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=2048, help="of the sensor, in pixels")
    side = parser.parse_args().side
    with tempfile.TemporaryDirectory() as scratch:
        # A child starts with its parent's peak memory, so the parent must stay small.
        recorder = multiprocessing.Process(target=record, args=(Path(scratch), side))
        recorder.start()
        recorder.join()
        start = time.perf_counter()
        command = [sys.executable, "-m", "snapcube", "calibrate", scratch, "-o", "camera.calib"]
        _, status, usage = os.wait4(subprocess.Popen(command, cwd=scratch).pid, 0)
        seconds = time.perf_counter() - start
    gigabytes, cpu_s = usage.ru_maxrss * 1024 / 1e9, usage.ru_utime + usage.ru_stime
    print(f"{side}×{side}: {seconds:.1f} s ({cpu_s:.1f} s of CPU), {gigabytes:.2f} GB at most")
    return status == 0 and seconds < LIMIT_S and gigabytes < LIMIT_GB


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
