"""What each camera's default method makes of known spectra: a chart, leaves and narrow lines.

python benchmarks/spectra.py [--cameras array rgb]
"""

import argparse
import warnings
from typing import NamedTuple

import numpy as np
from accuracy import row

from snapcube import Pipeline
from snapcube.cameras import open_camera
from snapcube.metrics import delta_e, sam
from snapcube.optics import render
from snapcube.sources.simulated import expose

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import colour
    from colour.quality import SDS_TCS
    from colour.quality.cfi2017 import load_TCS_CIE2017

NM = np.arange(400, 701, 10)
LIGHTS = {"Daylight": "D65", "Tungsten": "A", "LED": "LED-B3", "Fluorescent": "FL11"}
LINES_NM = 450, 530, 630
OTHER_LIGHTS = "D50", "FL2", "LED-B1", "LED-V1"
MARGIN, WHITE = 16, 0.9


def banded(distribution):
    """Each band is the mean over its 10 nm, so that no line falls between samples."""
    fine = np.arange(395, 706)
    values = np.interp(fine, distribution.wavelengths, distribution.values)
    return np.array([values[np.abs(fine - nm) <= 5].mean() for nm in NM])


def chart():
    return np.array(
        [banded(patch) for patch in colour.SDS_COLOURCHECKERS["babel_average"].values()]
    )


def leaves():
    """CIE's leaf green, and the colour evaluation samples that are green with a red edge."""
    samples = load_TCS_CIE2017(colour.SpectralShape(380, 780, 5)).to_sds()
    leafy = [s for s in samples if s[550] > 1.3 * max(s[480], s[670]) and s[750] > 2.5 * s[670]]
    return np.array([banded(sample) for sample in [SDS_TCS["CIE 1995"]["TCS14"], *leafy]])


class Setting(NamedTuple):
    patch: int = 32  # pixels, as is the gap between patches
    gap: int = 8
    background: float = 0.03
    is_raw: bool = False  # through a sensor's counts
    is_whole: bool = False  # the white is a frame of its own, which it fills


USUAL = Setting()


def read_patches(pipeline, spectra, background, white=False, setting=USUAL):
    """Lay the spectra out six to a row, and read their middles. The last one may be the white."""
    optics, patch, pitch = pipeline.camera.optics, setting.patch, setting.patch + setting.gap
    rim, corners = optics.reach + MARGIN, [divmod(n, 6) for n in range(len(spectra))]
    shape = (corners[-1][0] + 1) * pitch + 2 * rim, 6 * pitch + 2 * rim
    scene = (background[:, None, None] * np.ones(shape)).astype(np.float32)
    for spectrum, (down, across) in zip(spectra, corners, strict=True):
        top, left = rim + down * pitch, rim + across * pitch
        scene[:, top : top + patch, left : left + patch] = spectrum[:, None, None]
    places, side = np.array(corners) * pitch + MARGIN + patch // 4, patch // 2
    rng = np.random.default_rng(0)

    def film(scene):
        views = render(optics, scene)
        if not setting.is_raw:
            noise = rng.standard_normal(views.shape, np.float32)
            return views + optics.noise_sigma[:, None, None] * noise
        sensor = np.multiply(optics.aperture_grid, views.shape[1:]).tolist()
        return expose(pipeline.camera.calibration(tuple(sensor)), views.clip(0), rng)

    frame = film(scene)
    if white and setting.is_whole:
        scene[:] = spectra[-1][:, None, None]
        pipeline.take_white(film(scene), level=WHITE)
    elif white:
        pipeline.take_white(frame, f"{places[-1][1]},{places[-1][0]},{side},{side}", WHITE)
    found = (pipeline.process if setting.is_raw else pipeline.reconstruct)(frame).data
    return np.array([found[:, y : y + side, x : x + side].mean((1, 2)) for y, x in places])


def lit_by(light, reflectances, setting=USUAL):
    """The radiances of the patches and then the white, and the background's."""
    power = banded(colour.SDS_ILLUMINANTS[light])
    power /= power.max()
    return np.vstack([reflectances, np.full(len(NM), WHITE)]) * power, setting.background * power


def reflectances_under(light, camera, truth, setting=USUAL):
    pipeline = Pipeline(camera if setting.is_raw else open_camera(camera).optics, reflectance=True)
    return read_patches(pipeline, *lit_by(light, truth, setting), True, setting)[:-1]


def as_cube(spectra):
    return spectra.T[:, None].astype(np.float32)


def chart_cells(camera):
    truth = chart()
    for light in LIGHTS.values():
        found, (lit, dark) = reflectances_under(light, camera, truth), lit_by(light, truth)
        radiance = read_patches(Pipeline(open_camera(camera).optics), lit, dark)
        error = np.sqrt(np.mean((found - truth) ** 2, axis=1)).mean()
        difference = delta_e(as_cube(found), as_cube(truth), NM)
        yield f"{error:.3f}, {difference:.1f}, {sam(as_cube(radiance[:-1]), as_cube(lit[:-1])):.2f}"


def leaf_cells(camera):
    truth = leaves()
    found = reflectances_under("D65", camera, truth)
    yield f"{np.sqrt(np.mean((found - truth) ** 2, axis=1)).mean():.3f}"
    for nm in (550, 670, 700):
        yield f"{found[:, nm == NM].mean():.2f} ({truth[:, nm == NM].mean():.2f})"


def line_cells(camera):
    optics = open_camera(camera).optics
    lines = (np.array(LINES_NM)[:, None] == NM).astype(float)
    apart = np.zeros((2 * len(lines), len(NM)))
    apart[::2] = lines
    for spectrum in read_patches(Pipeline(optics), apart, np.zeros(len(NM)))[::2]:
        width = 10 * np.sum(spectrum >= spectrum.max() / 2)
        yield f"{NM[spectrum.argmax()]}, {width}, {spectrum.sum():.2f}"


def setting_cells(camera):
    """The mean ΔE of four lights, and the worst, where the scene or the white is another."""
    others = np.array([banded(sample) for sample in SDS_TCS["CIE 1995"].values()])
    for truth, lights, setting in (
        (chart(), OTHER_LIGHTS, USUAL),
        (others, LIGHTS.values(), Setting(patch=20, gap=4, background=0.2)),
        (chart(), LIGHTS.values(), Setting(is_raw=True)),
        (chart(), LIGHTS.values(), Setting(is_whole=True)),
    ):
        found = (reflectances_under(light, camera, truth, setting) for light in lights)
        differences = [delta_e(as_cube(each), as_cube(truth), NM) for each in found]
        yield f"{np.mean(differences):.1f}, {max(differences):.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cameras", nargs="+", default=["array", "cassi", "lens", "lens_rgb", "rgb"]
    )
    cameras = parser.parse_args().cameras
    tables = {
        chart_cells: list(LIGHTS),
        setting_cells: ["Other lamps", "Another chart", "Raw frames", "Whole-field white"],
        leaf_cells: [f"Error on {len(leaves())} leaves", "550 nm", "670 nm", "700 nm"],
        line_cells: [f"{nm} nm" for nm in LINES_NM],
    }
    for cells, titles in tables.items():
        row("Camera", *titles)
        print("|---" * (len(titles) + 1) + "|")
        for camera in cameras:
            row(f"`{camera}`", *cells(camera))
        print()


if __name__ == "__main__":
    main()
