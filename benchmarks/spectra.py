"""What each camera's default method makes of known spectra: a chart, leaves and narrow lines.

python benchmarks/spectra.py [--cameras array rgb]
"""

import argparse
import warnings

import numpy as np
from accuracy import row

from snapcube import Pipeline
from snapcube.cameras import bundled_names, open_camera
from snapcube.evaluation import trials
from snapcube.metrics import delta_e, sam

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import colour
    from colour.quality import SDS_TCS
    from colour.quality.cfi2017 import load_TCS_CIE2017

NM = np.arange(400, 701, 10)
LIGHTS = {"Daylight": "D65", "Tungsten": "A", "LED": "LED-B3", "Fluorescent": "FL11"}
LINES_NM = 450, 530, 630
PATCH, GAP, INSET = 32, 8, 8
WHITE, BACKGROUND = 0.9, 0.03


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


def read_patches(pipeline, spectra, background, white=False):
    """Lay the spectra out six to a row, and read their middles. The last one may be the white."""
    optics, pitch = pipeline.camera.optics, PATCH + GAP
    rim, corners = optics.reach + 2 * GAP, [divmod(n, 6) for n in range(len(spectra))]
    shape = (corners[-1][0] + 1) * pitch + 2 * rim, 6 * pitch + 2 * rim
    scene = (background[:, None, None] * np.ones(shape)).astype(np.float32)
    for spectrum, (down, across) in zip(spectra, corners, strict=True):
        top, left = rim + down * pitch, rim + across * pitch
        scene[:, top : top + PATCH, left : left + PATCH] = spectrum[:, None, None]
    places, side = np.array(corners) * pitch + 2 * GAP + INSET, PATCH - 2 * INSET

    def reconstruct(views):
        if white:
            pipeline.take_white(views, f"{places[-1][1]},{places[-1][0]},{side},{side}", WHITE)
        return pipeline.reconstruct(views).data

    [(found, _)] = trials(reconstruct, optics, {"patches": scene})
    return np.array([found[:, y : y + side, x : x + side].mean((1, 2)) for y, x in places])


def under(light, optics, reflectances):
    """The radiances found, the true ones, and the reflectances found."""
    power = banded(colour.SDS_ILLUMINANTS[light])
    power /= power.max()
    lit, dark = np.vstack([reflectances, np.full(len(NM), WHITE)]) * power, BACKGROUND * power
    radiance = read_patches(Pipeline(optics), lit, dark)
    relative = Pipeline(optics, reflectance=True)
    return radiance[:-1], lit[:-1], read_patches(relative, lit, dark, white=True)[:-1]


def as_cube(spectra):
    return spectra.T[:, None].astype(np.float32)


def chart_cells(optics):
    truth = chart()
    for light in LIGHTS.values():
        radiance, lit, found = under(light, optics, truth)
        error = np.sqrt(np.mean((found - truth) ** 2, axis=1)).mean()
        difference = delta_e(as_cube(found), as_cube(truth), NM)
        yield f"{error:.3f}, {difference:.1f}, {sam(as_cube(radiance), as_cube(lit)):.2f}"


def leaf_cells(optics):
    truth = leaves()
    found = under("D65", optics, truth)[2]
    yield f"{np.sqrt(np.mean((found - truth) ** 2, axis=1)).mean():.3f}"
    for nm in (550, 670, 700):
        yield f"{found[:, nm == NM].mean():.2f} ({truth[:, nm == NM].mean():.2f})"


def line_cells(optics):
    lines = (np.array(LINES_NM)[:, None] == NM).astype(float)
    apart = np.zeros((2 * len(lines), len(NM)))
    apart[::2] = lines
    for spectrum in read_patches(Pipeline(optics), apart, np.zeros(len(NM)))[::2]:
        width = 10 * np.sum(spectrum >= spectrum.max() / 2)
        yield f"{NM[spectrum.argmax()]}, {width}, {spectrum.sum():.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", nargs="+", default=bundled_names())
    cameras = parser.parse_args().cameras
    tables = {
        chart_cells: list(LIGHTS),
        leaf_cells: [f"Error on {len(leaves())} leaves", "550 nm", "670 nm", "700 nm"],
        line_cells: [f"{nm} nm" for nm in LINES_NM],
    }
    for cells, titles in tables.items():
        row("Camera", *titles)
        print("|---" * (len(titles) + 1) + "|")
        for camera in cameras:
            row(f"`{camera}`", *cells(open_camera(camera).optics))
        print()


if __name__ == "__main__":
    main()
