"""The homography between two pictures of one flat scene, through unlike lenses and colours."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import scipy.fft
from scipy.signal.windows import gaussian, tukey

from snapcube.errors import SnapcubeError
from snapcube.frontend.edges import best_shift, correlation, edge_field, edge_spectrum, runner_up

_COARSE_SIDE = 192
_TURNS_DEGREES = np.arange(-9, 9.1, 1.5)
_AMBIGUOUS = 0.98  # of the best score
_TILES_PER_SIDE = 16
_RIM = 6  # pixels over which the filters feel the edge of the picture
_LOCAL_PX = 4.0  # contrast may differ between colours from one edge to the next
_LEAST_AGREEMENT = 0.5  # squared local correlation
_FEWEST_TILES = 12
_ALL, _SHIFT = np.eye(8), np.eye(8)[:, [2, 5]]  # which of a homography's terms may change
_BLOCKS_PER_SIDE = 4
_MOST_ITERATIONS, _SETTLED_PX = 20, 0.004
_WORST_RESIDUAL_PX, _WORST_ERROR_PX = 1.0, 0.5


@dataclass(frozen=True)
class Registration:
    homography: np.ndarray  # from (x, y, 1) in the moving picture to the fixed one
    points: np.ndarray  # (n, 2) centres of the tiles that matched, in the fixed picture
    residuals: np.ndarray  # (n, 2) pixels by which each still disagrees
    residual_px: float  # their median length
    error_px: float  # standard error of the homography, as an RMS over the whole picture

    def then(self, onward: "Registration") -> "Registration":
        """Onto the picture that `onward` lays this one's fixed picture over."""
        return replace(
            self,
            homography=onward.homography @ self.homography,
            points=transform(onward.homography, self.points),
            error_px=float(np.hypot(self.error_px, onward.error_px)),
        )


def register(
    fixed: np.ndarray,
    moving: np.ndarray,
    start: np.ndarray | None = None,
    known: tuple[np.ndarray, np.ndarray] | None = None,
    shift_only: bool = False,
) -> Registration:
    """Lay `moving` over `fixed`. With no homography to `start` from, it searches for one.

    `known` masks the pixels of each picture that were really seen. `shift_only` moves `start`
    and no more, which takes far less texture, and is all that a new distance changes.
    """
    pictures = [np.ascontiguousarray(picture, np.float32) for picture in (fixed, moving)]
    masks = [m.astype(np.float32) for m in known] if known else list(map(np.ones_like, pictures))
    levels: list[list[np.ndarray]] = [pictures + masks]
    while max(levels[-1][0].shape) > _COARSE_SIDE and min(levels[-1][0].shape) > 64:
        levels.append([cv2.pyrDown(image) for image in levels[-1]])
    halve = np.diag([0.5 ** (len(levels) - 1)] * 2 + [1])
    target, source = levels[-1][:2]
    matrix = np.eye(3) if start is None else halve @ start @ np.linalg.inv(halve)
    if start is None:
        matrix = _search(target, source, is_near=False)
    elif shift_only:
        laid = cv2.warpPerspective(
            source, matrix, target.shape[::-1], borderMode=cv2.BORDER_REPLICATE
        )
        matrix = _search(target, laid, is_near=True) @ matrix
    for depth, level in enumerate(reversed(levels)):
        if depth:
            matrix = np.diag([2, 2, 1]) @ matrix @ np.diag([0.5, 0.5, 1])
        found = _Refiner(level, _SHIFT if shift_only else _ALL).run(matrix)
        matrix = found.homography
    if found.residual_px > _WORST_RESIDUAL_PX:
        raise SnapcubeError(
            f"the views still disagree by {found.residual_px:.1f} pixels; show a flat, still "
            "scene at one distance"
        )
    if found.error_px > _WORST_ERROR_PX:
        raise _too_plain()
    return found


def transform(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Where (..., 2) points of (x, y) go."""
    mapped = points @ homography[:, :2].T + homography[:, 2]
    return mapped[..., :2] / mapped[..., 2:]


def band_pass(image: np.ndarray) -> np.ndarray:
    """The detail that every lens of an array passes, without its noise or its halo."""
    return cv2.GaussianBlur(image, (0, 0), 1.0) - cv2.GaussianBlur(image, (0, 0), 3.0)


def _too_plain() -> SnapcubeError:
    return SnapcubeError(
        "the views share too little detail; fill them with a lit, focused chart or textured scene"
    )


def _search(fixed: np.ndarray, moving: np.ndarray, is_near: bool) -> np.ndarray:
    """The best turn and shift; or the best shift, if the pictures are known to lie near."""
    sides = np.maximum(fixed.shape, moving.shape)
    shape = tuple(scipy.fft.next_fast_len(int(1.5 * side)) for side in sides)

    def spectrum(image: np.ndarray) -> np.ndarray:
        window = np.outer(*(tukey(side, 0.1) for side in image.shape)).astype(np.float32)
        return edge_spectrum(edge_field(image), window, shape)

    target, size, trials = spectrum(fixed), moving.shape[::-1], []
    for degrees in [0] if is_near else _TURNS_DEGREES:
        turn = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), float(degrees), 1)
        turned = cv2.warpAffine(moving, turn, size, None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
        trials.append((correlation(target, spectrum(turned)), turn))
    scores, turn = max(trials, key=lambda trial: trial[0].max())
    shift, score = best_shift(scores)
    if score > 0.3 and runner_up(scores, 4, max(shape)) > _AMBIGUOUS * score:
        raise SnapcubeError(
            "the pattern repeats, so several shifts fit; keep the whole chart in every view"
        )
    if is_near:  # or else a red object may pass for a blue one of the same shape
        nearness = np.outer(*(gaussian(side, side / 6, sym=False) for side in shape))
        shift = best_shift(scores * nearness)[0]
    turn[:, 2] -= shift
    return np.vstack([turn, [0, 0, 1]])


def _local_mean(image: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(image, (17, 17), _LOCAL_PX)


def _interior(mask: np.ndarray) -> np.ndarray:
    square = np.ones((2 * _RIM + 1,) * 2, np.uint8)
    return cv2.erode((mask > 0.9).view(np.uint8), square, None, (-1, -1), 1, cv2.BORDER_CONSTANT, 0)


class _Refiner:
    """Gauss-Newton steps on `moving = gain * fixed`, with a gain of either sign at each place."""

    def __init__(self, level: list[np.ndarray], terms: np.ndarray) -> None:
        fixed, moving, fixed_mask, moving_mask = level
        self._fixed, self._moving = (
            detail / (detail.std() + np.float32(1e-30))
            for detail in (band_pass(fixed), band_pass(moving))
        )
        self._masks = _interior(fixed_mask), _interior(moving_mask)
        self._power = _local_mean(self._fixed**2) + np.float32(1e-6)
        self._down, self._across = np.gradient(self._fixed)
        self._size = width, height = fixed.shape[::-1]
        self._tiles = tuple(max(2, min(_TILES_PER_SIDE, side // 10)) for side in self._size)
        axes = [
            (np.arange(n) + 0.5) * side / n - 0.5
            for n, side in zip(self._tiles, self._size, strict=True)
        ]
        self._points = np.stack(np.meshgrid(*axes), -1).reshape(-1, 2)
        self._half = half = max(width, height) / 2
        self._to_pixels = np.array([[half, 0, width / 2], [0, half, height / 2], [0, 0, 1]])
        x, y = transform(np.linalg.inv(self._to_pixels), self._points).T
        zero, one = np.zeros_like(x), np.ones_like(x)
        rows = (
            [x, y, one, zero, zero, zero, -x * x, -x * y],
            [zero] * 3 + [x, y, one, -x * y, -y * y],
        )
        self._jacobian = np.array(rows).transpose(2, 0, 1) @ terms  # (tiles, 2, terms)
        self._terms = terms
        self._blocks = (self._points * _BLOCKS_PER_SIDE // self._size).astype(int) @ (
            1,
            _BLOCKS_PER_SIDE,
        )

    def run(self, homography: np.ndarray) -> Registration:
        for _ in range(_MOST_ITERATIONS):
            information, pull = self._measure(homography)
            strength = np.trace(information, axis1=1, axis2=2)
            used = strength > 0.05 * np.quantile(strength, 0.95)
            if used.sum() < _FEWEST_TILES:
                raise _too_plain()
            step, residuals, error = self._fit(information[used], pull[used], used)
            change = np.eye(3) + np.append(self._terms @ step / self._half, 0).reshape(3, 3)
            change = self._to_pixels @ change @ np.linalg.inv(self._to_pixels)
            homography = np.linalg.solve(change, homography)
            moved = float(np.sqrt(np.mean(np.square(self._jacobian @ step).sum(1))))
            if moved < _SETTLED_PX:
                break
        residual = float(np.median(np.hypot(*residuals.T)))
        matrix = homography / homography[2, 2]
        return Registration(matrix, self._points[used], residuals, residual, max(error, moved))

    def _measure(self, homography: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each tile's normal equations for its own shift: (tiles, 2, 2) and (tiles, 2)."""
        # Linear, since the cubic kernel misplaces edges by up to 0.05 pixel.
        warped = cv2.warpPerspective(self._moving, homography, self._size)
        seen = cv2.warpPerspective(self._masks[1], homography, self._size, None, cv2.INTER_NEAREST)
        shared, power = _local_mean(warped * self._fixed), _local_mean(warped**2)
        gain = shared / self._power
        explained = gain * shared
        weight = (explained - np.float32(_LEAST_AGREEMENT) * power).clip(0) * (
            seen & self._masks[0]
        )
        weight /= (power + np.float32(0.05)) * (power - np.float32(0.95) * explained + 0.01)
        residual = gain * self._fixed - warped
        across, down = gain * self._across, gain * self._down
        x, y = weight * across, weight * down
        xx, xy, yy, xr, yr = (
            cv2.resize(image, self._tiles, interpolation=cv2.INTER_AREA).ravel().astype(float)
            for image in (x * across, x * down, y * down, x * residual, y * residual)
        )
        return np.array([[xx, xy], [xy, yy]]).transpose(2, 0, 1), np.stack([xr, yr], 1)

    def _fit(
        self, information: np.ndarray, pull: np.ndarray, used: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """The robust step, what each tile has left after it, and its standard error in pixels."""
        strength = np.trace(information, axis1=1, axis2=2)[:, None, None]
        # A tile with one straight edge says nothing about a shift along it.
        inverse = np.linalg.inv(information + 0.05 * strength * np.eye(2))
        jacobian = self._jacobian[used]
        normals = jacobian.transpose(0, 2, 1) @ information @ jacobian
        pulls, weights = np.einsum("tij,ti->tj", jacobian, pull), np.ones(len(pull))
        ridge = 1e-7 * np.trace(normals.sum(0)) * np.eye(pulls.shape[1])

        def solve(weights: np.ndarray) -> np.ndarray:
            return np.linalg.solve(np.tensordot(weights, normals, 1) + ridge, weights @ pulls)

        for _ in range(4):
            left = pull - np.einsum("tij,tj->ti", information, jacobian @ solve(weights))
            residuals = np.einsum("tij,tj->ti", inverse, left)
            lengths = np.hypot(*residuals.T)
            weights = 1 / (1 + (lengths / (2 * np.median(lengths) + 0.02)) ** 2)
        # A jackknife over parts of the picture, since neighbouring tiles share their errors.
        step, blocks = solve(weights), self._blocks[used]
        changes = np.array([solve(weights * (blocks != each)) - step for each in np.unique(blocks)])
        return (
            step,
            residuals,
            float(np.sqrt(np.square(self._jacobian @ changes.T).sum((1, 2)).mean())),
        )
