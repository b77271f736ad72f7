"""What every source of raw frames has in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

SourceT = TypeVar("SourceT", bound="Source")


@dataclass(frozen=True, eq=False)  # comparing arrays gives no single truth value
class Frame:
    """One exposure. It owns its pixels, so it stays valid after the source has moved on."""

    raw: np.ndarray
    """(H, W) sensor counts."""
    index: int
    """Position in the source, from 0. Dropped frames leave gaps."""
    timestamp: float
    """`time.time()` on the host when the frame arrived."""
    name: str = ""
    """The file's stem, with the page number for multi-page files. Empty for cameras."""
    truth: np.ndarray | None = None
    """(bands, H, W) scene that was rendered. Only simulated cameras know it."""


class Source(ABC):
    """An iterable of frames. Use it in a `with` block, so that a camera is released."""

    dropped: int = 0
    """Frames that were exposed but never delivered."""

    @abstractmethod
    def __iter__(self) -> Iterator[Frame]: ...

    def close(self) -> None:  # noqa: B027 (optional: most sources hold nothing)
        """Release whatever the source holds. Safe to call twice."""

    def __enter__(self: SourceT) -> SourceT:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
