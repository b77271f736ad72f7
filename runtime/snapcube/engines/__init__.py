"""What runs a model's graphs."""

from snapcube.engines.base import Engine, EngineOpener

__all__ = ["Engine", "EngineOpener"]
