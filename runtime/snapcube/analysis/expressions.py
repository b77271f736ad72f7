"""Arithmetic on bands, as users type it. It is read as a tree, and never run as code."""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from snapcube.backends import Array
from snapcube.core.errors import SnapcubeError

MAX_LENGTH = 400
MAX_TERMS = 200


@dataclass(frozen=True)
class Band:
    """One wavelength, or a statistic of the bands in a range."""

    first_nm: float
    last_nm: float
    statistic: str = "mean"

    def __str__(self) -> str:
        is_range = self.last_nm > self.first_nm
        return f"{self.first_nm:g} to {self.last_nm:g} nm" if is_range else f"{self.first_nm:g} nm"


@dataclass(frozen=True)
class Operation:
    name: str
    operands: tuple["Term", ...]


Term: TypeAlias = float | Band | Operation


def _pairwise(function: Callable[..., Array], xp: Any, values: tuple[Array, ...]) -> Array:
    """Not every library's `minimum` takes a plain number."""
    zeros = xp.zeros_like(next((v for v in values if not isinstance(v, float)), values[0]))
    return reduce(function, (zeros + v if isinstance(v, float) else v for v in values))


_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.Pow: "pow",
    ast.USub: "neg",
}
_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "abs": lambda xp, x: xp.abs(x),
    "sqrt": lambda xp, x: xp.sqrt(x),
    "exp": lambda xp, x: xp.exp(x),
    "ln": lambda xp, x: xp.log(x),
    "log": lambda xp, x: xp.log(x),
    "log10": lambda xp, x: xp.log(x) / math.log(10),
}
_STATISTICS: dict[str, Callable[..., Array]] = {
    "mean": lambda xp, *values: sum(values) / len(values),
    "min": lambda xp, *values: _pairwise(xp.minimum, xp, values),
    "max": lambda xp, *values: _pairwise(xp.maximum, xp, values),
}
_CALLS = _FUNCTIONS | _STATISTICS

_TYPESET = str.maketrans({"−": "-", "\u2013": "-", "×": "*", "·": "*", "÷": "/", "^": "**"})
_NM = r"(\d+(?:\.\d+)?) ?(?:nm)?"
_BAND = re.compile(rf"(?<![\w.])r_? ?(?:(\[)|(\())? ?{_NM}(?: ?: ?r?{_NM})?(?(1) ?\])(?(2) ?\))")
_DASHED_RANGE = re.compile(rf"(?<![\w.])r[_\[(]?{_NM} ?- ?(\d{{3,}}(?:\.\d+)?)(?![\d.]| ?[*/])")
_DECIMAL_COMMA = re.compile(r"\d+,(?!0\b)\d+(?![\d.])")  # but not max(x,0) or max(x,0.5)
_EXAMPLE = "as in (R800 - R670) / (R800 + R670)"


def parse(text: str, named: Mapping[str, Term]) -> tuple[Term, set[str]]:
    """The tree, and which of the `named` terms it uses. Their names are in lower case."""
    if len(text) > MAX_LENGTH:
        raise SnapcubeError(f"it is over {MAX_LENGTH} characters long; shorten it")
    text = " ".join(text.lower().translate(_TYPESET).split())
    if comma := _DECIMAL_COMMA.search(text):
        raise SnapcubeError(f"write {comma[0]} with a point, or with a space if it is two numbers")
    if dashed := _DASHED_RANGE.search(text):
        raise SnapcubeError(
            f"write R{dashed[1]}:{dashed[2]} for a range, or R{dashed[1]} - R{dashed[2]} for a "
            "difference"
        )
    bands: dict[str, Term] = {}

    def stand_in(found: re.Match[str]) -> str:
        name = f"R{len(bands)}"  # nothing that was typed is still a capital
        ends = float(found[3]), float(found[4] or found[3])
        bands[name] = Band(min(ends), max(ends))
        return f" {name} "

    code = _BAND.sub(stand_in, text).strip()
    if stray := re.search(r"[^\w .,()*/+-]", code, re.ASCII):
        raise SnapcubeError(f"{stray[0]!r} does not belong there; write arithmetic, {_EXAMPLE}")
    words = re.findall(r"(?<![\w.])[a-z_]\w*", code)
    for word in words:
        if word not in named and word not in _CALLS:
            like = get_close_matches(word, [*named, *_CALLS], 1)
            hint = f"did you mean {like[0].upper()}?" if like else f"write bands {_EXAMPLE}"
            raise SnapcubeError(f"{word[:40]} is no index, band or function; {hint}")
    if re.search(r"(?<![\w.])[\d.]+(?!e[-+]?\d)[a-z_]", code):
        raise _misread()
    try:
        term = _term(ast.parse(code, mode="eval").body, {**named, **bands})
    except SyntaxError as error:
        raise _misread() from error
    if isinstance(term, float):
        raise SnapcubeError(f"it names no band; write each with an R, {_EXAMPLE}")
    if sum(1 for _ in _walk(term)) > MAX_TERMS:
        raise SnapcubeError(f"it has over {MAX_TERMS} terms; shorten it")
    return term, set(words) & set(named)


def bands_of(term: Term) -> list[Band]:
    return list(dict.fromkeys(each for each in _walk(term) if isinstance(each, Band)))


def evaluate(term: Term, xp: Any, values: Mapping[Band, Array]) -> Array:
    if isinstance(term, float):
        return term
    if isinstance(term, Band):
        return values[term]
    return _apply(term.name, xp, [evaluate(operand, xp, values) for operand in term.operands])


def _apply(name: str, xp: Any, operands: list[Array]) -> Array:
    return _CALLS[name](xp, *operands) if name in _CALLS else getattr(operator, name)(*operands)


def _walk(term: Term) -> Iterator[Term]:
    waiting = [term]
    while waiting:
        yield (term := waiting.pop())
        waiting += reversed(term.operands) if isinstance(term, Operation) else ()


def _term(node: ast.expr, names: Mapping[str, Term]) -> Term:
    match node:
        case ast.Constant(int() | float() as value):
            return _constant(value)
        case ast.Name(name) if name in names:
            return names[name]
        case ast.UnaryOp(ast.UAdd(), operand):
            return _term(operand, names)
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _operation(_OPERATORS[type(sign)], [_term(operand, names)])
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _operation(_OPERATORS[type(sign)], [_term(left, names), _term(right, names)])
        case ast.Call(ast.Name(name), arguments, []) if name in _CALLS:
            return _call(name, [_term(argument, names) for argument in arguments])
    raise _misread()


def _call(name: str, operands: list[Term]) -> Term:
    if name in _FUNCTIONS:
        if len(operands) != 1:
            raise SnapcubeError(f"{name} takes one value, as in {name}(R800)")
    elif len(operands) == 1 and isinstance(band := operands[0], Band):
        if band.statistic != "mean" or band.first_nm == band.last_nm:
            return band
        return Band(band.first_nm, band.last_nm, name)
    elif len(operands) < 2:
        raise SnapcubeError(f"{name} takes a range or several values, as in {name}(R650:700)")
    return _operation(name, operands)


def _operation(name: str, operands: list[Term]) -> Term:
    if not all(isinstance(operand, float) for operand in operands):
        return Operation(name, tuple(operands))
    with np.errstate(all="ignore"):
        return _constant(_apply(name, np, list(np.array(operands))))


def _constant(value: float) -> float:
    if not abs(value) < 1e30:
        raise SnapcubeError("a number in it is too large, or not defined; check its constants")
    return float(value)


def _misread() -> SnapcubeError:
    return SnapcubeError(f"check its brackets, and put + - * / or ^ between values, {_EXAMPLE}")
