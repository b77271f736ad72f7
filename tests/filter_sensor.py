"""A filter array with its maker's file, simulated with no code of the product's."""

import cv2
import numpy as np
import tifffile

FINE_NM = np.arange(400.0, 1001, 2)
BLACK, WHITE, ELECTRONS = 20, 800, 12


def listed(values, separator=", "):
    return separator.join(f"{value:.6g}" for value in values)


class FilterSensor:
    """Its filters cover `area`, which is x, y, width and height. Around that, pixels are bare."""

    def __init__(self, pattern=(4, 4), span=(460, 600), shape=(84, 104), area=None, seed=0):
        rng, count = np.random.default_rng(seed), pattern[0] * pattern[1]
        self.pattern, self.span, self.shape, self.rng = pattern, span, shape, rng
        self.area = x, y, width, height = area or (0, 0, *shape[::-1])
        self.peaks = np.linspace(*span, count).reshape(pattern)[::-1].ravel()
        half = 0.6 * (span[1] - span[0]) / count
        self.bare = sum(
            share / (1 + ((FINE_NM - order * self.peaks[:, None]) / half) ** 2)
            for order, share in ((1, 1), (0.8, 0.3))
        ) * rng.uniform(0.6, 1, (count, 1))
        self.blocking = 1e-4 + ((span[0] - 5 <= FINE_NM) & (span[1] + 5 >= FINE_NM))
        rows, columns = np.indices(shape) - np.reshape((y, x), (2, 1, 1))
        self.place = rows % pattern[0] * pattern[1] + columns % pattern[1]
        self.inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        self.window = np.s_[y : y + height, x : x + width]

    def light(self, reflectance, nm, lamp=(FINE_NM / 600) ** 2):
        """Counts above dark, from (B, H, W) or (B,) reflectances."""
        to_fine = np.array([np.interp(FINE_NM, nm, unit) for unit in np.eye(len(nm))])
        weights = self.bare * self.blocking * lamp @ to_fine.T
        weights *= WHITE / weights.sum(1).max()
        scene = reflectance if reflectance.ndim == 3 else reflectance[:, None, None]
        seen = (np.moveaxis(weights[self.place], -1, 0) * scene).sum(0)
        return np.where(self.inside, seen, 3 * WHITE * scene.mean(0))

    def white(self):
        return self.light(np.ones(2), [400, 1000])

    def expose(self, light):
        counts = self.rng.poisson(light * ELECTRONS) / ELECTRONS
        return np.rint(counts + self.rng.normal(BLACK, 1, light.shape)).clip(0, 1023).astype("u2")

    def record(self, folder, keys="sensor: sensor.xml\n", cut=np.s_[:, :], readout=None, layout=1):
        """What an owner has."""
        for name, light in (("dark", 0 * self.white()), ("white", self.white())):
            (folder / name).mkdir(parents=True)
            frames = np.array([self.expose(light)[cut] for _ in range(8)])
            metadata = {"readout": readout} if readout else {}
            tifffile.imwrite(folder / name / "0.tif", frames, metadata=metadata)
        (folder / "sensor.xml").write_text(self.xml(layout))
        (folder / "camera.yaml").write_text(keys)
        return folder

    def xml(self, layout=1):
        """Layouts 0, 1 and 3 are imec's, from the oldest. Bands are listed last to first."""

        def curve(tag, values):
            head = f'<{tag} nr_elements="{len(values)}"'
            if layout == 3:
                return f'{head} values="{listed(values, " ")}"/>'
            return (
                f"{head}>{listed(values) if layout else f'<data>{listed(values)}</data>'}</{tag}>"
            )

        def tags(**values):
            return "".join(f"<{name}>{value}</{name}>" for name, value in values.items())

        index, response = (
            ("index", "response") if layout else ("pattern_position_index", "response_composition")
        )
        bands = "".join(
            f'<band {index}="{n}">{curve(response, self.bare[n])}</band>'
            for n in reversed(range(len(self.bare)))
        )
        x, y, width, height = self.area
        zone = tags(
            filter_area=tags(offset_x=x, offset_y=y, width=width, height=height),
            pattern_width=self.pattern[1], pattern_height=self.pattern[0],
            filter_width=1, filter_height=1, bands=bands,
        )  # fmt: skip
        size, ends = self.shape, tags(wavelength_start_nm=400, wavelength_end_nm=1000)
        if layout == 0:
            info = tags(measurement_range_start_nm=400, measurement_range_end_nm=1000)
            rest = tags(
                calibration_info=info,
                rejection_filter=ends + curve("filter_response", self.blocking),
            )
            body = tags(sensor_info=tags(width=size[1], height=size[0], input_bpp=10))
            body += f'<filter_info layout="MOSAIC">{zone}{rest}</filter_info>'
        else:
            sensor = tags(width=size[1], height=size[0])
            info = tags(wavelength_range_start_nm=400, wavelength_range_end_nm=1000, bit_depth=10)
            if layout == 3:
                sensor = tags(width_px=size[1], height_px=size[0], bit_depth=10)
                info = ends = curve("sample_points_nm", FINE_NM)
            zones = f'<filter_zone layout="MOSAIC">{zone}</filter_zone>'
            part = tags(optical_component=ends + curve("response", self.blocking))
            body = tags(
                sensor_info=sensor,
                filter_info=tags(calibration_info=info, filter_zones=zones),
                system_info=tags(optical_components=part),
            )
        return f'<?xml version="1.0" encoding="utf-8"?>\n{tags(sensor_calibration=body)}'

    def scene(self):
        """(B, H, W) reflectances: soft patches of smooth spectra under a texture; and the bands."""
        rng, nm = np.random.default_rng(5), np.arange(self.span[0], self.span[1] + 1, 10.0)
        waves = np.cos(np.outer(np.linspace(0, np.pi, len(nm)), np.arange(1, 4)))
        colours = cv2.resize(rng.uniform(-0.13, 0.13, (4, 5, 3)), self.shape[::-1], None, 0, 0, 0)
        shade = cv2.GaussianBlur(rng.uniform(0, 2, self.shape), (0, 0), 2.5)
        colours = cv2.GaussianBlur(colours, (0, 0), 1.5)
        return (0.45 + np.moveaxis(colours @ waves.T, -1, 0)) * shade, nm
