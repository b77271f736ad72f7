"""Accuracy of each camera on a folder of held-out scenes, by method and against noise.

python benchmarks/accuracy.py SCENES [--cameras lens cassi]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from snapcube import Pipeline
from snapcube.backends.host import shrink
from snapcube.cameras import open_camera
from snapcube.evaluation import trials
from snapcube.formats.cubes import read_cube_folder
from snapcube.metrics import psnr, sam
from snapcube.models.folder import Model
from snapcube.models.prior import Prior
from snapcube.optics.mosaic import BAYER_CELLS, Demosaic, mosaicked
from snapcube.solvers.choice import METHODS

CAMERAS = "array", "lens", "lens_rgb", "rgb", "cassi"
NOISE_FACTORS = 0.3, 1, 3, 10, 30


def scores(pipeline, scenes, prepare=lambda views: views):
    """PSNR and SAM."""
    optics = pipeline.camera.optics
    pairs = trials(lambda views: pipeline.reconstruct(prepare(views)).data, optics, scenes)
    return np.mean([(psnr(*pair), sam(*pair)) for pair in pairs], axis=0)


def scenes_for(folder, cameras):
    """Each camera with its scenes, which are halved for all but the array, as in the papers."""
    nm = np.arange(400, 701, 10)
    whole = read_cube_folder(folder, nm, nm)
    halved = {name: shrink(scene, 2) for name, scene in whole.items()}
    return [(camera, whole if camera == "array" else halved) for camera in cameras]


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def by_method(camera, scenes):
    optics, cell = open_camera(camera).optics, BAYER_CELLS["RGGB"]
    inputs = {"": lambda views: views}
    if optics.has_mosaic:
        demosaic = Demosaic(optics, Prior.load(), cell)
        inputs[", Bayer"] = lambda views: demosaic(mosaicked(cell, views))
    for label, prepare in inputs.items():
        found = (scores(Pipeline(camera, method), scenes, prepare) for method in METHODS)
        row(f"`{camera}`{label}", *("{:.2f}, {:.3f}".format(*each) for each in found))


def by_noise(camera, scenes):
    optics = open_camera(camera).optics
    model, cells = Model.bundled(optics.default_model).folder, []
    for factor in NOISE_FACTORS:
        noisy = replace(optics, noise_sigma=optics.noise_sigma * factor)
        network, linear = Pipeline(noisy, model=model), Pipeline(noisy, "linear")
        cells.append(f"{scores(network, scenes)[0]:.1f} ({scores(linear, scenes)[0]:.1f})")
    row(f"`{camera}`", f"{optics.noise_sigma[0]:.3f}", *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("--cameras", nargs="+", default=CAMERAS)
    arguments = parser.parse_args()
    cameras = scenes_for(arguments.scenes, arguments.cameras)
    tables = {
        by_method: ["Camera", *(f"`{method}`" for method in METHODS)],
        by_noise: ["Camera", "Its noise", *(f"× {factor}" for factor in NOISE_FACTORS)],
    }
    for table, titles in tables.items():
        row(*titles)
        print("|---" * len(titles) + "|")
        for camera, scenes in cameras:
            table(camera, scenes)
        print()


if __name__ == "__main__":
    main()
