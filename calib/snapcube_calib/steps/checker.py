"""Finding the 24 patches of a ColorChecker in a picture."""

from statistics import fmean

import cv2
import numpy as np

from snapcube.colour import encode_srgb, srgb_matrix
from snapcube.core.errors import SnapcubeError
from snapcube.cube import Cube
from snapcube.frontend.placement import pixel_grid, transform

ROWS, COLUMNS = 4, 6
WHITE = 18
PATCH_SHARE = 0.4  # of the distance between patches: the side of the square that is read
_GRID = pixel_grid((ROWS, COLUMNS)).reshape(-1, 2)
_FEWEST_FOUND = 12
_SEARCH_SIDE = 640


def library_values(
    bands_nm: np.ndarray, key: str = "checker_values"
) -> tuple[list[str], np.ndarray]:
    """BabelColor's average of measured charts, from colour-science. `key` names a user's own."""
    with np.printoptions():  # importing it changes how NumPy prints
        from colour import SDS_COLOURCHECKERS

    patches = SDS_COLOURCHECKERS["BabelColor Average"].values()
    nm = next(iter(patches)).wavelengths
    if bands_nm[0] < nm[0] or bands_nm[-1] > nm[-1]:
        raise SnapcubeError(
            f"the ColorChecker's usual values cover {nm[0]:g} to {nm[-1]:g} nm, less than the "
            f"bands; give your chart's own as {key}"
        )
    return [p.name for p in patches], np.array([np.interp(bands_nm, nm, p.values) for p in patches])


def patch_centres(
    corners: np.ndarray, grid: tuple[int, int] = (COLUMNS, ROWS), key: str = "checker_corners"
) -> np.ndarray:
    """Row by row, from the corner patches' centres: dark skin, bluish green, black and white."""
    corners, cells = np.asarray(corners, np.float32), pixel_grid(grid[::-1])
    if not cv2.isContourConvex(corners) or cv2.contourArea(corners) < 16 * cells[-1, -1].prod():
        first = "the dark skin patch" if grid == (COLUMNS, ROWS) else "its first patch"
        raise SnapcubeError(f"{key} must go around the chart, from {first}")
    ends = cells[[0, 0, -1, -1], [0, -1, -1, 0]].astype(np.float32)
    return transform(cv2.getPerspectiveTransform(ends, corners), cells.reshape(-1, 2))


def find_in_cube(cube: Cube, known: np.ndarray, key: str = "checker_corners") -> np.ndarray:
    """(24, 2) centres in a cube of radiance, given the patches' (24, B) reflectances."""
    nm, evened = (
        cube.wavelengths_nm,
        cube.relative_to(cube.spectrum()),
    )  # without the light's colour
    picture = Cube(evened.coefficients, evened.basis, nm).rgb()
    colours = encode_srgb((known @ srgb_matrix(nm, "reflectance").T).clip(0, 1))
    if (centres := _find_patches(picture, colours)) is None:
        raise SnapcubeError(f"found no ColorChecker; bring it nearer, or give {key}")
    return centres


def _find_patches(picture: np.ndarray, colours: np.ndarray) -> np.ndarray | None:
    """(24, 2) centres in an (H, W, 3) picture. `colours` (24, 3) tell which way up the chart is."""
    small, factor = picture, 1
    while max(small.shape) > _SEARCH_SIDE:
        small, factor = cv2.pyrDown(small), 2 * factor
    smooth = cv2.GaussianBlur(cv2.medianBlur(small, 5), (0, 0), 1.0)
    edges = cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(2)
    best, match = None, 0.8
    for threshold in 3 + np.median(edges) * np.array([1, 1.5, 2.5, 4]):
        even = cv2.erode((edges < threshold).view(np.uint8), np.ones((3, 3), np.uint8))
        for centres in _grids(_squares(even)):
            pixels = np.round(centres).astype(int)
            if pixels.min() < 0 or (pixels >= small.shape[1::-1]).any():
                continue
            seen = smooth[pixels[:, 1], pixels[:, 0]].astype(float)
            likeness = fmean([_correlation(*pair) for pair in zip(seen.T, colours.T, strict=True)])
            if likeness > match:
                best, match = centres * factor, likeness
    return best


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    first, second = first - first.mean(), second - second.mean()
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-9))


def _squares(even: np.ndarray) -> np.ndarray:
    """Centres of the largest set of even, compact areas of about one size."""
    _, _, stats, centres = cv2.connectedComponentsWithStats(even, connectivity=4)
    width, height, area = stats[1:, 2:].T
    compact = (area > 20) & (area > 0.45 * width * height) & (np.abs(np.log(width / height)) < 0.4)
    largest = np.argsort(-area[compact])[:500]
    sizes, centres = np.log(area[compact][largest]), centres[1:][compact][largest]
    alike = np.abs(sizes[:, None] - sizes) < 0.6
    return (
        centres[alike[(alike.sum(1).clip(max=24) + sizes / 100).argmax()]]
        if len(sizes)
        else centres
    )


def _grids(points: np.ndarray) -> list[np.ndarray]:
    """Every way of laying the chart over the lattice that most of the points lie on."""
    if len(points) < _FEWEST_FOUND:
        return []
    places = points @ [1, 1j]
    gaps = places[:, None] - places + np.diag(np.full(len(places), 1e9))
    steps = gaps[np.arange(len(places)), np.abs(gaps).argmin(1)]
    step = np.median(np.abs(steps)) * np.exp(0.25j * np.angle(((steps / np.abs(steps)) ** 4).sum()))
    seed = places[np.abs(places - np.median(points, 0) @ [1, 1j]).argmin()]
    to_picture = np.array(
        [[step.real, -step.imag, seed.real], [step.imag, step.real, seed.imag], [0, 0, 1]]
    )
    for reach in (2, 3, 6):  # outward from the seed, since perspective bends the lattice
        cells = transform(np.linalg.inv(to_picture), points)
        near = (np.abs(cells - cells.round()).max(1) < 0.3) & (np.abs(cells).max(1) < reach + 0.5)
        if (
            near.sum() < 6
            or (fit := cv2.findHomography(cells[near].round(), points[near])[0]) is None
        ):
            return []
        to_picture = fit
    turns = [np.linalg.matrix_power([[0, -1], [1, 0]], n) for n in range(4)]
    turns += [turn * (1, -1) for turn in turns]  # a prism or a fold may mirror the picture
    found = {tuple(cell) for cell in cells[near].round()}
    layouts = [
        _GRID @ turn + offset - COLUMNS
        for turn in turns
        for offset in np.indices((13, 13)).reshape(2, -1).T
    ]
    return [
        transform(to_picture, layout)
        for layout in layouts
        if len(found & set(map(tuple, layout))) >= _FEWEST_FOUND
    ]
