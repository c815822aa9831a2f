"""Writing CUDA C from a formula, by calling it on terms that note what is done to them."""

import inspect
import math
import operator
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

_FUNCTIONS = "atan2", "exp", "floor", "fmax", "log", "log1p", "maximum", "minimum", "sqrt", "where"
_OPERATORS = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "and": "&", "or": "|", "xor": "^",
    "rshift": ">>",
}  # fmt: skip
_COMPARISONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "ge": ">=", "gt": ">"}


class Term:
    """A value in a device function: a number, a box of four, or a struct of those."""

    __array_ufunc__ = None  # So that a NumPy constant leaves the operation to this.

    def __init__(self, body: dict[str, str], code: str) -> None:
        self._body, self._code = body, code

    def __getitem__(self, index: int) -> "Term":
        return Term(self._body, f"{self._code}[{index}]")

    def __iter__(self) -> Iterator["Term"]:
        return (self[index] for index in range(4))

    def __getattr__(self, name: str) -> "Term":
        if name.startswith("_"):
            raise AttributeError(name)
        return Term(self._body, f"{self._code}.{name}")

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a value: use xp.where")

    def __invert__(self) -> "Term":
        return _apply(self._body, "!{}", self)

    def __abs__(self) -> "Term":
        return _apply(self._body, "absolute({})", self)


def _apply(body: dict[str, str], pattern: str, *operands: Any) -> Term:
    """Give an expression a name, or the name that it has."""
    return Term(body, body.setdefault(pattern.format(*map(_code, operands)), f"v{len(body)}"))


def _code(value: Any) -> str:
    if isinstance(value, Term):
        return value._code
    if isinstance(value, bool | int | np.integer):
        return f"({int(value)})"
    if math.isnan(value):
        return "Number(NOT_A_NUMBER)"
    if math.isinf(value):
        return f"Number({'-' if value < 0 else ''}INFINITE)"
    return f"Number({float(value)!r})"


def _method(pattern: str) -> Callable[[Term, Any], Term]:
    return lambda term, other: _apply(term._body, pattern, term, other)


for _name, _symbol in (_OPERATORS | _COMPARISONS).items():
    setattr(Term, f"__{_name}__", _method(f"{{0}} {_symbol} {{1}}"))
for _name, _symbol in _OPERATORS.items():
    setattr(Term, f"__r{_name}__", _method(f"{{1}} {_symbol} {{0}}"))


def device_function(name: str, formula: Callable[..., Any], **constants: Any) -> str:
    """`formula::name<Number = float>(...)`, which takes the arguments that are not `constants`."""
    body: dict[str, str] = {}

    def call(function: str, *operands: Any) -> Term:
        return _apply(body, f"{function}({', '.join(['{}'] * len(operands))})", *operands)

    xp = SimpleNamespace(**{function: partial(call, function) for function in _FUNCTIONS})
    known = {"xp": xp, "_": xp, "when": operator.mul, **constants}
    names = list(inspect.signature(formula).parameters)
    result = formula(*(known[each] if each in known else Term(body, each) for each in names))
    if isinstance(result, tuple):
        returned = f"Xyxy<Number>{{{', '.join(f'Number({_code(part)})' for part in result)}}}"
    else:
        returned = _code(result)

    parameters = [each for each in names if each not in known]
    types = "".join(f", class T{index}" for index in range(len(parameters)))
    declared = ", ".join(f"T{index} {each}" for index, each in enumerate(parameters))
    lines = "".join(f"    const auto {term} = {code};\n" for code, term in body.items())
    return (
        f"namespace formula {{\ntemplate <class Number = float{types}>\n"
        f"DEVICE auto {name}({declared}) {{\n{lines}    return {returned};\n}}\n}}\n"
    )
