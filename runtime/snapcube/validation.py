"""Pydantic's findings, as one line that names each key."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from snapcube.errors import SnapcubeError

ModelT = TypeVar("ModelT", bound=BaseModel)


def validated(schema: type[ModelT], values: Any, where: object) -> ModelT:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise SnapcubeError(f"{where}: {'; '.join(map(_describe, error.errors()))}") from error


def _describe(finding: Mapping[str, Any]) -> str:
    key = ".".join(map(str, finding["loc"]))
    if finding["type"] == "extra_forbidden":
        return f"unknown key {key}; check its spelling and indentation"
    if finding["type"] == "missing":
        return f"the key {key} is missing"
    message = finding["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message
