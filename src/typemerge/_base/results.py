"""What the results of the library's functions share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, dataclass_transform

from typemerge._base.spans import Span, Timeline, Total

JSON_VERSION = 1


@dataclass_transform(kw_only_default=True, eq_default=False, frozen_default=True, field_specifiers=(field,))
class _Frozen:
    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True, eq=False)(cls)


class Result(_Frozen):
    _IN_JSON: ClassVar[tuple[str, ...]] = ()  # The attributes that `as_json` gives, in order.

    files_read: tuple[str, ...] = field(repr=False)

    def as_json(self) -> dict[str, Any]:
        """What `--json` writes."""
        return {"version": JSON_VERSION, **{name: plain(getattr(self, name)) for name in self._IN_JSON}}


class JobResult(Result):
    warnings: tuple[str, ...]


class TimedResult(JobResult):
    _timeline: Timeline = field(repr=False)

    @property
    def spans(self) -> list[Span]:
        """The phases, the first of which is the whole job, and then every step taken for every input."""
        return self._timeline.spans()

    @property
    def phases(self) -> list[Total]:
        """What `--time` prints."""
        return self._timeline.totals()


def plain(value: Any) -> Any:
    """A value as JSON holds it: named tuples become objects, other tuples lists, and bytes hexadecimal digits."""
    if isinstance(value, tuple | list):
        return plain(value._asdict()) if hasattr(value, "_asdict") else list(map(plain, value))
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return value.hex() if isinstance(value, bytes) else value
