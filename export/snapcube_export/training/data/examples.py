"""What a user gives to train on, and the part of it that is held out to judge the result."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from snapcube.cameras import Camera
from snapcube.core.errors import SnapcubeError
from snapcube.formats.cubes import read_cube_folder
from snapcube.pipeline import Pipeline

if TYPE_CHECKING:
    from snapcube_calib.pairs import Pair

Example = TypeVar("Example")

_ONE_IN = 5
_LEAST_ROWS = 32  # of a held-out strip, beyond the PSFs' reach
_WHOLE_SHARE = 0.5  # a pair with a truth for this much of its frame serves as a cube too


@dataclass(frozen=True)
class Examples:
    """By name."""

    cubes: Mapping[str, np.ndarray] = field(default_factory=dict)
    pairs: Mapping[str, "Pair"] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path, camera: Camera, unstated_nm: np.ndarray | None) -> "Examples":
        """A folder of real pairs, or else of cubes."""
        from snapcube_calib.pairs import pair_folders, read_pairs

        if pair_folders(folder):
            return cls(pairs=read_pairs(folder, Pipeline(camera, device="cpu"), unstated_nm))
        return cls(read_cube_folder(folder, camera.optics.wavelengths_nm, unstated_nm))

    @property
    def names(self) -> list[str]:
        return [*self.cubes, *self.pairs]

    @property
    def scenes(self) -> list[np.ndarray]:
        """Those that can be rendered anew. A pair's exposure is arbitrary, so it peaks at 1."""
        whole = (pair.truth for pair in self.pairs.values() if pair.scored.mean() > _WHOLE_SHARE)
        return [*self.cubes.values(), *(truth / truth.max() for truth in whole)]

    def split(self, count: int | None, reach: int) -> tuple["Examples", "Examples"]:
        """To train on, and `count` to hold out: by default a fifth, or a third of a lone one."""
        total = len(self.names)
        if count is None and total == 1:
            return self._strips(reach)
        count = max(total // _ONE_IN, total > 1) if count is None else count
        if count and count >= total:
            raise SnapcubeError(f"holding out {count} of {total} leaves nothing; lower --hold-out")
        every = total // max(count, 1)
        held = set(self.names[every - 1 :: every][:count]) if count else set()
        kept, out = (
            Examples(_among(self.cubes, names), _among(self.pairs, names))
            for names in ({*self.names} - held, held)
        )
        return kept, out

    def _strips(self, reach: int) -> tuple["Examples", "Examples"]:
        for name, cube in self.cubes.items():
            if (rows := cube.shape[1] // 3) >= 2 * reach + _LEAST_ROWS:
                strip = {f"{name}, lowest third": cube[:, -rows:]}
                return Examples({name: cube[:, :-rows]}), Examples(strip)
        for name, pair in self.pairs.items():
            rows = np.arange(len(pair.scored))[:, None]
            lower = rows > np.quantile(np.nonzero(pair.scored)[0], 2 / 3)
            truth = np.where(lower, np.float32(0), pair.truth)
            upper = replace(pair, scored=pair.scored & ~lower, truth=truth)
            strip = {f"{name}, lowest third": replace(pair, scored=pair.scored & lower)}
            return Examples(pairs={name: upper}), Examples(pairs=strip)
        return self, Examples()


def _among(examples: Mapping[str, Example], names: set[str]) -> dict[str, Example]:
    return {name: example for name, example in examples.items() if name in names}
