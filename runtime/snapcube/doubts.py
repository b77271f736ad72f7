"""Warnings about input that may be wrong, but cannot be shown to be."""

import logging
from functools import cache

logger = logging.getLogger(__name__)


@cache
def warn_once(message: str) -> None:
    """A stream or a folder would repeat it for every frame."""
    logger.warning(message)
