"""Reads JSON that we once wrote, and that may have been damaged since, by the annotations of its named tuples."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from operator import call
from typing import Any, NoReturn, get_args, get_origin, get_type_hints


@cache
def reader_of(kind: Any, integers: range = range(1 << 64)) -> Callable[[Any], Any]:
    """It turns what `json.loads` gives into a `kind`, or raises TypeError or ValueError.

    A named tuple may be a list or an object, in which unknown keys are ignored. Bytes are hexadecimal digits.
    A union must include None, and its first member that fits is taken.
    """
    origin, names = get_origin(kind), getattr(kind, "_fields", None)
    parts = [reader_of(part, integers) for part in (get_type_hints(kind).values() if names else get_args(kind))]
    last = integers[-1]

    def integer(value: Any) -> Any:
        return value if type(value) is int and integers.start <= value <= last else _refuse(value)

    def plain(value: Any) -> Any:
        return value if kind is Any or type(value) is kind else _refuse(value)

    def union(value: Any) -> Any:
        if value is None:
            return None
        for part in parts:
            with suppress(TypeError, ValueError):
                return part(value)
        _refuse(value)

    def row(value: Any) -> Any:
        if type(value) is dict and names:
            return kind(**{name: part(value[name]) for name, part in zip(names, parts, strict=True) if name in value})
        if type(value) is not list or not (names or len(value) == len(parts)):
            _refuse(value)
        return kind(*map(call, parts, value)) if names else tuple(map(call, parts, value))

    def collection(value: Any) -> Any:
        if type(value) is dict and len(parts) == 2:
            return dict(zip(value, map(parts[1], value.values()), strict=True))
        return list(map(parts[0], value)) if type(value) is list and len(parts) == 1 else _refuse(value)

    # A relink reads some 100,000 values, so the reader is chosen once for each `kind`, and not for each value.
    if not parts:
        return {int: integer, bytes: bytes.fromhex}.get(kind, plain)
    if type(None) in get_args(kind):
        return union
    return row if names or origin is tuple else collection


def _refuse(value: object) -> NoReturn:
    raise TypeError(value)
