"""Run the docs' `snapcube` commands that need no hardware: scripts/check_docs.py [PAGE.md ...]

The files that they name are stood in for by simulated ones, and training is cut to two steps.
"""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import scipy.io

from snapcube import Pipeline
from snapcube.cameras import open_camera
from snapcube.evaluation import generated_scenes
from snapcube.formats.recordings import create_recording, record_frame
from snapcube.optics import CodedOptics, render
from snapcube.sources.simulated import SimulatedSource

ROOT = Path(__file__).resolve().parents[1]
# A camera, a GPU, a server that stays up, or files that other people made.
NEEDS_MORE = re.compile(
    r"--capture|--scheduler|--from |^snapcube (cameras|run|build|doctor config)|Meng/|pairs/"
)
CUBE_FOLDERS = "cave", "cubes", "other-cubes", "scenes", "train"
RECORDINGS = "recordings/monday", "snapcube-output/snapshots/first"


def commands(page: Path) -> list[str]:
    blocks = "\n".join(re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    lines = blocks.replace("\\\n", "").splitlines()
    return [line for line in lines if line.startswith("snapcube ") and not NEEDS_MORE.search(line)]


def shortened(command: str) -> list[str]:
    words = shlex.split(re.sub(r"--(minutes|steps) \d+", "", command), comments=True)
    words = [word.replace("NAME", "refiner").replace("*", "first") for word in words]
    # A page's commands are often alternatives, which write the same file.
    again = ["--overwrite"] * (words[1] in ("train", "calibrate") and "--overwrite" not in words)
    return words + ["--steps", "2"] * (words[1] == "train") + again


def write_stand_ins(folder: Path) -> None:
    sys.path.insert(0, str(ROOT / "tests" / "calib"))
    from optical_bench import Bench

    array = open_camera("array").optics
    bench = Bench(array, (2, 2), 160)
    bench.record(folder / "captures")
    bench.save(folder / "new-white" / "white" / "00.tif", bench.grey())
    bench.save(folder / "frames" / "00.tif", bench.grey(bench.chart()))
    calibrate = [sys.executable, "-m", "snapcube", "calibrate", "captures", "-o", "camera.calib"]
    subprocess.run(calibrate, cwd=folder, check=True, capture_output=True)
    source = SimulatedSource(folder / "camera.calib", frames=2)
    first = next(iter(source))
    cv2.imwrite(str(folder / "frame.png"), first.raw)
    white = Pipeline(source.calibration, "linear").take_white(first, source.white_patch, 0.9)
    for name in RECORDINGS:
        (folder / name).parent.mkdir(parents=True)
        create_recording(folder / name, white.put_in(source.calibration))
        for frame in source:
            record_frame(folder / name, frame)
    (folder / "photos").mkdir()
    cv2.imwrite(
        str(folder / "photos" / "one.png"), Pipeline(source.calibration).process(first).rgb()
    )
    for name in CUBE_FOLDERS:
        (folder / name).mkdir()
        for title, scene in generated_scenes(array, 2, 96).items():
            np.savez(folder / name / f"{title}.npz", cube=scene, wavelengths=array.wavelengths_nm)
    mask, nm = np.random.default_rng(0).random((96, 96)) < 0.5, np.arange(450, 651, 10)
    coded = CodedOptics(nm, np.full((1, len(nm)), 0.1), np.array(0.001), mask, 2)
    [scene] = generated_scenes(coded, 1, 96).values()
    scipy.io.savemat(folder / "mask.mat", {"mask": coded.mask})
    scipy.io.savemat(folder / "scene.mat", {"capture": render(coded, scene)[0]})
    shutil.copytree(ROOT / "examples", folder / "examples")


def main() -> str | None:
    pages, failures = [Path(name) for name in sys.argv[1:]] or sorted(ROOT.glob("docs/*.md")), 0
    with tempfile.TemporaryDirectory() as scratch:
        write_stand_ins(stand_ins := Path(scratch, "stand-ins"))
        for page in filter(commands, pages):
            folder = shutil.copytree(stand_ins, Path(scratch, page.stem))
            for command in commands(page):
                words = [sys.executable, "-m", *shortened(command)]
                done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
                print("FAILED" if done.returncode else "ok", page.name, command, flush=True)
                if done.returncode:
                    print(done.stderr[-1000:])
                    failures += 1
    return f"{failures} commands failed" if failures else None


if __name__ == "__main__":
    sys.exit(main())
