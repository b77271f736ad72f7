"""What a camera does to light, and how to undo it."""

from snapcube.optics.description import Optics

__all__ = ["Optics"]
