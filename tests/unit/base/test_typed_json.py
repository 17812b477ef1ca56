"""JSON that we saved is read back by its annotations, and anything of another shape is refused."""

import json
from typing import NamedTuple

import pytest

from typemerge._base.typed_json import reader_of


class Stamp(NamedTuple):
    size: int
    digest: bytes | None = None


class Saved(NamedTuple):
    name: str
    stamps: list[Stamp]
    spans: dict[str, tuple[int, int]]
    is_whole: bool = False


SAVED = {"name": "a", "stamps": [[1, "00ff"], {"size": 2}], "spans": {"x": [3, 4]}}


def test_values_come_back_as_their_annotations_say():
    found = reader_of(Saved)(json.loads(json.dumps({**SAVED, "of a later version": 1})))
    assert found == Saved("a", [Stamp(1, b"\0\xff"), Stamp(2)], {"x": (3, 4)})
    assert [type(stamp) for stamp in found.stamps] == [Stamp, Stamp]


@pytest.mark.parametrize(
    "damage",
    [
        {"name": 1},
        {"name": None},
        {"is_whole": 1},
        {"stamps": {}},
        {"stamps": [[]]},
        {"stamps": [[-1]]},
        {"stamps": [[1 << 64]]},
        {"stamps": [[True]]},
        {"stamps": [[1.0]]},
        {"stamps": [[1, "not hexadecimal"]]},
        {"spans": {"x": [3]}},
        {"spans": {"x": [3, 4, 5]}},
        {"spans": []},
    ],
    ids=str,
)
def test_another_shape_is_refused(damage):
    with pytest.raises((TypeError, ValueError)):
        reader_of(Saved)({**SAVED, **damage})
