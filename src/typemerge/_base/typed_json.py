"""Reads JSON that we once wrote, and that may have been damaged since, by the annotations of its named tuples."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, get_args, get_origin, get_type_hints


@cache
def reader_of(kind: Any, integers: range = range(1 << 64)) -> Callable[[Any], Any]:
    """It turns what `json.loads` gives into a `kind`, or raises TypeError or ValueError.

    A named tuple may be a list or an object, in which unknown keys are ignored. Bytes are hexadecimal digits.
    """
    origin, names = get_origin(kind), getattr(kind, "_fields", None)
    parts = [reader_of(part, integers) for part in (get_type_hints(kind).values() if names else get_args(kind))]

    def read(value: Any) -> Any:
        if kind is Any or (type(value) is kind and (kind is not int or value in integers)):
            return value
        if kind is bytes:
            return bytes.fromhex(value)
        if type(None) in get_args(kind):  # A union, whose first fitting member counts.
            for part in parts:
                with suppress(TypeError, ValueError):
                    return part(value)
        elif type(value) is dict and names:
            return kind(**{name: part(value[name]) for name, part in zip(names, parts, strict=True) if name in value})
        elif type(value) is dict and len(parts) == 2 and origin is not tuple:
            return {key: parts[1](item) for key, item in value.items()}
        elif type(value) is list and (names or origin is tuple):
            items = [part(item) for part, item in zip(parts, value, strict=not names)]
            return kind(*items) if names else tuple(items)
        elif type(value) is list and len(parts) == 1:
            return list(map(parts[0], value))
        raise TypeError(value)

    return read
