from dataclasses import replace

import numpy as np
import pytest

from frontend.plain_sensor import SCALE, SHAPE, digitise, mean_counts, plain_calibration
from snapcube.errors import SnapcubeError
from snapcube.frontend import Frontend

CALIBRATION = plain_calibration()
FRONTEND = Frontend(CALIBRATION)
RAW = digitise(mean_counts(CALIBRATION))


def views(raw):
    return FRONTEND.process(raw).views


def with_pixel(value, dtype):
    raw = RAW.astype(dtype)
    raw[5, 7] = value
    return raw


@pytest.mark.parametrize(
    "same",
    [
        *(RAW.astype(dtype) for dtype in (">u2", "i2", "i4", "u8", "f4", "f8")),
        np.asfortranarray(RAW),
        RAW[::-1].copy()[::-1],
        RAW << 4,
        RAW * 16.0,
    ],
)
def test_the_same_counts_in_another_form_give_the_same_views(same):
    np.testing.assert_array_equal(views(same), views(RAW))


def test_a_shifted_frame_is_recognised_even_when_it_fits_twelve_bits():
    dim = digitise(np.random.default_rng(0).normal(70, 2, SHAPE))
    assert (dim << 4).max() < 4095
    np.testing.assert_array_equal(views(dim << 4), views(dim))


def test_a_round_constant_is_not_taken_for_shifted():
    np.testing.assert_array_equal(FRONTEND.check(np.full(SHAPE, 1600, np.uint16)), 1600)


def test_eight_bit_frames_are_the_top_eight_bits():
    error = (views((RAW >> 4).astype(np.uint8)) - views(RAW)) / SCALE
    assert np.abs(error).max() < 20
    assert abs(error.mean()) < 0.3


def test_eight_bit_frames_reach_black_and_saturation():
    assert not views(np.zeros(SHAPE, np.uint8)).any()
    assert FRONTEND.process(np.full(SHAPE, 255, np.uint8)).saturated[0].all()
    early = Frontend(replace(CALIBRATION, saturation=4010))
    assert early.process(np.full(SHAPE, 4010 >> 4, np.uint8)).saturated[0].all()


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (RAW[:-1], r"\(87, 110\).*\(88, 110\)"),
        (RAW.T, "shape"),
        (RAW[:0], "shape"),
        (np.stack([RAW] * 3, -1), "single-channel"),
        (None, "NumPy array"),
        ("frame.tif", "NumPy array"),
        (RAW > 0, "bool"),
        (RAW.astype(complex), "complex"),
        (RAW.astype(object), "object"),
        (with_pixel(np.nan, "f4"), "NaN"),
        (with_pixel(np.inf, "f8"), "infinity"),
        (with_pixel(-3, "i2"), "negative"),
        (with_pixel(4096, "u2"), "4096.*12 bits"),
        (with_pixel(2**16 + 5, "i8"), "12 bits"),
        (RAW << 2, "12 bits"),
        (RAW << 4 | RAW >> 8, "12 bits"),
        (RAW / 4095, "0 to 1"),
        (RAW & 0xFF0, "bit depth is unclear"),
    ],
)
def test_a_wrong_frame_is_refused_with_its_cause(raw, cause):
    with pytest.raises(SnapcubeError, match=cause) as caught:
        FRONTEND.process(raw)
    assert "\n" not in str(caught.value)
