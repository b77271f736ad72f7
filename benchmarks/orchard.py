"""An NDVI map from a real five-band camera: orchard.py FRAMES PICTURE

FRAMES holds orchard.png and panel.png, each a MicaSense RedEdge's five frames side by side, in 12
bits and at one exposure. No dark or flat frames were published, so even ones stand in for them: the
flat reads what the panel does in each view, and its light is taken to be 5500 K.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure

from snapcube import Cube, Pipeline
from snapcube.optics.array.filters import passbands
from snapcube_calib.build import calibrate_folder

CENTRES_NM, WIDTHS_NM = (475, 560, 668, 717, 840), (20, 20, 10, 10, 40)
PANEL, PANEL_IN_EVERY_VIEW = "335,245,50,50", np.s_[250:300, 335:385]
PANEL_LEVEL = 0.67  # assumed, in every band


def write_captures(folder: Path, chart: np.ndarray, panel: np.ndarray) -> None:
    levels = [view[PANEL_IN_EVERY_VIEW].mean() for view in np.hsplit(panel, 5)]
    flat, rng = np.repeat(levels, chart.shape[1] // 5), np.random.default_rng(0)
    for name, level, noise in ("dark", 2, 1), ("flat", flat, 12):
        (folder / name).mkdir()
        for index in range(4):
            frame = rng.normal(level, noise, chart.shape).clip(0).round().astype(np.uint16)
            cv2.imwrite(str(folder / name / f"{index}.tif"), frame)
    cv2.imwrite(str(folder / "chart.tif"), chart)
    nm = np.arange(400.0, 1001, 2)
    table = np.c_[nm, passbands(nm, CENTRES_NM, WIDTHS_NM).T]
    np.savetxt(folder / "response.csv", table, "%.5f", ",")
    keys = "layout: 1x5\nbit_depth: 12\npsf: ideal\nflat_light: 5500 K\n"
    (folder / "camera.yaml").write_text(keys)


def draw(cube: Cube, path: Path) -> None:
    red, infrared = cube.band(670), cube.band(800)
    ndvi = (infrared - red) / (infrared + red + 1e-6)
    figure = Figure((13, 3.5), 110, layout="constrained")
    picture, index, spectra = figure.subplots(1, 3, width_ratios=(1, 1.1, 0.9))
    picture.imshow(cube.rgb(0.4))
    picture.set(title="sRGB", xticks=[], yticks=[])
    figure.colorbar(index.imshow(ndvi, cmap="RdYlGn", vmin=0, vmax=1))
    index.set(title="NDVI", xticks=[], yticks=[])
    for name, region, ink in ("trees", ndvi > 0.75, "#009E73"), ("soil", ndvi < 0.25, "#D55E00"):
        spectra.plot(cube.wavelengths_nm, cube.spectrum(region), color=ink, label=name)
    spectra.vlines(CENTRES_NM, 0, 1, "grey", ":", label="filters")
    spectra.set(title="Mean reflectance", xlabel="Wavelength, nm", ylim=(0, 0.6))
    spectra.legend(loc="upper left")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--method")
    args = parser.parse_args()
    orchard, panel = (
        cv2.imread(str(args.frames / f"{name}.png"), cv2.IMREAD_UNCHANGED)
        for name in ("orchard", "panel")
    )
    with tempfile.TemporaryDirectory() as folder:
        write_captures(Path(folder), orchard, panel)
        calibration, _ = calibrate_folder(Path(folder), method="linear")
    pipeline = Pipeline(calibration, args.method, reflectance=True)
    pipeline.take_white(panel, PANEL, PANEL_LEVEL)
    cube = pipeline.process(orchard)
    print(f"{cube} by {pipeline.method}; {cube.invalid_fraction:.1%} invalid; {sorted(cube.flags)}")
    draw(cube, args.picture)


if __name__ == "__main__":
    main()
