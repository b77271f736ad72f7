"""The references and the reflectance switch, as they outlive a reload and a restart.

They are kept twice. The state folder, which belongs to one config file, has the say. The copy in
the output folder serves a config file that has no state yet, such as one that was renamed.
"""

import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ValidationError

from snapcube.calibration import Calibration
from snapcube.core.errors import SnapcubeError
from snapcube.service.config import Config
from snapcube.service.loop.disk import calibration_bytes, require_room
from snapcube.storage.atomic import atomic_paths

logger = logging.getLogger(__name__)

_NEEDS_WHITE = "reflectance needs a white reference, and"
NO_WHITE = f"{_NEEDS_WHITE} the calibration has none"


def state_folder(config_file: Path) -> Path:
    """Under systemd's StateDirectory, or else XDG's state folder."""
    xdg = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
    root = os.environ.get("STATE_DIRECTORY", "").split(":")[0] or Path(xdg, "snapcube")
    # A config that is a link is not followed: deployment tools replace one by pointing it anew.
    return Path(root, "services", _digest(config_file.parent.resolve() / config_file.name))


def _digest(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]


class Taken(BaseModel):
    """When and how a reference was taken. Of one that an earlier version kept, nothing is known."""

    timestamp: float | None = None
    exposure_us: float | None = None
    gain_db: float | None = None
    patch: str | None = None
    level: float | None = None


class Choices(BaseModel):
    """What users have asked for. Keys are the fingerprints of calibrations without references."""

    snapcube_references: Literal[1] = 1
    reflectance: bool | None = None  # a client's switch, while it differs from the config's
    white_patch: str | None = None  # the config's patch and level, once a white has been taken
    references: dict[str, str | None] = {}  # the fingerprint with them; None once cleared
    # Where a white was taken: the calibration's own, which no other calibration then brings back.
    replaced_whites: dict[str, list[float] | None] = {}
    taken: dict[str, dict[str, Taken]] = {}  # "dark" and "white"


class _Files(NamedTuple):
    choices: Path
    calibration: Path


@dataclass(frozen=True, eq=False)
class KeptReferences:
    """Those of one source and one calibration. A change gives new ones, not yet on the disk."""

    config: Config
    state: Path | None
    original: Calibration
    changed: Calibration | None = None  # `original` with the references, if there are any
    choices: Choices = field(default_factory=Choices)

    @classmethod
    def find(
        cls,
        config: Config,
        state: Path | None,
        original: Calibration,
        previous: "KeptReferences | None" = None,
    ) -> "KeptReferences":
        """It writes nothing. `previous` is what was in force until now."""
        blank, key = cls(config, state, original), original.fingerprint
        stored = (_read(files.choices) for files in blank._places if _exists(files.choices))
        choices = previous.choices if previous else next(stored, Choices())
        changed = None
        if previous and previous.original.fingerprint == key:
            changed = previous.changed
        elif choices.references.get(key, "") is not None:
            paths = (files.calibration for files in blank._places if _exists(files.calibration))
            changed = next(map(_load, paths), None)
        found = replace(blank, changed=changed, choices=choices).switched(choices.reflectance)
        return found._choosing(
            white_patch=choices.white_patch if config.white_patch else None,
            references=choices.references | ({key: changed.fingerprint} if changed else {}),
        )

    @property
    def reflectance(self) -> bool:
        switch = self.choices.reflectance
        return self.config.reflectance if switch is None else switch

    @property
    def has_no_white(self) -> bool:
        """Neither in the calibration, nor named by the config."""
        white = (self.changed or self.original).white_reference
        return white is None and not self.config.white_patch

    @property
    def white_is_due(self) -> bool:
        """Whether the config's white_patch is new, or the user has cleared what it gave."""
        return self.choices.white_patch != _white_patch(self.config)

    @property
    def white_is_stale(self) -> bool:
        """Whether the white that the user took belongs to another calibration, or is lost.

        The card may have gone since, so only the user can say when to take it again.
        """
        key, choices = self.original.fingerprint, self.choices
        if self.white_is_due or (self.changed and key in choices.replaced_whites):
            return False
        own = _white_of(self.original)
        return bool(self.config.white_patch or (own and own in choices.replaced_whites.values()))

    @property
    def missing_white(self) -> str:
        """Why there can be no reflectance; empty if there can."""
        if self.white_is_due:
            return f"{_NEEDS_WHITE} white_patch is not taken yet; wait for it"
        if self.has_no_white:
            return f"{NO_WHITE}; switch to radiance, and take one"
        if self.white_is_stale:
            other = "take white_patch again" if self.config.white_patch else "use its own"
            return (
                f"{_NEEDS_WHITE} the one that was taken is not for this calibration; "
                f"switch to radiance and take one, or clear the references to {other}"
            )
        return ""

    @cached_property
    def taken(self) -> dict[str, Taken]:
        """The references that replace the calibration's own: "dark", "white", both or neither."""
        if (changed := self.changed) is None:
            return {}
        differs = {
            "dark": not np.array_equal(changed.dark, self.original.dark),
            "white": self.original.fingerprint in self.choices.replaced_whites
            or (self.original.white_reference is None and changed.white_reference is not None),
        }
        known = self.choices.taken.get(self.original.fingerprint, {})
        return {name: Taken() for name in differs if differs[name]} | known

    def switched(self, reflectance: bool | None) -> "KeptReferences":
        differs = reflectance != self.config.reflectance
        return self._choosing(reflectance=reflectance if differs else None)

    def adopting(self, changed: Calibration, name: str, taken: Taken) -> "KeptReferences":
        """With another "dark" or "white"."""
        key, choices = self.original.fingerprint, self.choices
        new = replace(self, changed=changed)
        new = new._choosing(
            references=choices.references | {key: changed.fingerprint},
            taken=choices.taken | {key: self.taken | {name: taken}},
        )
        if name == "white":
            new = new._choosing(
                white_patch=_white_patch(self.config),
                replaced_whites=choices.replaced_whites | {key: _white_of(self.original)},
            )
        return new

    def cleared(self) -> "KeptReferences":
        """With no white left, the switch goes back to the config's."""
        key, own, choices = self.original.fingerprint, _white_of(self.original), self.choices
        new = replace(self, changed=None)._choosing(
            white_patch=None,
            references=choices.references | {key: None},
            taken={other: taken for other, taken in choices.taken.items() if other != key},
            replaced_whites={
                other: None if white == own else white
                for other, white in choices.replaced_whites.items()
                if other != key
            },
        )
        if not (new.reflectance and new.has_no_white):
            return new
        if self.config.reflectance:
            raise SnapcubeError(f"{NO_WHITE} of its own; switch to radiance first")
        return new.switched(None)

    def write(self) -> None:
        """To every folder, or to none."""
        self._write(self._places)

    def delete_calibration(self) -> None:
        for files in self._places:
            with suppress(OSError):  # the choices say that it no longer counts
                files.calibration.unlink()

    def keep(self) -> None:
        """Bring the folders up to date. The copy may lag, so a full output disk bars no switch."""
        for files in self._places:
            if files.choices.parent == self.state:
                self._write([files])
            else:
                with suppress(SnapcubeError):
                    self._write([files])

    def require_room(self) -> None:
        """Raise unless another reference could be kept."""
        if places := self._places:
            nbytes = len(places) * calibration_bytes(self.changed or self.original)
            require_room(self.config.output, nbytes)

    @property
    def _places(self) -> list[_Files]:
        source, key = self.config.source, self.original.fingerprint
        if source.files:  # a job gives the same cubes whatever was done before
            return []
        # What was taken from a recording or a simulation says nothing about the camera itself.
        prefix = "simulated-" if source.simulated else ""
        if source.recording:
            prefix = f"recording-{_digest(source.recording.path.resolve())}-"
        folder, name = self.config.output.folder / "references", f"{prefix}{key}"
        copy = _Files(folder / f"{name}.json", folder / f"{name}.calib")
        if self.state is None:
            return [copy]
        return [_Files(self.state / f"{prefix}choices.json", self.state / f"{name}.calib"), copy]

    def _choosing(self, **changes: Any) -> "KeptReferences":
        return replace(self, choices=self.choices.model_copy(update=changes))

    def _write(self, places: list[_Files]) -> None:
        """All or none."""
        if not (paths := [path for files in places for path in self._outdated(files)]):
            return
        if any(path.suffix == ".calib" for path in paths):
            self.require_room()
        elif any(path.parent != self.state for path in paths):
            require_room(self.config.output, 0)
        try:
            with atomic_paths(paths, overwrite=True) as temporaries:
                for path in temporaries:
                    if self.changed and path.suffix == ".calib":
                        self.changed.save(path)
                    else:
                        path.write_text(self.choices.model_dump_json(indent=2) + "\n", "utf-8")
        except SnapcubeError as error:
            folders = " and ".join(dict.fromkeys(str(path.parent) for path in paths))
            raise SnapcubeError(
                f"cannot write to {folders} ({getattr(error.__cause__, 'strerror', error)}); check "
                "the permissions and the free space, or move XDG_STATE_HOME or output.folder"
            ) from error

    def _outdated(self, files: _Files) -> Iterator[Path]:
        stored = Choices()
        with suppress(SnapcubeError):  # what is missing or damaged is written again
            stored = _read(files.choices)
        held = _exists(files.calibration) and stored.references.get(self.original.fingerprint)
        if self.changed and held != self.changed.fingerprint:
            yield files.calibration
        if stored != self.choices:
            yield files.choices


def _exists(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (Path's raises for a folder that is closed to us)


def _white_patch(config: Config) -> str | None:
    return f"{config.white_patch} at {config.white_level}" if config.white_patch else None


def _white_of(calibration: Calibration) -> list[float] | None:
    white = calibration.white_reference
    return None if white is None else white.tolist()


def _read(path: Path) -> Choices:
    try:
        return Choices.model_validate_json(path.read_bytes())
    except (OSError, ValidationError) as error:
        cause = getattr(error, "strerror", "it is damaged, or from a newer snapcube")
        raise SnapcubeError(
            f"cannot read {path} ({cause}); restore it, or delete it and take the references again"
        ) from error


def _load(path: Path) -> Calibration:
    logger.info("using the references in %s", path)
    try:
        return Calibration.load(path)
    except SnapcubeError as error:
        raise SnapcubeError(f"{error}; or delete it, and take the references again") from error
