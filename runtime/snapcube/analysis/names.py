"""The names that users give to regions, classes and indices."""

from collections.abc import Iterable

from snapcube.core.errors import SnapcubeError

MAX_NAME_LENGTH = 100


def checked_names(names: Iterable[object], kind: str) -> tuple[str, ...]:
    """Each on one line, with single spaces. No two may differ only in case."""
    tidy: dict[str, str] = {}
    for given in names:
        name = " ".join(str(given).split())
        is_text = not any(
            c < " " or "\x7f" <= c <= "\x9f" or "\ud800" <= c <= "\udfff" for c in name
        )
        if not 0 < len(name) <= MAX_NAME_LENGTH or not is_text:
            raise SnapcubeError(
                f"{name[:40]!r} cannot name {kind}; use 1 to {MAX_NAME_LENGTH} visible characters"
            )
        if name.casefold() in tidy:
            raise SnapcubeError(f"{name!r} names {kind} twice; give each a name of its own")
        tidy[name.casefold()] = name
    return tuple(tidy.values())
