"""The logged regions' latest readings and the classes' areas, for the status and the metrics."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import astuple
from typing import Any

from prometheus_client.core import GaugeMetricFamily, Metric

from snapcube.core.errors import SnapcubeError
from snapcube.service.loop.region_log import RegionLogger
from snapcube.service.loop.stages import Loop

_FAMILIES = {
    "region_spectrum": ("A region's mean", ["region", "quantity", "wavelength_nm"]),
    "region_interval": ("Its 90% interval", ["region", "quantity", "wavelength_nm", "end"]),
    "region_index": ("The mean of an index in a region", ["region", "index"]),
    "region_valid_pixels": ("The pixels that count in a region", ["region"]),
    "region_class_pixels": ("A class's area in a region", ["region", "class"]),
    "class_pixels": ("A class's area in the whole cube", ["class"]),
}


def log_status(logger: RegionLogger) -> dict[str, Any]:
    if (log := logger.log) is None:
        return {"on": False, **logger.counts}
    status: dict[str, Any] = {
        "on": log.is_on,
        "file": log.path and str(log.path),
        "frames": log.frames,
    }
    if log.is_on:
        status["regions"] = {name: astuple(box) for name, box in log.regions.regions.items()}
        status["indices"] = [index.name for index in log.regions.indices]
    if latest := log.latest:
        status["timestamp"], status["quantity"] = latest.timestamp, latest.quantity
        status["latest"] = [
            {
                "name": each.name,
                "mean": _number(each.spectrum.mean()),
                "indices": [(name, _number(value)) for name, value in each.indices.items()],
            }
            for each in latest.readings
        ]
    return status | logger.counts


def _number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None  # JSON has no NaN


def reading_metrics(loop: Loop) -> Iterator[Metric]:
    families = {
        name: GaugeMetricFamily(f"snapcube_{name}", about, labels=labels)
        for name, (about, labels) in _FAMILIES.items()
    }
    for name, labels, value in (*_region_samples(loop.region_logger), *_class_samples(loop)):
        if value is not None:
            families[name].add_metric(labels, value)
    yield from (family for family in families.values() if family.samples)


def _region_samples(logger: RegionLogger) -> Iterator[tuple[str, list[str], float]]:
    if not ((log := logger.log) and log.is_on and (latest := log.latest)):
        return
    for each in latest.readings:
        yield "region_valid_pixels", [each.name], each.valid_pixels
        for band, nm in enumerate(latest.wavelengths_nm):
            labels = [each.name, latest.quantity, f"{nm:.7g}"]
            yield "region_spectrum", labels, each.spectrum[band]
            if each.interval is not None:
                yield "region_interval", [*labels, "low"], each.interval[0, band]
                yield "region_interval", [*labels, "high"], each.interval[1, band]
        for family, values in ("region_index", each.indices), ("region_class_pixels", each.areas):
            yield from ((family, [each.name, name], value) for name, value in values.items())


def _class_samples(loop: Loop) -> Iterator[tuple[str, list[str], float]]:
    """The whole cube is classified only when someone asks."""
    if (classes := loop.classes) and (result := loop.result) and loop.makes_cubes:
        with suppress(SnapcubeError):  # the viewer's map says why
            areas = classes.areas(classes.of(result.cube), result.cube.valid)
            yield from (("class_pixels", [name], pixels) for name, pixels in areas.items())
