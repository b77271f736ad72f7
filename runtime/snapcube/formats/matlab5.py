"""What SciPy trusts in a MATLAB v5 file: it crashes on a wrong type, and allocates any length."""

import io
import math
import struct
import zlib
from pathlib import Path

_COMPRESSED, _COMPLEX = 15, 0x800
_NUMERIC_CLASSES = range(6, 16)
_ITEM_BYTES = {1: 1, 2: 1, 3: 2, 4: 2, 5: 4, 6: 4, 7: 4, 9: 8, 12: 8, 13: 8}  # by type
_HEAD_BYTES = 4096


def check_variables(path: Path) -> None:
    """Raise `ValueError` unless each numeric variable's values fit its shape. None are read."""
    with path.open("rb") as file:
        order = "<" if file.read(128).endswith(b"IM") else ">"
        while len(tag := file.read(8)) == 8:
            kind, length = struct.unpack(f"{order}II", tag)
            head = file.read(min(length, _HEAD_BYTES))
            file.seek(length - len(head), io.SEEK_CUR)
            is_packed = kind == _COMPRESSED
            head = zlib.decompressobj().decompress(head, _HEAD_BYTES) if is_packed else tag + head
            _check_variable(head, order)


def _check_variable(head: bytes, order: str) -> None:
    def element(at: int) -> tuple[int, int, int, int]:
        """Its type and length, where its content starts, and where the next one does."""
        kind, length = struct.unpack_from(f"{order}II", head, at)
        if kind >> 16:  # a short one shares its tag's eight bytes
            return kind & 0xFFFF, kind >> 16, at + 4, at + 8
        return kind, length, at + 8, at + 8 + length + -length % 8

    total, flags = struct.unpack_from(f"{order}4xI8xI", head)
    if flags & 0xFF not in _NUMERIC_CLASSES:
        return
    _, length, start, name_at = element(24)
    shape = struct.unpack_from(f"{order}{length // 4}i", head, start)
    kind, length, _, end = element(element(name_at)[3])
    if kind not in _ITEM_BYTES or length != math.prod(shape) * _ITEM_BYTES[kind]:
        raise ValueError(f"a variable's values do not fit its shape, {shape}")
    if flags & _COMPLEX and end > total:
        raise ValueError("a complex variable has no imaginary part")
