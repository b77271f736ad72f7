"""Saving a cube in the format that its suffix names."""

from pathlib import Path
from typing import TYPE_CHECKING

from snapcube.errors import SnapcubeError
from snapcube.formats.array_cubes import description_path, write_npy, write_npz
from snapcube.formats.atomic import atomic_paths, refuse_existing
from snapcube.formats.envi import write_envi
from snapcube.formats.stored import StoredCube, describe, uncertainty_path
from snapcube.formats.tiff import write_tiff

if TYPE_CHECKING:
    from snapcube.cube import Cube

SUFFIXES = (".hdr", ".img", ".tif", ".tiff", ".npz", ".npy", ".png")


def output_files(path: str | Path) -> list[Path]:
    """Every file that saving to `path` may create, starting with the one that readers open."""
    main, companions = _layout(Path(path))
    return main + companions


def _layout(path: Path) -> tuple[list[Path], list[Path]]:
    """The files of a cube, and those that an uncertainty map adds."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise SnapcubeError(f"cannot save a cube as {path}; end it in one of {' '.join(SUFFIXES)}")
    if suffix in (".hdr", ".img"):
        pair = [path if suffix == part else path.with_suffix(part) for part in (".hdr", ".img")]
        return pair, [uncertainty_path(file) for file in pair]
    if suffix == ".npy":
        return [path, description_path(path)], [uncertainty_path(path)]
    return [path], []


def save_cube(cube: "Cube", path: Path, overwrite: bool = False) -> None:
    main, companions = _layout(path)
    for file in main + companions:
        refuse_existing(file, overwrite)
    has_uncertainty = cube.uncertainty is not None
    description = describe(cube.wavelengths_nm, cube.quantity, has_uncertainty, cube.info)
    written, stale = (main + companions, []) if has_uncertainty else (main, companions)
    with atomic_paths(written, overwrite, stale) as files:
        _write(cube, description, files)


def _write(cube: "Cube", description: str, files: list[Path]) -> None:
    suffix, uncertainty = files[0].suffix.lower(), cube.uncertainty
    if suffix == ".png":
        _write_png(files[0], cube, description)
    elif suffix == ".hdr":
        write_envi(files[0], files[1], cube.data, cube.wavelengths_nm, description)
        if uncertainty is not None:
            write_envi(files[2], files[3], uncertainty[None])
    elif suffix == ".npy":
        write_npy(files[0], cube.data)
        files[1].write_text(description + "\n")
        if uncertainty is not None:
            write_npy(files[2], uncertainty)
    else:
        stored = StoredCube(cube.data, cube.wavelengths_nm, uncertainty=uncertainty)
        (write_npz if suffix == ".npz" else write_tiff)(files[0], stored, description)


def _write_png(path: Path, cube: "Cube", description: str) -> None:
    from PIL import Image, PngImagePlugin

    text = PngImagePlugin.PngInfo()
    text.add_text("snapcube", description)
    text.add(b"sRGB", b"\0")  # so that it never passes for linear views
    Image.fromarray(cube.rgb()).save(path, pnginfo=text, compress_level=1)
