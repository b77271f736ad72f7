"""Matching pictures by where their edges lie, whatever the colour and blur of each."""

import cv2
import numpy as np
import scipy.fft

_SMOOTHING_PX = 1.2


def edge_field(image: np.ndarray) -> np.ndarray:
    """Complex gradients with the angle doubled, as an edge can have either sign in each colour."""
    smooth = cv2.GaussianBlur(np.asarray(image, np.float32), (0, 0), _SMOOTHING_PX)
    gradient = cv2.Sobel(smooth, cv2.CV_32F, 1, 0) + 1j * cv2.Sobel(smooth, cv2.CV_32F, 0, 1)
    return gradient * (gradient / (np.abs(gradient) + np.float32(1e-20)))


def edge_spectrum(field: np.ndarray, window: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The transform of an edge field under a window, at zero mean and unit energy."""
    centred = (field - (field * window).sum() / window.sum()) * window
    return scipy.fft.fft2(centred / (np.linalg.norm(centred) + np.float32(1e-20)), shape)


def correlation(fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """How well two spectra match at each shift, with no shift at the centre. 1 is perfect."""
    return scipy.fft.fftshift(scipy.fft.ifft2(moving * fixed.conj()).real)


def best_shift(scores: np.ndarray) -> tuple[np.ndarray, float]:
    """The sub-pixel (x, y) by which the moving picture lies off the fixed one, and its score."""
    row, column = np.unravel_index(scores.argmax(), scores.shape)
    shift = []
    for line, at in ((scores[row], column), (scores[:, column], row)):
        before, peak, after = line.take([at - 1, at, at + 1], mode="wrap")
        bend = min(before - 2 * peak + after, -1e-30)
        shift.append(at - len(line) // 2 + (before - after) / (2 * bend))
    return np.array(shift), float(scores[row, column])


def runner_up(scores: np.ndarray, beyond: int, within: int) -> float:
    """The best score in this range of distances from the peak."""
    centre = tuple(map(int, np.unravel_index(scores.argmax(), scores.shape)[::-1]))
    ring = cv2.circle(np.zeros(scores.shape, np.uint8), centre, within, (1,), cv2.FILLED)
    return cv2.minMaxLoc(scores, cv2.circle(ring, centre, beyond, (0,), cv2.FILLED))[1]
