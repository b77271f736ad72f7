"""Another camera's cube, laid on this one's grid."""

from pathlib import Path

import cv2
import numpy as np

from snapcube.core.errors import SnapcubeError
from snapcube.cube import Cube
from snapcube.formats.cubes import bands_on_grid, read_cube
from snapcube.frontend.placement import pixel_grid, remapped, transform
from snapcube_calib.pairs.folder import DESCRIPTION_FILE, PairFolder
from snapcube_calib.registration import band_pass, register
from snapcube_calib.registration.features import match_features

_BOX_SIGMA = 12**-0.5  # of a pixel's width
_COARSE = 1.25  # of the cube's pixels: a wider one does not show what lies at an edge
_EDGE = 0.25  # the change across such a pixel, over the brightness there
_DISPLACED_PX = 1.0
_CLEARLY_BETTER = 0.5  # of the squared difference
_CHANGED = 0.25  # the difference between the pictures, over their sum
_SHADOW = 0.2  # of the mean: darker parts are too noisy to compare by their ratio
_LEAST_AGREEING = 0.5
_MARGIN = np.ones((5, 5), np.uint8)


def lay_reference(
    folder: PairFolder, seen: Cube, weights: np.ndarray, unstated_nm: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """(B, H, W) bands, and where they are known. (B,) `weights` make a picture of either cube."""
    assert folder.reference
    bands, valid = _read(folder.reference, folder.quantity, seen.wavelengths_nm, unstated_nm)
    fixed, moving = (np.tensordot(weights, each, 1) for each in (seen.data, bands))
    start = _first_homography(fixed, moving, folder.description.matches)
    to_reference, grid = np.linalg.inv(start), pixel_grid(fixed.shape)
    steps = _steps(start, transform(to_reference, grid.mean((0, 1))))
    places = transform(to_reference, grid)
    covered = _covered(valid, places, steps)
    try:
        laid = _resampled(moving, places, steps)
        found = register(fixed, laid, np.eye(3), (seen.valid, covered), may_bend=True)
    except SnapcubeError as error:
        raise SnapcubeError(
            f"{folder.reference.name} does not line up with the frame to within a pixel; show both "
            "cameras one still, sharp, textured scene, which is flat or seen from one place"
        ) from error
    places = transform(to_reference, found.placement.to_source(grid))
    if steps.max() > _COARSE:
        span = cv2.morphologyEx(moving, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) / 2
        valid = valid & (span < _EDGE * (moving + _SHADOW * moving.mean()))
    laid = np.stack([_resampled(band, places, steps) for band in bands]).clip(0)
    return laid, _covered(valid, places, steps)


def agreeing(seen: np.ndarray, true: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Where, of the `known` pixels, two pictures on one scale show the same thing in one place.

    What is off the scene's main plane is displaced between two viewpoints, and things move. Blur
    and noise must not count, or the pixels that are hardest to reconstruct would go unscored.
    """
    true = np.where(known, true, seen)
    top = np.quantile(true, 0.99) + 1e-30
    codes = [cv2.convertScaleAbs(np.sqrt(p.clip(0) / top), alpha=240) for p in (seen, true)]
    matcher = cv2.DISOpticalFlow.create(cv2.DISOpticalFlow_PRESET_MEDIUM)
    flow = matcher.calc(codes[0], codes[1], None)  # type: ignore[call-overload]
    moved = remapped(true, pixel_grid(true.shape) + flow, cv2.INTER_LINEAR)
    before, after = (_blurred(band_pass(seen - each) ** 2, 4) for each in (true, moved))
    displaced = (np.linalg.norm(flow, axis=2) > _DISPLACED_PX) & (after < _CLEARLY_BETTER * before)
    level = _blurred(seen + true, 3) + 2 * _SHADOW * true.mean()
    changed = np.abs(_blurred(seen - true, 3)) > _CHANGED * level
    agrees = known & (cv2.dilate((displaced | changed).view(np.uint8), _MARGIN) == 0)
    if (share := agrees[known].mean()) < _LEAST_AGREEING:
        raise SnapcubeError(
            f"only {share:.0%} of the reference lines up with the frame; keep the scene still, "
            "and make it flat or view it from one place"
        )
    return agrees


def _read(
    path: Path, quantity: str, nm: np.ndarray, unstated_nm: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    cube = read_cube(path, unstated_nm)
    if cube.quantity == "reflectance" != quantity:
        raise SnapcubeError(f"{path.name} says that it holds reflectance; name it so")
    bands = bands_on_grid(cube, nm, path)
    if not bands[:, cube.valid].any():
        raise SnapcubeError(f"{path.name} is black, or has no valid pixel; export it again")
    return bands / bands[:, cube.valid].max(), cube.valid


def _first_homography(
    fixed: np.ndarray, moving: np.ndarray, matches: list[tuple[float, ...]] | None
) -> np.ndarray:
    if not matches:
        if (found := match_features(fixed, moving)) is None:
            raise SnapcubeError(
                "the reference and the frame share too few features; check that they show one "
                f"scene, and if they do, give four points of it as matches in {DESCRIPTION_FILE}"
            )
        return found
    ours, theirs = np.hsplit(np.array(matches), 2)
    found = cv2.findHomography(theirs, ours)[0]
    if found is None or np.linalg.matrix_rank(found) < 3:
        raise SnapcubeError("the matches lie on a line; choose points near the scene's corners")
    return found


def _steps(homography: np.ndarray, middle: np.ndarray) -> np.ndarray:
    """The width and height of the reference's pixels, in the cube's."""
    moves = transform(homography, middle + np.eye(2)) - transform(homography, middle)
    return np.linalg.norm(moves, axis=1)


def _blurred(image: np.ndarray, across: float, down: float = 0) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), across, sigmaY=down)


def _averaged(image: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Over one of the cube's pixels, where the reference's are finer."""
    pixels = (1 / steps).clip(1.001, max(image.shape))
    return _blurred(image, *(_BOX_SIGMA * np.sqrt(pixels**2 - 1)))


def _resampled(image: np.ndarray, places: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return remapped(_averaged(image, steps), places, cv2.INTER_CUBIC)


def _covered(valid: np.ndarray, places: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Where resampling draws on valid pixels alone."""
    inner = cv2.erode(valid.astype(np.float32), np.ones((3, 3), np.uint8))
    return remapped(_averaged(inner, steps), places, cv2.INTER_LINEAR, 0) > 0.999
