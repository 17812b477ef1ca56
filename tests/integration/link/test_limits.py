"""The limits of the format, lowered so that small inputs pass them."""

import os
from pathlib import Path

import pytest

import typemerge
from typemerge.pdb import limits

from support import records as r
from support.running import link, put, put_objects


def strings(count, tag="s"):
    return [r.string_id(f"{tag}{number:0990}") for number in range(count)]


@pytest.fixture
def inputs():
    put("out/x.pdb", "old")
    return put_objects(strings(10, "a"), strings(400, "b"), strings(100, "c"))


def test_page_sizes_are_skipped_until_one_fits(inputs, monkeypatch):
    expected = link(inputs).records
    monkeypatch.setattr(limits, "PAGES", 60)
    pdb = link(inputs, "out/x.pdb")
    assert (pdb.page_size, pdb.records, os.listdir("out")) == (16384, expected, ["x.pdb"])


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("STREAM_BYTES", 450_000, r"IPI stream .* limit of 450,000 bytes; the largest contributors are 1\.obj"),
        ("LAST_INDEX", 0x1000 + 508, r"the last index, 0x11fc; the largest contributors are 1\.obj"),
        ("MODULES", 2, "modules pass the limit of 2"),
        ("PAGES", 20, "does not fit pages of 32,768 bytes"),
        ("STREAMS", 8, "limit of 8 streams"),
    ],
)
def test_past_a_limit_the_old_output_stays(inputs, monkeypatch, limit, value, message):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(typemerge.LimitError, match=message):
        link(inputs, "out/x.pdb")
    assert (os.listdir("out"), Path("out/x.pdb").read_bytes()) == (["x.pdb"], b"old")


def test_a_limit_itself_is_allowed(inputs, monkeypatch):
    expected = link(inputs)
    reached = {
        "PAGES": expected.page_count,
        "STREAMS": len(expected.sizes),
        "STREAM_BYTES": max(expected.sizes),
        "MODULES": len(expected.modules),
        "LAST_INDEX": 0x1000 + len(expected.items) - 1,
    }
    for limit, value in reached.items():
        monkeypatch.setattr(limits, limit, value)
    assert link(inputs, strict=True).data == expected.data


def test_too_many_modules_are_refused_before_any_is_merged(monkeypatch):
    monkeypatch.setattr(limits, "MODULES", 2)
    with pytest.raises(typemerge.LimitError):
        link(put_objects(*[[r.pointer(0x9999)]] * 3))
