"""What a user can ask about classes and named regions. All viewers and clients share them."""

import re
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from snapcube.analysis import DEFAULT_MAX_ANGLE_DEG, ClassSet, Regions, csv_text, region_rows
from snapcube.analysis.names import checked_names
from snapcube.core.errors import SnapcubeError
from snapcube.core.region import Region
from snapcube.formats.classes import read_classes
from snapcube.service.config import Rectangle, Section
from snapcube.service.loop import saved
from snapcube.service.loop.controls import Controls
from snapcube.service.loop.disk import dated_name, require_room


class Named(Section):
    name: str
    region: Rectangle


_Regions = Annotated[tuple[Named, ...], Field(max_length=64)]


def mark_classes(controls: Controls, regions: _Regions, still: str | None = None) -> None:
    """Regions of one name make one class."""
    examples, spellings = defaultdict[str, list[Region]](list), dict[str, str]()
    for each in regions:
        examples[spellings.setdefault(each.name.strip().casefold(), each.name)].append(each.region)
    old = controls.loop.classes
    angle = old.max_angle_deg if old else DEFAULT_MAX_ANGLE_DEG
    controls.loop.classes = ClassSet.from_cube(controls.cube(still), examples, angle)


def load_table(controls: Controls, content: bytes, name: str) -> None:
    """A table of spectra or a saved set, as a client sent it. Only its name's suffix is used."""
    suffix = found[0] if (found := re.search(r"\.[A-Za-z0-9]{1,8}\Z", name)) else ".csv"
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, f"table{suffix}")).write_bytes(content)
        try:
            classes = read_classes(path)
        except SnapcubeError as error:
            raise SnapcubeError(str(error).replace(str(path), name[:100])) from error
    controls.loop.classes = classes


def use_classes(controls: Controls, name: str) -> None:
    """One of the saved work."""
    controls.loop.classes = read_classes(saved.find(controls.loop.config.output, "classes", name))


def set_class_angle(controls: Controls, max_angle_deg: float) -> None:
    controls.loop.classes = controls.loop.require_classes().with_max_angle(max_angle_deg)


def save_classes(controls: Controls) -> dict[str, Any]:
    classes, output = controls.loop.require_classes(), controls.loop.config.output
    require_room(output, len(classes.to_json()))
    classes.save(path := dated_name(output, "classes", ".json"))
    return {"file": str(path)}


def clear_classes(controls: Controls) -> None:
    controls.loop.classes = None


def log(
    controls: Controls, on: bool, regions: _Regions = (), indices: tuple[str, ...] = ()
) -> None:
    """What the current cube cannot give is refused now, and not left empty for hours."""
    loop = controls.loop
    if not on:
        return loop.region_logger.switch(None)
    wanted = _regions(regions, indices)
    region_rows(cube := controls.cube(), wanted.measure(cube))
    require_room(loop.config.output, 0)
    loop.region_logger.switch(wanted)


def spectra(controls: Controls, regions: _Regions, still: str | None = None) -> dict[str, Any]:
    """One frame's rows of a log, as a CSV file's name and text."""
    cube = controls.cube(still)
    text = csv_text(region_rows(cube, _regions(regions).measure(cube)))
    return {"name": f"spectra-frame-{cube.info.get('frame', 0)}.csv", "text": text}


def _regions(regions: tuple[Named, ...], indices: tuple[str, ...] = ()) -> Regions:
    if not regions:
        raise SnapcubeError("give one region or more, each with its name")
    checked_names([each.name for each in regions], "a region")  # a dict would hide a repeat
    return Regions({each.name: each.region for each in regions}, indices)
