"""A first homography between pictures from two cameras, at any turn, size and handedness."""

import cv2
import numpy as np

_LONGEST, _SHORTEST = 800, 320  # pixels of the longer side, at which features are sought
_STRETCHES = 1.0, 2.0, 0.5  # a line scanner's pixels are only as square as its speed makes them
_MOST_FEATURES, _FAINTEST = 2000, 0.015
_DISTINCT = 0.85  # of the distance to the second-best match
_TOLERANCE_PX = 3.0
_FEWEST, _PLENTY = 10, 30  # features that agree

_Features = tuple[np.ndarray, np.ndarray]  # (n, 2) places, (n, 128) descriptors


def match_features(fixed: np.ndarray, moving: np.ndarray) -> np.ndarray | None:
    """From `moving`'s (x, y, 1) to `fixed`'s, within a few pixels. None if little matches."""
    target, best, most = _features(fixed), None, _FEWEST - 1
    tolerance = _TOLERANCE_PX * max(1, max(fixed.shape) / _LONGEST)
    for stretch in _STRETCHES:
        for is_mirrored in (False, True):
            found, count = _fit(_features(moving, stretch, is_mirrored), target, tolerance)
            if count > most:
                best, most = found, count
        if most >= _PLENTY:
            break
    return best


def _features(picture: np.ndarray, stretch: float = 1.0, is_mirrored: bool = False) -> _Features:
    own = np.array(picture.shape[::-1])
    size = own * (stretch, 1)
    size = np.ceil(size * np.clip(size.max(), _SHORTEST, _LONGEST) / size.max()).astype(int)
    how = cv2.INTER_AREA if (size < own).any() else cv2.INTER_CUBIC
    resized = cv2.resize(picture, size.tolist(), interpolation=how).clip(0)
    # The root brings out the shadows, and the quantile ignores glints.
    grey = cv2.convertScaleAbs(np.sqrt(resized / (np.quantile(resized, 0.99) + 1e-30)), alpha=240)
    sift = cv2.SIFT.create(_MOST_FEATURES, contrastThreshold=_FAINTEST)
    points, descriptors = sift.detectAndCompute(grey[:, ::-1].copy() if is_mirrored else grey, None)  # type: ignore[call-overload]
    places = np.array([point.pt for point in points]).reshape(-1, 2)
    if is_mirrored:
        places[:, 0] = size[0] - 1 - places[:, 0]
    return (places + 0.5) * own / size - 0.5, descriptors


def _fit(moving: _Features, fixed: _Features, tolerance: float) -> tuple[np.ndarray | None, int]:
    """The homography that most matches agree on, and at how many places they do."""
    if min(len(moving[0]), len(fixed[0])) < _FEWEST:
        return None, 0
    pairs = [
        (first.queryIdx, first.trainIdx)
        for first, second in cv2.BFMatcher().knnMatch(moving[1], fixed[1], 2)
        if first.distance < _DISTINCT * second.distance
    ]
    if len(pairs) < _FEWEST:
        return None, 0
    sources, targets = (
        features[0][n] for features, n in zip((moving, fixed), np.transpose(pairs), strict=True)
    )
    found, agrees = cv2.findHomography(sources, targets, cv2.RANSAC, tolerance, maxIters=5000)
    if found is None:
        return None, 0
    # Chance agrees on a homography that folds the picture onto a few places.
    places = (np.unique(each[agrees.ravel() > 0].round(), axis=0) for each in (sources, targets))
    return found, min(map(len, places))
