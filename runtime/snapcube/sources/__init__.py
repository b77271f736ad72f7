"""Where raw frames come from. Import cameras from their own modules: they load heavy libraries."""

from snapcube.sources.base import Frame, Source

__all__ = ["Frame", "Source"]
