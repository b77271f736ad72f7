"""Dark, flat and bad-pixel maps, the layout and the noise model."""

import math
from dataclasses import astuple, replace

import cv2
import numpy as np

from snapcube.calibration import Calibration, Layout, NoiseModel
from snapcube.calibration.fields import Shape
from snapcube.core.errors import SnapcubeError, about
from snapcube.exposure import exposure_ratio
from snapcube.formats.frames import FRAME_SUFFIXES
from snapcube.frontend.correction.bad_pixels import plan_repairs
from snapcube.optics import lens_optics
from snapcube.optics.filter_array.optics import FilterArrayOptics
from snapcube.optics.mosaic import Cell
from snapcube.references.frames import Exposure
from snapcube_calib.captures.folder import Captures, Shot, settings_of
from snapcube_calib.findings import Findings
from snapcube_calib.steps.sensor import bayer, filter_area
from snapcube_calib.steps.sensor.layout import find_layout, lit_pixels
from snapcube_calib.steps.sensor.noise import Stack, counts_below_zero, fit_noise, read_noise

ENOUGH_FRAMES = 8
_LINEAR_SHARE = 0.98  # of saturation; sensors bend just below it
_DEAD_OR_BRIGHT = 0.3  # how far a pixel's sensitivity may be from its neighbours'
_MOST_BAD = 0.01
_MOST_CLIPPED_COUNTS = 1.5  # that every pixel of a sweep may lose
_HEADROOM = 0.9  # a scene of 1 fills this much of the brightest view's range


def clipping_level(calibration: Calibration) -> float:
    return _LINEAR_SHARE * calibration.saturation


def scale_for(calibration: Calibration) -> float:
    """For optics whose brightest pixel reads 1 on white."""
    black = float(np.median(calibration.dark[::7, ::7]))
    return 1 / (_HEADROOM * (calibration.saturation - black))


def is_coded(captures: Captures, base: Calibration | None) -> bool:
    return bool(captures.description.mask or (base and base.optics.mask is not None))


def mean_frame(captures: Captures, shots: list[Shot], calibration: Calibration) -> np.ndarray:
    """A pixel that clips in any frame stays clipped, since a flickering lamp would hide it."""
    stack = Stack(captures.all_frames(shots))
    stack.mean[stack.highest >= clipping_level(calibration)] = calibration.saturation
    return stack.mean


def repaired(image: np.ndarray, usable: np.ndarray, cell: Cell | None = None) -> np.ndarray:
    """A float32 copy, with the other pixels filled in as the frontend fills them."""
    repairs, image = plan_repairs(usable, cell), image.astype(np.float32, order="C")
    image.put(repairs.targets, (image.take(repairs.sources) * repairs.weights).sum(1))
    return image


def measure_sensor(captures: Captures, base: Calibration | None, findings: Findings) -> Calibration:
    """`base` with whatever dark and flat frames there are. A new one has stand-in optics."""
    calibration, description = base, captures.description
    if calibration and description.saturation:
        calibration = replace(calibration, saturation=description.saturation)
    if shots := captures.shots("dark"):
        dark = Stack(captures.all_frames(shots))
        calibration = calibration or _blank(captures, dark.mean.shape)
        with about(shots[0].path.parent):
            calibration = _with_dark(calibration, dark)
            # Guided capture checks the dark frames before there is a sweep.
            stack = captures.file("psf", FRAME_SUFFIXES)
            is_given = base or description.psf or description.mask or stack or captures.pattern
            _check_black(dark, calibration, bool(captures.shots("psf") or not is_given), findings)
        calibration = _at_settings(calibration, settings_of(shots[0], description))
        _count_frames("dark", dark, findings)
    assert calibration is not None
    if (shots := captures.shots("flat") if base else captures.flat_shots()) and is_coded(
        captures, base
    ):
        findings.advice.append("The flat frames were not used: a measured mask holds the shading.")
    elif shots:
        flat = Stack(captures.all_frames(shots), math.lcm(*calibration.layout.period))
        _check_gain(shots[0], captures, calibration)
        with about(shots[0].path.parent):
            calibration = _with_flat(calibration, flat, captures, base is None, findings)
        _count_frames("flat", flat, findings)
    if (share := calibration.bad_pixels.mean()) > _MOST_BAD and findings.measured:
        findings.advice.append(
            f"{share:.1%} of the pixels are bad. Clean the sensor, shorten the exposure, and "
            "capture the dark and flat frames again."
        )
    return calibration


def _blank(captures: Captures, shape: Shape) -> Calibration:
    description = captures.description
    assert description.layout and captures.bit_depth
    with about(captures.description_path):
        layout = Layout.even(description.layout, shape, description.mosaic)
        if captures.pattern:
            layout = filter_area.filter_layout(captures, shape)
        elif description.boxes:
            layout = replace(layout, boxes=np.array([astuple(box) for box in description.boxes]))
        nm, ones, noise = np.array([550]), np.ones((layout.views, 1)), np.zeros(1)
        return Calibration(
            optics=FilterArrayOptics(nm, ones, noise, layout.pattern)
            if layout.pattern
            else lens_optics(nm, ones, ones[..., None, None], noise),
            sensor_shape=shape,
            bit_depth=captures.bit_depth,
            saturation=description.saturation or 2**captures.bit_depth - 1,
            layout=layout,
            scale=1.0,
        )


def _at_settings(calibration: Calibration, settings: Exposure) -> Calibration:
    """The dark frames' settings become the calibration's, and its references follow."""
    white, noise = calibration.white_reference, calibration.noise
    amplified = exposure_ratio(Exposure(gain_db=settings.gain_db), calibration)
    return replace(
        calibration,
        exposure_us=settings.exposure_us or calibration.exposure_us,
        gain_db=calibration.gain_db if settings.gain_db is None else settings.gain_db,
        white_reference=None if white is None else white * exposure_ratio(settings, calibration),
        noise=replace(noise, shot=noise.shot * amplified),
    )


def _check_gain(shot: Shot, captures: Captures, calibration: Calibration) -> None:
    gain_db = settings_of(shot, captures.description).gain_db
    if gain_db is not None and abs(gain_db - calibration.gain_db) > 0.2:
        raise SnapcubeError(
            f"{shot.path} has a gain of {gain_db:g} dB, but the dark frames have "
            f"{calibration.gain_db:g} dB; capture both at one gain"
        )


def _count_frames(step: str, stack: Stack, findings: Findings) -> None:
    findings.measured.append(step)
    if not stack.varies or stack.count < ENOUGH_FRAMES:
        harm = "adds noise to every cube" if stack.varies else "gives only a rough noise model"
        findings.advice.append(
            f"Capture 16 {step} frames: having {stack.count if stack.varies else 1} {harm}."
        )


def _spread(values: np.ndarray) -> float:
    """A standard deviation that outliers do not move."""
    return float(np.diff(np.quantile(values, (0.16, 0.84)))[0] / 2)


def _with_dark(calibration: Calibration, dark: Stack) -> Calibration:
    smooth, read = cv2.medianBlur(dark.mean, 5), read_noise(dark)
    low, high = np.quantile(smooth[::4, ::4], (0.02, 0.98))
    if high > 0.25 * calibration.saturation or high - low > 0.03 * calibration.saturation:
        raise SnapcubeError(f"the frames reach {high:.0f} counts, so light got in; cap the lens")
    excess = dark.mean - smooth
    limit = max(10 * _spread(excess[::3, ::3]), 0.005 * calibration.saturation)
    blinking = dark.highest - dark.lowest > max(20 * read, limit)
    return replace(
        calibration,
        dark=dark.mean,
        bad_pixels=calibration.bad_pixels | (np.abs(excess) > limit) | blinking,
        noise=NoiseModel(read, calibration.noise.shot),
    )


def _check_black(dark: Stack, calibration: Calibration, is_swept: bool, findings: Findings) -> None:
    """A black level below zero takes as many counts from every pixel: all of a PSF's halo."""
    lost = counts_below_zero(dark)
    # At 8 bits, the noise may be too small to show above a black level that is zero.
    if calibration.bit_depth > 8 and (np.isinf(lost) or (is_swept and lost > _MOST_CLIPPED_COUNTS)):
        amount = "an unknown number of" if np.isinf(lost) else f"about {lost:.0f}"
        raise SnapcubeError(
            f"the frames are clipped at zero, so every pixel loses {amount} counts; raise the "
            "camera's black level, and capture everything again with nothing subtracted"
        )
    if (dark.lowest[::4, ::4] == 0).mean() > 0.2:
        findings.advice.append(
            "Dark frames are clipped at zero, which biases the dimmest light. Raise the camera's "
            "black level, and capture everything again."
        )


def _with_flat(
    calibration: Calibration, flat: Stack, captures: Captures, is_new: bool, findings: Findings
) -> Calibration:
    signal, layout = flat.mean - calibration.dark, calibration.layout
    dimmest = max(0.02 * calibration.saturation, 5 * calibration.noise.read)
    if np.quantile(signal[::3, ::3], 0.98) < dimmest:
        raise SnapcubeError(
            "the frames are nearly black; uncap the lens, and light a white surface"
        )
    if layout.pattern:
        smooth = cv2.medianBlur(filter_area.evened(signal, layout), 3)
    else:
        smooth = cv2.medianBlur(bayer.evened(signal, layout.mosaic), 3)
    if is_new and not (captures.description.boxes or layout.pattern):
        found, lit = find_layout(smooth, layout.grid)
        layout = replace(layout, boxes=found.boxes)
    else:
        lit = lit_pixels(smooth, layout)
    # Along a seam, the median may belong to the neighbour.
    for _, plane in layout.planes:
        smooth[plane] = cv2.medianBlur(np.ascontiguousarray(signal[plane]), 5)
    odd = lit & (np.abs(signal - smooth) > _DEAD_OR_BRIGHT * np.abs(smooth) + dimmest / 4)
    bad = calibration.bad_pixels | odd
    clipped = (flat.highest >= clipping_level(calibration)) & lit & ~bad
    if clipped.sum() > 0.001 * lit.sum():
        raise SnapcubeError(
            f"{clipped.sum() / lit.sum():.1%} of the field is saturated; dim the light, or shorten "
            "the exposure"
        )
    bad |= clipped
    usable, shading, levels = lit & ~bad, np.zeros_like(signal), []
    for view in range(layout.views):
        light, good, old = (
            layout.of_view(view, each) for each in (signal, usable, calibration.flat)
        )
        if not good.any() or (level := float(np.median(light[good]))) < dimmest:
            raise SnapcubeError(
                f"{layout.view_name} {view} is nearly black; use a light "
                "with more of its colour, or check layout"
            )
        # The light is never white, so a view's level stays in its response, not in its flat.
        levels.append(level / float(np.median(old[good])))
    for view, plane in layout.planes:
        _check_even(smooth[plane], usable[plane], view)
    noise, findings.transfer = fit_noise(flat, calibration.dark, usable, calibration.noise.read)
    for view, plane in layout.planes:
        light = _denoised(signal[plane], smooth[plane], usable[plane], noise, flat.count)
        shading[plane] = (light / levels[view]).clip(0) * lit[plane]
    findings.flat_levels = np.array(levels)
    if min(levels) < 0.08 * calibration.saturation:
        findings.advice.append(
            f"The flat field of view {np.argmin(levels)} reads only {min(levels):.0f} counts. "
            "Capture it again with more light in that view's colour, or with more frames."
        )
    gains = np.mean(levels) / findings.flat_levels if is_new else calibration.white_balance
    return replace(
        calibration, layout=layout, flat=shading, bad_pixels=bad, noise=noise, white_balance=gains
    )


def _check_even(smooth: np.ndarray, good: np.ndarray, view: int) -> None:
    """Texture in a flat field would be printed, in negative, on every cube."""
    side = max(3, min(smooth.shape) // 8) | 1
    weights = good.astype(np.float32)
    around = cv2.blur(smooth * weights, (side, side))[good] / cv2.blur(weights, (side, side))[good]
    if np.quantile(np.abs(smooth[good][::7] / around[::7] - 1), 0.85) > 0.1:
        raise SnapcubeError(
            f"sub-image {view} shows a pattern or seams; fill the view with a plain white surface, "
            "and check layout"
        )


def _denoised(
    signal: np.ndarray, smooth: np.ndarray, good: np.ndarray, noise: NoiseModel, frames: int
) -> np.ndarray:
    """Keep as much of each pixel's difference from its neighbours as is not noise."""
    detail = signal - smooth
    variance = (noise.read**2 + noise.shot * float(np.median(signal[good]))) / frames
    share = max(0.0, 1 - variance / max(_spread(detail[good]) ** 2, 1e-12))
    return np.where(np.abs(detail) > 5 * variance**0.5, signal, smooth + np.float32(share) * detail)
