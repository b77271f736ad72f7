"""How a method does on examples that it never saw, and how its uncertainty compares."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from snapcube.cube import Cube
from snapcube.evaluation import trials
from snapcube.intervals import ErrorShape
from snapcube.metrics import psnr, sam
from snapcube.models.manifest import Spread
from snapcube.pipeline import Pipeline
from snapcube_export.training.data.examples import Examples

COVERAGE = 0.9
REGION_SIDES = 1, 4, 16, 48
_REGIONS = 40  # of each size, in each scene


@dataclass(frozen=True)
class Score:
    psnr: float
    sam: float
    pearson: float  # of the squared error and the predicted one, over all pixels
    error_ratio: float  # the mean squared error, over the predicted one
    misses: np.ndarray  # (scenes, sides, regions, B): a region's errors, over its half-widths
    width: float  # that those half-widths had

    def corrected(self, spread: Spread) -> Spread:
        """The `spread` under which this was scored, as it should have been."""
        widening = np.nanquantile(self.misses, COVERAGE) / np.sqrt(self.error_ratio)
        scale, width = spread.scale * self.error_ratio, self.width * widening
        return Spread(scale=float(f"{scale:.3g}"), width=float(f"{width:.3g}"))


def score(pipeline: Pipeline, examples: Examples) -> Score:
    rows, maps, misses, rng = [], [], [], np.random.default_rng(0)
    for cube, truth, scored in results(pipeline, examples):
        assert cube.uncertainty is not None
        found, known = (bands[:, scored][:, None] for bands in (cube.data, truth))
        maps.append(np.stack([np.square(found - known).sum(0)[0], cube.uncertainty[scored]]))
        white = max(known.max(), 1e-30) if examples.pairs else 1  # a pair has any exposure
        rows.append((psnr(found / white, known / white), sam(found, known)))
        shape = ErrorShape.held_in(cube.info, len(truth))
        misses.append([[*_misses(cube, shape, truth, scored, n, rng)] for n in REGION_SIDES])
    decibels, angle = map(fmean, zip(*rows, strict=True))
    pooled = np.hstack(maps)
    pearson, ratio = float(np.corrcoef(pooled)[0, 1]), float(np.divide(*pooled.mean(1, float)))
    return Score(decibels, angle, pearson, ratio, np.array(misses), shape.width)


def results(
    pipeline: Pipeline, examples: Examples
) -> Iterator[tuple[Cube, np.ndarray, np.ndarray]]:
    """Each example's cube, its truth, and where that is known."""
    for cube, truth in trials(pipeline.reconstruct, pipeline.camera.optics, examples.cubes):
        yield cube, truth, np.ones(truth.shape[1:], bool)
    for pair in examples.pairs.values():
        yield pipeline.reconstruct(pair.views), pair.truth, pair.scored


def _misses(
    cube: Cube,
    shape: ErrorShape,
    truth: np.ndarray,
    scored: np.ndarray,
    side: int,
    rng: np.random.Generator,
) -> Iterator[np.ndarray]:
    assert cube.uncertainty is not None
    for place in rng.choice(np.flatnonzero(scored), _REGIONS):
        corner = np.subtract(np.unravel_index(place, scored.shape), side // 2).clip(0)
        window = tuple(slice(start, start + side) for start in corner)
        inside = scored[window]
        errors = (cube.data[(..., *window)] - truth[(..., *window)])[:, inside].mean(1)
        yield np.abs(errors) / (shape.half_widths(cube.uncertainty[window][inside]) + 1e-30)
