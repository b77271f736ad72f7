"""Answers from a cube: indices, classes, and named regions over time.

Maps are worked out from a cube's coefficients, on its device, and come back as NumPy arrays.
Whatever a user can get wrong raises `SnapcubeError`. All objects but `CsvLog` are immutable, so
threads may share them. A region is a `core.region.Region`, or its text, "x,y,width,height".

Indices:

    INDICES                          {name: Index}: the published ones
    index = Index.parse(text)        "ndvi", "R800 / R670", or "ripeness = R670 / R540:560"
    index.name, .expression, .title, .source, .unit, .needs_reflectance
    index.span                       (low, high) for a colour scale, or None
    index.objection(wavelengths_nm, quantity, info=None)    why it does not suit, or None
    index.of(cube, region=None)      (H, W) float32; NaN where it is not valid or not defined

Classes:

    classes = ClassSet({name: spectrum}, wavelengths_nm, quantity, max_angle_deg=10)
    classes = ClassSet.from_cube(cube, {name: spectrum, region or regions}, max_angle_deg=10)
    classes = snapcube.formats.classes.read_classes(path)    a saved set, or a table of spectra
    classes.names, .spectra, .wavelengths_nm, .quantity, .max_angle_deg
    classes.with_max_angle(degrees)
    classes.objection(wavelengths_nm, quantity, info=None)
    labels = classes.of(cube, region=None)      (H, W) int16: 0, 1, ... or -1
    classes.areas(labels, valid)     {name: pixels}, then NO_CLASS and NOT_VALID
    classes.save(path, overwrite=False), ClassSet.load(path), .to_json(), ClassSet.from_json(text)
    spectral_angle(cube, spectrum)   (H, W) float32 degrees; NaN where not valid, or black

Regions over time:

    regions = Regions({name: region}, indices=(), classes=None)    indices may be text
    readings = regions.measure(cube)            a `Reading` for each region, over its valid pixels
    reading.name, .region, .valid_pixels, .spectrum, .interval, .indices, .medians, .areas
    rows = region_rows(cube, readings)          a dict for each: its CSV row
    row = area_row(cube, areas)                 the same for a whole frame's classes
    frame_facts(cube)                the camera, calibration, time, exposure, units and flags
    csv_text(rows)                   with a header; no text in it can pass for a formula
    with CsvLog(path) as log:        a new file, which holds whole frames at any moment
        log.write(rows)
"""

from snapcube.analysis.classes import (
    DEFAULT_MAX_ANGLE_DEG,
    NO_CLASS,
    NOT_VALID,
    ClassSet,
    spectral_angle,
)
from snapcube.analysis.indices import INDICES, Index
from snapcube.analysis.regions import Reading, Regions
from snapcube.analysis.tables import CsvLog, area_row, csv_text, frame_facts, region_rows

__all__ = [
    "DEFAULT_MAX_ANGLE_DEG",
    "INDICES",
    "NOT_VALID",
    "NO_CLASS",
    "ClassSet",
    "CsvLog",
    "Index",
    "Reading",
    "Regions",
    "area_row",
    "csv_text",
    "frame_facts",
    "region_rows",
    "spectral_angle",
]
