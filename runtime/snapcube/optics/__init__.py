"""What a camera does to light, and how to undo it."""

from snapcube.optics.description import Optics
from snapcube.optics.lenses import LensOperator, render

__all__ = ["LensOperator", "Optics", "render"]
