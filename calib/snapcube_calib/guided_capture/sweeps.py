"""Recording a pinhole at each wavelength, in the middle of the view and off the axis."""

from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import typer

from snapcube.calibration import Calibration
from snapcube.core.errors import SnapcubeError
from snapcube.references.frames import average_frames
from snapcube.storage.atomic import atomic_path, atomic_paths
from snapcube_calib.captures.folder import Shot, shots_in
from snapcube_calib.guided_capture.folder import OpenFolder, exposure_name, write_frames
from snapcube_calib.guided_capture.metering import Meter
from snapcube_calib.guided_capture.prompts import ask_power, prompt_until_done, wait_for

_SWEEP_FRAMES = 4  # at each exposure; one frame's shot noise would show in the response
_WAVELENGTHS = "Wavelengths in nm, as first:step:last or a list"
_OFF_AXIS_WAVELENGTHS = 5


class Sweeps:
    def __init__(self, folder: OpenFolder, meter: Meter, base: Calibration | None) -> None:
        self._folder, self._meter, self._base = folder, meter, base

    def record_central(self) -> None:
        if self._folder.captures.psf_stack or self._folder.captures.has_ideal_lens:
            return
        is_array = self._folder.captures.pattern or (self._base and self._base.layout.pattern)
        self._folder.ask("sweep_nm", _WAVELENGTHS, "400:5:700" if is_array else "400:10:700")
        captures = self._folder.captures
        folder = captures.subfolder("psf") or self._folder.path / "psf"
        shots, dark = _recorded(folder), self._dark()
        has_lamp = captures.description.lamp or captures.table("lamp")
        sweep, done = captures.description.sweep_nm or [], {shot.nm for shot in shots}
        if set(sweep) - done:
            target = "diffuser" if is_array else "pinhole"
            typer.echo(
                f"Darken the room. Put a lit {target} in the view's middle, and leave it there."
            )
        for nm in sweep:
            if nm not in done:
                self._ask_for_spot(folder, nm, dark)
            if not has_lamp and f"{nm:g}" not in self._folder.lamp_powers:
                self._folder.lamp_powers[f"{nm:g}"] = ask_power(nm)
                self._folder.save_progress()
        self._record_backgrounds(folder)
        if not has_lamp:
            rows = "".join(f"{nm},{power:g}\n" for nm, power in self._folder.lamp_powers.items())
            with atomic_path(self._folder.path / "lamp.csv") as temporary:
                temporary.write_text("wavelength_nm,relative_power\n" + rows)

    def _dark(self) -> np.ndarray:
        if darks := self._folder.captures.shots("dark"):
            return average_frames(self._folder.captures.all_frames(darks))
        if self._base:
            return self._base.dark
        raise SnapcubeError("the sweep needs dark frames; record them first, with --only dark")

    def record_off_axis(self, is_wanted: bool) -> None:
        """Short sweeps into numbered folders, for as long as the user has places to show."""
        folder = self._folder.captures.subfolder("off_axis") or self._folder.path / "off_axis"
        question = "Record a short sweep with the pinhole toward {} corner, for the PSFs there?"
        for number in count(1):
            if (place := folder / str(number)).exists():
                continue
            is_first = not folder.exists()
            if not (is_wanted and is_first) and not typer.confirm(
                question.format("a" if is_first else "another"), False
            ):
                return
            self._folder.ask("sweep_nm", _WAVELENGTHS, "400:10:700")
            sweep, dark = sorted(self._folder.captures.description.sweep_nm or []), self._dark()
            parts = np.array_split(sweep, min(_OFF_AXIS_WAVELENGTHS, len(sweep)))
            typer.echo("Darken the room. Move the pinhole, and keep its halo inside every view.")
            # It is recorded beside off_axis, which must not be left empty by an interruption.
            with atomic_path(self._folder.path / f"off_axis-{number}") as temporary:
                temporary.mkdir()
                for nm in (float(part[len(part) // 2]) for part in parts):
                    self._ask_for_spot(temporary, nm, dark)
                self._record_backgrounds(temporary)
            folder.mkdir(exist_ok=True)
            (self._folder.path / f"off_axis-{number}").rename(place)

    def _ask_for_spot(self, folder: Path, nm: float, dark: np.ndarray) -> None:
        record = partial(self._record_spot, folder, nm, dark)
        prompt_until_done(f"Set the light to {nm:g} nm", record)

    def _record_spot(self, folder: Path, nm: float, dark: np.ndarray) -> None:
        taken = {}
        for exposure_us in self._meter.exposures_for_spot(dark):
            self._meter.expose(exposure_us)
            name = f"{nm:g}nm_{exposure_name(self._meter.exposure_us)}.tif"
            taken[folder / name] = self._meter.frames(_SWEEP_FRAMES)
        with atomic_paths(list(taken)) as temporaries:
            for temporary, frames in zip(temporaries, taken.values(), strict=True):
                write_frames(temporary, frames)

    def _record_backgrounds(self, folder: Path) -> None:
        shots = _recorded(folder)
        lit, unlit = (
            {s.exposure_ms for s in shots if bool(s.nm) == kind} for kind in (True, False)
        )
        if missing := sorted(filter(None, lit - unlit)):
            wait_for("Block the light behind the pinhole, and leave all else as it is")
        for exposure_ms in missing:
            self._meter.expose(1000 * exposure_ms)
            with atomic_path(folder / f"dark_{exposure_name(1000 * exposure_ms)}.tif") as temporary:
                write_frames(temporary, self._meter.frames(_SWEEP_FRAMES))


def _recorded(folder: Path) -> list[Shot]:
    return shots_in(folder) if folder.is_dir() and any(folder.glob("[!.]*")) else []
