"""Sets of filters on a real outdoor scene: filters.py CUBE

CUBE holds reflectances from 400 to 1000 nm. It is scored at its own resolution, under a black body
of 5500 K and under sunlight with its absorption bands, beside straight lines between the readings.
"""

import argparse
from pathlib import Path

import numpy as np

from snapcube import Pipeline
from snapcube.core.black_body import black_body
from snapcube.core.resampling import resampling_matrix
from snapcube.formats.cubes import read_cube
from snapcube.metrics import psnr
from snapcube.optics.array.filters import filtered_lenses, passbands
from snapcube.synthetic.spectra import random_light

NOISE = 0.002
SETS = {  # the centres and their width, in nm
    "550, 660, 790": ((550, 660, 790), 40),
    "550, 660, 735, 790": ((550, 660, 735, 790), 40),
    "475, 560, 668, 717, 840": ((475, 560, 668, 717, 840), 40),
    "10 from 440 to 860": (np.linspace(440, 860, 10), 25),
    "25 from 420 to 980": (np.linspace(420, 980, 25), 20),
    "8 from 680 to 960": (np.linspace(680, 960, 8), 25),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cube", type=Path)
    parser.add_argument("--model", type=Path)
    args = parser.parse_args()
    scene, rng = read_cube(args.cube), np.random.default_rng(0)
    wide = scene.wavelengths_nm.astype(float)
    lights = black_body(wide, 5500), random_light(wide, rng, outdoor_share=1)
    print("| Filters, nm | Black body: lines, linear, network | Sunlight | Predicted over true |")
    for name, (centres, width) in SETS.items():
        seen = (wide >= centres[0] - 55) & (wide <= centres[-1] + 60)
        nm, cells, ratios = wide[seen], [], []
        response = passbands(nm, centres, width)
        optics = filtered_lenses(nm, response, np.ones((len(centres), 1, 1)), NOISE)
        pipelines = Pipeline(optics, "linear"), Pipeline(optics, "network", args.model)
        for light in lights:
            truth = (scene.data * light[:, None, None])[seen]
            truth /= truth.max()
            views = np.tensordot(optics.response, truth, 1)
            views = (views + rng.normal(0, NOISE, views.shape)).astype(np.float32)
            lines = np.tensordot(resampling_matrix(np.array(centres), nm), views, 1)
            linear, network = (pipeline.reconstruct(views) for pipeline in pipelines)
            estimates = lines, linear.data, network.data
            cells.append(", ".join(f"{psnr(each, truth):.1f}" for each in estimates))
            ratios.append(
                network.uncertainty.mean() / np.square(network.data - truth).sum(0).mean()
            )
        print(f"| {name} | {' | '.join(cells)} | {ratios[0]:.1f}, {ratios[1]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
