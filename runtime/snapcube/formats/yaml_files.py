"""YAML files that users type."""

from pathlib import Path
from typing import Any

import yaml

from snapcube.errors import SnapcubeError
from snapcube.formats.arrays import reading
from snapcube.formats.stored import read_header


def read_yaml(path: Path, loader: Any) -> Any:
    """A mistake in the syntax is named by its line."""
    with reading(path):
        try:
            return yaml.load(read_header(path), loader)
        except yaml.MarkedYAMLError as error:
            line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
            raise SnapcubeError(
                f"{path}{line}: {error.problem}; write key: value, and indent with spaces"
            ) from error
