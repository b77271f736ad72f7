"""How each method's uncertainty compares with its error, and the `spread` that would fit it.

python benchmarks/uncertainty.py SCENES [--cameras lens cassi] [--methods linear tv]

A cell is the correlation with the squared error, the predicted error over the true one, and the
share of true values that the intervals hold. With --fit, it is the spread's scale and width.
"""

import argparse
from pathlib import Path

import numpy as np
from accuracy import CAMERAS, row, scenes_for

from snapcube import Pipeline
from snapcube.solvers.choice import METHODS
from snapcube_export.training.data.examples import Examples
from snapcube_export.training.scoring import score


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("--cameras", nargs="+", default=CAMERAS)
    parser.add_argument("--methods", nargs="+", default=METHODS)
    parser.add_argument("--fit", action="store_true")
    arguments = parser.parse_args()
    row("Camera", *(f"`{method}`" for method in arguments.methods))
    print("|---" * (len(arguments.methods) + 1) + "|")
    for camera, scenes in scenes_for(arguments.scenes, arguments.cameras):
        cells = []
        for pipeline in (Pipeline(camera, method) for method in arguments.methods):
            found = score(pipeline, Examples(scenes))
            if arguments.fit:
                spread = found.corrected(pipeline.choice.spread)
                cells.append(f"{spread.scale}, {spread.width}")
            else:
                held = np.mean(found.misses < 1)
                cells.append(f"{found.pearson:.2f}, {1 / found.error_ratio:.2f}, {held:.0%}")
        row(f"`{camera}`", *cells)


if __name__ == "__main__":
    main()
