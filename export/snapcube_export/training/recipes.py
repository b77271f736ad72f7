"""What training does differently for each kind of camera."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from snapcube.optics import Optics


@dataclass(frozen=True)
class Recipe:
    """The defaults ask nothing of the optics but their Wiener estimate, so they serve any kind."""

    architecture: str = "refiner"
    options: Mapping[str, Any] = field(default_factory=dict)  # that differ from its defaults
    has_parallax: bool = False  # some of a refiner's scenes have depth, glints and motion
    other_filters: float = 0.0  # the share of a refiner's cameras that get quite other filters
    mix: Mapping[str, Any] = field(default_factory=dict)  # what differs from the task's scenes
    loss_in_decibels: bool = False


RECIPES = {
    "array": Recipe(has_parallax=True, other_filters=0.15),
    # A warp would move the red edge, which real plants keep in place.
    "filters": Recipe(options={"full_res": 5}, has_parallax=True, mix={"warped": 0}),
    "lens": Recipe("colour-prior"),
    "lens_rgb": Recipe("colour-prior", {"rank": 8, "keeps_detail": True, "rounds": (8, 4, 4, 4)}),
    # Three plain channels leave the spectrum's shape to the prior, so its examples must be real.
    "rgb": Recipe(options={"full_res": 4}, mix={"warped": 0, "photos": 0}, loss_in_decibels=True),
    "vis_4x4": Recipe("demosaicker"),
    # A 5×5 frame takes longer by any method, which leaves time for a larger network.
    "nir_5x5": Recipe(
        "demosaicker",
        {"details": 36, "colours": 11, "widths": (32, 48, 48), "down": (1, 2, 2), "up": (1, 0, 0)},
    ),
    "cassi": Recipe("unrolled"),
}


def recipe_for(optics: Optics) -> Recipe:
    return RECIPES.get(optics.default_model, Recipe())
