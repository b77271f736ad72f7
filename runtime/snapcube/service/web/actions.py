"""The requests that control the camera. None of them has room for a path."""

import inspect
from collections.abc import Callable
from typing import Any

from pydantic import create_model

from snapcube.service.config import Section
from snapcube.service.loop import analysing
from snapcube.service.loop.controls import Controls

ACTIONS: dict[str, Callable[..., Any]] = {
    "exposure": Controls.expose,
    "trigger": Controls.trigger,
    "reflectance": Controls.show_reflectance,
    "dark": Controls.take_dark,
    "white": Controls.take_white,
    "clear-references": Controls.clear_references,
    "snapshot": Controls.snapshot,
    "record": Controls.record,
    "refine": Controls.refine,
    "classes": analysing.mark_classes,
    "class-angle": analysing.set_class_angle,
    "save-classes": analysing.save_classes,
    "use-classes": analysing.use_classes,
    "clear-classes": analysing.clear_classes,
    "log": analysing.log,
    "spectra": analysing.spectra,
}


def request_schema(action: Callable[..., Any]) -> type[Section]:
    """A key for each parameter after the first, which takes the controls."""
    _controls, *parameters = inspect.signature(action).parameters.values()
    keys: dict[str, Any] = {
        each.name: (each.annotation, ... if each.default is each.empty else each.default)
        for each in parameters
    }
    return create_model(action.__name__, __base__=Section, **keys)
