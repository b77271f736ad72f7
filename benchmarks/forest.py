"""A real frame of a 5×5 filter array: the pattern left in its cube, its red edge, and a picture.

No dark or white frames were published with it. So black is taken to be the frame's lowest count,
the flat field to be even, and the cube is radiance, under sunlight.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure

from snapcube import Pipeline
from snapcube.calibration import Calibration, Layout, NoiseModel
from snapcube_calib.captures.imec import read_sensor_file
from snapcube_calib.steps.optics.filter_array import banded_optics, lit_bands

SHOWN_NM, DETAIL = (800, 730, 690), np.s_[300:450, 680:880]


def calibration_of(sensor, raw):
    nm, curves, area = sensor.wavelengths_nm, sensor.response, sensor.area
    optics = banded_optics(nm, curves, lit_bands(nm, curves), 0.008, sensor.pattern)
    box = [[area.x, area.y, area.width, area.height]]
    return Calibration(
        optics=optics,
        sensor_shape=raw.shape,
        bit_depth=8,
        layout=Layout((1, 1), np.array(box), pattern=sensor.pattern),
        scale=1 / 255,
        dark=raw.min(),
        noise=NoiseModel(0.5, 0.06),  # from the gain in the maker's file, at 8 bits
    )


def pattern_left(image, period):
    """The spread between the means at each place of the pattern, over the mean, in 60×60 areas."""
    rows, columns = (side // 60 for side in image.shape)
    detail = (image - cv2.blur(image, (period, period)))[: 60 * rows, : 60 * columns]
    places = detail.reshape(rows, -1, period, columns, 60 // period, period).mean((1, 4))
    return np.sqrt(places.var((1, 3)).mean()) / image.mean()


def draw(raw, cube, crowns, path):
    bands = np.stack([cube.band(nm) for nm in SHOWN_NM], -1)
    picture = (bands / np.quantile(bands[::8, ::8], 0.998)).clip(0, 1) ** 0.7
    figure = Figure((10, 6.2), 100, layout="constrained")
    axes = figure.subplot_mosaic("aab;aac;ddd", height_ratios=(1, 1, 1.1))
    axes["a"].imshow(picture)
    axes["b"].imshow(raw[DETAIL], cmap="gray", interpolation="nearest")
    axes["c"].imshow(picture[DETAIL], interpolation="nearest")
    titles = (
        "800, 730 and 690 nm as red, green and blue",
        "Part of the frame",
        "The same, in the cube",
    )
    for name, title in zip("abc", titles, strict=True):
        axes[name].set(title=title, xticks=[], yticks=[])
    axes["d"].plot(cube.wavelengths_nm, crowns, color="forestgreen", marker=".")
    axes["d"].set(xlabel="Wavelength, nm", ylabel="Sunlit crowns' radiance", ylim=(0, None))
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with nir_5x5.xml and nir_5x5_forest.png")
    parser.add_argument("--method")
    parser.add_argument("--picture", type=Path)
    args = parser.parse_args()
    sensor = read_sensor_file(args.folder / "nir_5x5.xml")
    raw = cv2.imread(str(args.folder / "nir_5x5_forest.png"), cv2.IMREAD_UNCHANGED)
    pipeline = Pipeline(calibration_of(sensor, raw), args.method)
    cube = pipeline.process(raw)
    left = [pattern_left(band, 5) for band in cube.data]
    crowns = cube.spectrum((bright := cube.band(800)) > np.quantile(bright, 0.8))
    edge = np.divide(*np.interp((780, 680), cube.wavelengths_nm, crowns))
    print(
        f"{pipeline.method}: the pattern is {pattern_left(raw.astype('f4'), 5):.1%} of the frame, "
        f"and {np.median(left):.2%} of the median band ({max(left):.2%} of the worst); the crowns "
        f"are {edge:.1f} times as bright at 780 nm as at 680"
    )
    if args.picture:
        draw(raw, cube, crowns, args.picture)


if __name__ == "__main__":
    main()
