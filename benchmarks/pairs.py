"""How close a registered pair's truth is to the real one: pairs.py SCENES/ --camera array

Each scene is photographed at half its size under tungsten light. Its reference is turned, mirrored,
tilted and of another size. The frames' own truth is known, so the registration can be scored.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np

from snapcube import Pipeline, SnapcubeError
from snapcube.core.black_body import black_body
from snapcube.formats.cubes import read_cube_folder
from snapcube.metrics import score
from snapcube.optics import render
from snapcube.storage.wavelengths import parse_wavelengths
from snapcube_calib.pairs import read_pairs

SIDE = 440  # of a reference


def scanned(scene: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, width = scene.shape[1:]
    corners = np.float32([[0, 0], [width, 0], [width, height], [0, height]])
    angles = rng.uniform(0, 2 * np.pi) - np.arange(4) * np.pi / 2
    places = SIDE * (
        0.5 + 0.65 * np.c_[np.cos(angles), np.sin(angles)] + rng.normal(0, 0.02, (4, 2))
    )
    view = cv2.getPerspectiveTransform(corners, places.astype(np.float32))
    return np.stack([cv2.warpPerspective(band, view, (SIDE, SIDE)) for band in scene])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("--camera", default="array")
    parser.add_argument("--wavelengths", type=parse_wavelengths)
    parser.add_argument("--quantity", choices=("radiance", "reflectance"), default="radiance")
    args = parser.parse_args()
    optics, rng = Pipeline(args.camera).camera.optics, np.random.default_rng(0)
    pipeline, nm, reach = Pipeline(optics), optics.wavelengths_nm, optics.reach
    light = (black_body(nm, 3200) / black_body(nm, 3200).max()).astype(np.float32)[:, None, None]
    for name, scene in read_cube_folder(args.scenes, nm, args.wavelengths).items():
        half = np.stack(
            [cv2.resize(b, None, None, 0.5, 0.5, cv2.INTER_AREA) for b in scene * light]
        )
        views = render(optics, np.pad(half, ((0, 0), (reach, reach), (reach, reach)), "reflect"))
        views += optics.noise_sigma[:, None, None] * rng.standard_normal(views.shape, np.float32)
        reference = scanned(scene * light if args.quantity == "radiance" else scene, rng)
        with tempfile.TemporaryDirectory() as folder:
            np.save(Path(folder, "frame.npy"), views)
            np.savez(Path(folder, f"{args.quantity}.npz"), cube=900 * reference, nm=nm)
            try:
                (pair,) = read_pairs(folder, pipeline).values()
            except SnapcubeError as error:
                print(f"{name:20} refused: {str(error).removeprefix(f'{folder}: ')}")
                continue
        cube = pair.cube(pipeline).data
        own, found, true = (
            score(*cubes, nm, pair.scored)["psnr"]
            for cubes in ((pair.truth, half), (cube, pair.truth), (cube, half))
        )
        print(
            f"{name:20} {pair.scored.mean():.0%} scored; the truth is right to {own:.1f} dB; "
            f"{pipeline.method} scores {found:.1f} dB, and really {true:.1f}"
        )


if __name__ == "__main__":
    main()
