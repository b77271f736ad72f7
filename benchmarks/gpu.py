"""Frame times on this GPU, for each engine that is installed. The targets are an H100's."""

import argparse
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec

from snapcube import Pipeline, SnapcubeError
from snapcube.backends import wait_for
from snapcube.devices import GPU_ENGINES, gpu_engine, open_cuda
from snapcube.doctor.trial import seconds, stage_times
from snapcube.engines import EngineOpener
from snapcube.sources import Frame
from snapcube.sources.simulated import SimulatedSource

FRAME_MS, GUIDED_MS = 3.0, 60.0


def engines() -> Iterator[EngineOpener]:
    for name in GPU_ENGINES:
        try:
            yield gpu_engine(name)
        except SnapcubeError as error:
            print(f"{name}: left out ({error})")
    if find_spec("torch"):
        from snapcube_export.torch_engine import TorchCudaEngine

        yield TorchCudaEngine


def streamed_ms(pipeline: Pipeline, frame: Frame, count: int) -> float:
    """From one cube to the next, with uploads and work overlapping."""
    for index, cube in enumerate(pipeline.stream([frame] * (count + 4)), start=-3):
        if index in (0, count):
            wait_for(cube.coefficients)
        if index == 0:
            start = time.perf_counter()
    return 1000 * (time.perf_counter() - start) / count


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=2048, help="of the array camera's raw frame")
    parser.add_argument("--lens-side", type=int, default=256)
    parser.add_argument("--frames", type=int, default=100)
    args = parser.parse_args()
    open_cuda()
    (array,), (lens,) = (
        SimulatedSource(camera, (side, side), frames=1)
        for camera, side in (("array", args.side), ("lens", args.lens_side))
    )
    glinting = replace(array, raw=array.raw.copy())
    glinting.raw[20:40, 20:40] = 4095
    frame_ms, guided_ms = [], []
    for engine in engines():
        device = open_cuda(engine)
        print(f"\n{device.reason}")
        pipeline = Pipeline("array", device=device)
        times = stage_times(pipeline, array)
        frame_ms.append(1000 * times["frame to cube"])
        rows = {f"array {args.side}², {stage}": 1000 * took for stage, took in times.items()}
        rows["array, in a stream"] = streamed_ms(pipeline, array, args.frames)
        rows["array, in a stream, with saturation"] = streamed_ms(pipeline, glinting, args.frames)
        live, guided = (Pipeline("lens", method, device=device) for method in ("network", "guided"))
        rows[f"lens {args.lens_side}², in a stream"] = streamed_ms(live, lens, args.frames)
        guided_ms.append(1000 * seconds(lambda p=guided: wait_for(p.process(lens).coefficients)))
        rows[f"lens {args.lens_side}², guided"] = guided_ms[-1]
        for label, took in rows.items():
            print(f"{took:9.2f} ms  {label}")
    if not frame_ms:
        raise SnapcubeError("no engine is installed; see docs/gpu.md")
    print(f"\nframe to cube: {min(frame_ms):.2f} ms, target {FRAME_MS:g}")
    print(f"guided: {min(guided_ms):.1f} ms, target {GUIDED_MS:g}")
    return min(frame_ms) <= FRAME_MS and min(guided_ms) <= GUIDED_MS


if __name__ == "__main__":
    try:
        sys.exit(0 if main() else 1)
    except SnapcubeError as error:
        sys.exit(str(error))
