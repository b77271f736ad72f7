"""Which bands a cube gets, where the user names none: those that the camera responds to."""

import numpy as np

from snapcube_calib.steps.optics.checks import SMALL_GAP_NM

# The ranges of the two priors. A camera that sees only the visible has better models there.
VISIBLE_NM, WIDEST_NM = (400, 700), (400, 1000)
USUAL_STEP_NM = 10
_SLACK_NM = USUAL_STEP_NM / 2
_INFRARED_SHARE = 0.1  # of a view's response; less is a leak
_PROBE_GAP_NM = 70
_FAINT = 0.02  # of a view's peak
_MARGIN_NM = 30  # so far past the filters, a spectrum still follows from what they read


def default_bands(nm: np.ndarray, span: tuple[float, float] = VISIBLE_NM) -> np.ndarray:
    """The sweep's own grid if it is about as fine as the usual one, or else steps of 10 nm.

    They stay within `span`, unless the sweep has little of the visible and was meant for more.
    """
    within = nm[(nm > span[0] - _SLACK_NM) & (nm < span[1] + _SLACK_NM)]
    ends = nm[[0, -1]]
    if len(within) > 1 and (span != VISIBLE_NM or np.ptp(within) >= 150):
        # A far wavelength is there to look for leaks; a near one carries the sweep to the limit.
        near = nm[(nm >= span[0] - SMALL_GAP_NM) & (nm <= span[1] + SMALL_GAP_NM)]
        nm, ends = within, near[[0, -1]].clip(*span)
    if len(nm) > 1 and 7 <= (step := np.diff(nm).min()) <= 12:
        places = (nm - nm[0]) / step
        if np.allclose(places, places.round(), atol=0.01):
            return nm[0] + step * np.arange(round(places[-1]) + 1)
    first, last = np.round(ends / USUAL_STEP_NM)
    return USUAL_STEP_NM * np.arange(first, last + 1)


def swept_span(nm: np.ndarray, response: np.ndarray) -> tuple[float, float]:
    """For a (C, len(nm)) response that was measured. Wavelengths past a wide gap look for leaks."""
    gaps = (np.diff(nm) > _PROBE_GAP_NM) & (nm[1:] > VISIBLE_NM[1] + _SLACK_NM)
    count = gaps.argmax() + 1 if gaps.any() else len(nm)
    if count < 2:
        return VISIBLE_NM
    nm, response = nm[:count], response[:, :count]
    light = response * np.gradient(nm)
    infrared = light[:, nm > VISIBLE_NM[1] + _SLACK_NM].sum(1)
    return _lit_span(nm, response) if any(infrared > _INFRARED_SHARE * light.sum(1)) else VISIBLE_NM


def tabled_span(nm: np.ndarray, response: np.ndarray) -> tuple[float, float]:
    """For curves from data sheets. Those leave out the filter that blocks the infrared, so a view
    is taken to see it only if its own passband reaches there."""
    for curve in response:
        past = (nm > nm[curve.argmax()]) & (curve < curve.max() / 2)
        if (nm[past][0] if past.any() else nm[-1]) > VISIBLE_NM[1] + USUAL_STEP_NM:
            return _lit_span(nm, response)
    return VISIBLE_NM


def _lit_span(nm: np.ndarray, response: np.ndarray) -> tuple[float, float]:
    """Where any view responds, with a margin. Light past the widest prior counts as a leak, unless
    a view peaks there; the cube then marks those bands as unknown."""
    lit, peaks = nm[(response >= _FAINT * response.max(1)[:, None]).any(0)], nm[response.argmax(1)]
    first = np.floor((lit[0] - _MARGIN_NM) / USUAL_STEP_NM) * USUAL_STEP_NM
    last = np.ceil((lit[-1] + _MARGIN_NM) / USUAL_STEP_NM) * USUAL_STEP_NM
    if peaks.min() >= WIDEST_NM[0]:
        first = max(first, WIDEST_NM[0])
    if peaks.max() <= WIDEST_NM[1]:
        last = min(last, WIDEST_NM[1])
    return max(first, nm[0]), min(last, nm[-1])
