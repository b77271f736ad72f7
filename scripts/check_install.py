"""Install a copy of this folder elsewhere, from a wheel and from a git URL, and run the demo."""

import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]


def run(*command: object, folder: Path) -> None:
    subprocess.run(list(map(str, command)), cwd=folder, check=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pip = sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"
        copy = shutil.copytree(CHECKOUT, folder / "source", ignore=shutil.ignore_patterns(".*"))
        git = "git", "-c", "user.name=snapcube", "-c", "user.email=", "-c", "init.defaultBranch=a"
        for step in ("init --quiet", "add .", "commit --quiet --message copy"):
            run(*git, *step.split(), folder=copy)
        run(*pip, "wheel", "--no-deps", copy, folder=folder)
        venv.create(folder / "venv")
        inside = *pip, "--python", folder / "venv/bin/python"
        for place, source in (
            (folder / "wheel", next(folder.glob("snapcube-*.whl"))),
            (folder / "git", f"git+{copy.as_uri()}"),
        ):
            place.mkdir()
            run(*inside, "install", "--no-compile", source, folder=place)
            run(folder / "venv/bin/snapcube", "demo", "--seconds", 1, folder=place)
            if not (any(place.rglob("*.hdr")) and any(place.rglob("*.png"))):
                sys.exit(f"installed from {source}, the demo left no cube or no picture")
            run(*inside, "uninstall", "--yes", "snapcube", folder=place)


if __name__ == "__main__":
    main()
