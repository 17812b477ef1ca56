"""The computed layout on committed images. No tool runs."""

import os
import random
import shutil
import struct
from contextlib import suppress
from pathlib import Path

import pefile
import pytest

import typemerge
from typemerge._base.errors import Malformed
from typemerge._base.session import Session
from typemerge._link.context import Context
from typemerge._link.driver import run_link
from typemerge._link.linker_protocol import Linker
from typemerge._link.options import LinkOptions
from typemerge._merge.digest_sources import DigestSources
from typemerge._placement.computed._selection import Comdats, Flavor, Selection
from typemerge._placement.computed._summaries import groups_of, summarize, table_without_addresses
from typemerge._placement.report import LayoutMismatch, LayoutRules
from typemerge.coff._object import ObjectFile

from support.program import knowing_load_order
from support.running import link
from support.tools import FIXTURES

OBJECTS = ["a.obj", "b.obj", "c.obj"]
LLD, LINK_EXE = LayoutRules(22, False, False, b""), LayoutRules(None, False, False, b"")
LINKS = ["../edited/first", "../edited/edited"]


def copy(folder):
    for path in (FIXTURES / folder).glob("*.*"):
        shutil.copy(path, path.name)
    os.utime("app.map")


def link_computed(rules, order=OBJECTS):
    options, session = LinkOptions("computed.pdb", image="app.exe", layout=rules, stamp=True), Session(1)
    with knowing_load_order(*order), session.job("link"):
        run_link(Context(session, options, Linker(session, OBJECTS), DigestSources("auto", None, True)))


@pytest.mark.parametrize("folder", LINKS)
def test_the_addresses_are_those_of_the_map(folder):
    copy(folder)
    link(OBJECTS, image="app.exe", map="app.map", stamp=True)
    copy(folder)
    link_computed(LINK_EXE)
    assert typemerge.verify("computed.pdb", image="app.exe").ok
    assert typemerge.diff("out.pdb", "computed.pdb", addresses=True).differences == ()


@pytest.mark.parametrize("folder", LINKS)
def test_a_wrong_load_order_is_caught(folder):
    copy(folder)
    with pytest.raises(LayoutMismatch):
        link_computed(LINK_EXE, ["b.obj", "a.obj", "c.obj"])
    assert not Path("computed.pdb").exists()


@pytest.mark.parametrize("folder", LINKS)
def test_one_other_byte_in_the_code_is_caught(folder):
    copy(folder)
    data = bytearray(Path("app.exe").read_bytes())
    data[pefile.PE(data=bytes(data)).sections[0].PointerToRawData] ^= 1
    Path("app.exe").write_bytes(data)
    with pytest.raises(LayoutMismatch, match=r"\.obj: section \d+ does not follow"):
        link_computed(LINK_EXE)


@pytest.mark.parametrize("folder", [".", "x86", "arm64"])
def test_an_image_from_which_lld_has_removed_code_is_caught(folder):
    copy(folder)
    with pytest.raises(LayoutMismatch):
        link_computed(LLD)


def summary_of(data, flavor):
    selection = Selection(ObjectFile(data), flavor)
    selection.compete(Comdats())
    return summarize(selection)


def damaged(data, dice):
    data = bytearray(data)
    for _ in range(dice.randint(1, 8)):
        data[dice.randrange(len(data))] = dice.choice([0, 1, 0x7F, 0x80, 0xFF, dice.randrange(256)])
    return bytes(data)


@pytest.mark.parametrize("flavor", Flavor)
def test_the_summary_of_a_damaged_object_is_sound_or_refused(flavor):
    dice, data, refused = random.Random(flavor.name), (FIXTURES / "a.obj").read_bytes(), 0
    for _ in range(500):
        try:
            summary = summary_of(damaged(data, dice), flavor)
        except Malformed:
            refused += 1
        else:
            assert Comdats().accepts(summary, flavor) in (True, False)  # It raises if the summary makes no sense.
    assert 0 < refused < 500


def test_a_damaged_summary_is_refused_or_harmless():
    dice, summary, accepted = random.Random(0), summary_of((FIXTURES / "a.obj").read_bytes(), Flavor.LLD), 0
    for _ in range(1000):
        with suppress(Malformed):
            if Comdats().accepts(other := damaged(summary, dice), Flavor.LLD):
                accepted += bool(groups_of(other) and table_without_addresses(other))
    assert 0 < accepted < 1000


@pytest.mark.parametrize(("name", "is_public"), [(b"_check_$fo_default$", False), (b"_check_default", True)])
def test_link_exe_hides_the_variable_that_stands_in_for_an_overridden_function(name, is_public):
    copy(LINKS[0])
    data = bytearray(Path("c.obj").read_bytes())
    coff, (table, count) = ObjectFile(bytes(data)), struct.unpack_from("<II", data, 8)
    section = coff.find(b".text")[0][1]
    strings = data[table + 18 * count :]
    data[table + 18 * count :] = struct.pack("<IIIhHBB", 0, len(strings), 0, section, 0, 2, 0)
    data += struct.pack("<I", len(strings) + len(name) + 1) + strings[4:] + name + b"\0"
    struct.pack_into("<I", data, 12, count + 1)
    Path("c.obj").write_bytes(data)
    link_computed(LINK_EXE)
    assert (name in Path("computed.pdb").read_bytes()) == is_public
