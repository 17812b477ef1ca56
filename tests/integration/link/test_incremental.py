"""What an incremental link reuses, when it links in full, and what its state survives."""

import errno
import io
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import typemerge
from typemerge._base import files
from typemerge._link.incremental import inputs as versions
from typemerge._link.incremental import state as state_module

from support import records as r
from support.edits import Project, assert_equivalent, is_blank
from support.objects import archive, types_object
from support.pdbs import Pdb, server_pdb
from support.running import cli, link, put
from support.tools import FIXTURES

GUID = bytes(range(16))
STATE = "out.pdb.relink"


def chain(seed, count=20):
    """Records that no other seed gives."""
    return [r.pointer(seed), *map(r.pointer, range(0x1000, 0x1000 + count - 1))]


@pytest.fixture
def objects():
    return [put(f"{n}.obj", types_object(chain(0x10 + n))) for n in range(8)]


def relink(inputs, **options):
    """Returns (reused, rebuilt, reason), after holding the PDB against a full link's."""
    result = link(inputs, incremental=True, **options).result
    typemerge.link(inputs, "full.pdb", **options)
    assert_equivalent("out.pdb", "full.pdb")
    return result.incremental


def test_only_what_changed_is_read(objects, monkeypatch):
    monkeypatch.setattr(versions, "_FINE_CLOCK", -(10**10))
    monkeypatch.setattr(versions, "_COARSE_CLOCK", -(10**10))
    assert relink(objects) == (0, 8, f"there is no {STATE}")
    put("3.obj", types_object(chain(0x13, 21)))
    opened = set()
    monkeypatch.setattr(files, "_open", lambda path, *rest, real=files._open: opened.add(path) or real(path, *rest))
    assert typemerge.link(objects, "out.pdb", incremental=True).incremental == (7, 1, None)
    assert opened == {"3.obj"}
    assert relink(objects) == (8, 0, None)


def test_added_removed_repeated_and_reordered_objects(objects):
    relink(objects[:6])
    assert relink([objects[7], *objects[:5]]) == (5, 1, None)
    assert relink([*objects[4::-1], objects[7], objects[0]]) == (6, 1, None)


def test_dead_types_are_blank_until_they_pass_a_quarter(objects):
    relink(objects)
    put("0.obj", types_object(chain(0x70)))
    assert (relink(objects), sum(map(is_blank, Pdb("out.pdb").types))) == ((7, 1, None), 20)
    put("0.obj", types_object(chain(0x10)))
    assert (relink(objects), sum(map(is_blank, Pdb("out.pdb").types))) == ((7, 1, None), 40)
    put("0.obj", types_object(chain(0x71)))
    assert (relink(objects), sum(map(is_blank, Pdb("out.pdb").types))) == ((7, 1, None), 60)
    assert relink(objects) == (0, 8, "over a quarter of the types are dead")
    assert Pdb("out.pdb").records == Pdb("full.pdb").records


def test_each_link_repeats_a_warning(objects):
    inputs = [*objects, put("odd.obj", types_object([b"\6\0\x77\x77\0\0\0\0"]))]
    first, second = (link(inputs, incremental=True).result for _ in range(2))
    assert second.incremental == (8, 1, None)
    assert first.warnings == second.warnings != ()


def test_it_links_in_full_when_most_has_changed(objects):
    relink(objects)
    for number, name in enumerate(objects[1:]):
        put(name, types_object(chain(0x10 + number, 30)))
    assert relink(objects) == (0, 8, "most of the inputs have changed")


def test_a_library_with_one_new_member():
    members = [(f"{n // 2}.obj", types_object(chain(0x10 + n))) for n in range(8)]
    relink(put("a.lib", archive(members)))
    put("a.lib", archive([("new.obj", types_object(chain(0x40))), *members]))
    assert relink("a.lib") == (8, 1, None)
    put("a.lib", archive([*members[:7], (members[7][0], types_object(chain(0x41)))]))
    assert relink("a.lib") == (7, 1, None)


def test_a_thin_archives_member_changes_without_it(objects):
    relink(put("a.lib", archive([(name, Path(name).read_bytes()) for name in objects], "thin")))
    put("2.obj", types_object(chain(0x40)))
    assert relink("a.lib") == (7, 1, None)


def test_a_type_server_that_grows_or_is_made_anew(objects):
    put("vc.pdb", server_pdb(GUID, chain(0x40)))
    inputs = [*objects, *(put(f"zi{n}.obj", types_object([r.type_server(GUID, "vc.pdb")])) for n in range(2))]
    relink(inputs)
    assert relink(inputs) == (10, 0, None)
    put("vc.pdb", server_pdb(GUID, chain(0x40, 25)))
    assert relink(inputs) == (10, 0, None)
    put("vc.pdb", server_pdb(GUID, chain(0x41)))
    assert relink(inputs) == (8, 2, None)
    assert relink(objects) == (8, 0, None)


def test_a_changed_pch_object_changes_its_users(objects):
    def pch(seed):
        return put("pch.obj", types_object([*chain(seed, 4), r.end_precomp(7)], ".debug$P"))

    user = types_object([r.precomp(4, 7, "pch.obj"), r.pointer(0x1003)])
    inputs = [*objects, pch(0x40), put("user.obj", user)]
    relink(inputs)
    put("user.obj", types_object([r.precomp(4, 7, "pch.obj"), r.pointer(0x1003), r.pointer(0x1004)]))
    assert relink(inputs) == (9, 1, None)
    pch(0x41)
    assert relink(inputs) == (8, 2, None)


def test_an_object_with_other_hashes_than_the_rest(objects):
    relink(objects)
    put("0.obj", types_object(chain(0x70)))
    relink(objects)
    typemerge.add_hashes("1.obj")
    assert relink(objects) == (7, 1, None)
    put("2.obj", types_object(chain(0x11, 22)))
    assert relink(objects) == (7, 1, None)


@pytest.mark.parametrize("trusts_times", [False, True])
def test_an_edit_that_keeps_the_size_and_the_time_is_seen(objects, monkeypatch, trusts_times):
    if trusts_times:
        if os.name == "nt":
            pytest.skip("Windows keeps no time of a file's last change of any kind")
        time.sleep(0.1)
    else:  # As if the clock stood still.
        real = os.stat
        frozen = {name: real(name) for name in objects}
        monkeypatch.setattr(versions.os, "stat", lambda path, **more: frozen.get(path) or real(path, **more))
        monkeypatch.setattr(versions, "_FINE_CLOCK", 10**11)
        monkeypatch.setattr(versions, "_COARSE_CLOCK", 10**11)
    relink(objects)
    before = os.stat("1.obj")
    put("1.obj", types_object(chain(0x40)))
    os.utime("1.obj", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert relink(objects) == (7, 1, None)


def flip(path, at):
    data = bytearray(Path(path).read_bytes())
    data[at] ^= 2
    put(path, bytes(data))


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda: os.unlink(STATE), "there is no"),
        (lambda: put(STATE, b""), "is damaged"),
        (lambda: put(STATE, Path(STATE).read_bytes()[:-9]), "is damaged"),
        (lambda: flip(STATE, 20), "is damaged"),
        (lambda: flip(STATE, -40), "is damaged"),
        (lambda: flip(STATE, 8), "is of version "),
        (lambda: os.unlink("out.pdb"), "out.pdb: no such file"),
        (lambda: flip("out.pdb", -5000), "was not written with this"),
        (lambda: put("out.pdb", "text"), "was not written with this"),
        (lambda: typemerge.link("1.obj", "out.pdb"), "was not written with this"),
        (lambda: typemerge.link("1.obj", "out.pdb", incremental=True, hasher="sha1"), "the options"),
    ],
)
def test_a_state_that_is_no_use_is_no_warning(objects, spoil, reason):
    relink(objects)
    spoil()
    status, out, err = cli("link", *objects, "-o", "out.pdb", "--incremental", "--strict", "-v", "--json", "-")
    report = json.loads(out)["incremental"]
    assert (status, report["reused"], report["rebuilt"], reason in report["reason"]) == (0, 0, 8, True)
    assert f"note: linked in full, as {report['reason']}" in err
    assert "8 modules reused, 0 rebuilt" in cli("link", *objects, "-o", "out.pdb", "--incremental", "--summary").out


@pytest.mark.parametrize("options", [{"exact": True}, {"hasher": hash}, {"compress": True}])
def test_options_that_rule_reuse_out(objects, options):
    for _ in range(2):
        assert typemerge.link(objects, "out.pdb", incremental=True, **options).incremental.reused == 0
    assert typemerge.verify("out.pdb").ok


@pytest.mark.parametrize("output", ["out.pdb", STATE])
def test_an_output_that_is_hard_linked_elsewhere_stays_there(objects, output):
    relink(objects)
    os.link(output, "kept")
    before = Path("kept").read_bytes()
    put("0.obj", types_object(chain(0x70)))
    assert (relink(objects), Path("kept").read_bytes()) == ((7, 1, None), before)
    assert relink(objects) == (8, 0, None)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot replace a file that another link has open")
def test_links_within_a_relink_do_not_disturb_it(objects):
    """Were they to update the state in place, the second would overwrite pieces that the outer link has yet to read."""
    reasons = []

    def link_others(phase, done, total):
        if phase == "copy types" and not reasons:
            reasons.extend(typemerge.link(objects[:n], "out.pdb", incremental=True).incremental[2] for n in (7, 6, 5))

    relink(objects)
    outer = typemerge.link(objects, "out.pdb", incremental=True, jobs=1, on_progress=link_others)
    assert (outer.incremental, reasons) == ((8, 0, None), [f"another link is using {STATE}", None, None])
    assert relink(objects) == (0, 8, f"{STATE} was not written with this out.pdb")


def test_the_state_uses_its_room_again(objects):
    relink(objects)
    first = os.stat(STATE)
    for edit in range(20):
        put("0.obj", types_object(chain(0x10, 20 + edit % 2)) + bytes(edit))
        assert relink(objects)[2] is None
    assert (os.stat(STATE).st_ino, os.stat(STATE).st_size < 4 * first.st_size) == (first.st_ino, True)


def test_a_state_that_cannot_be_updated_brings_the_old_pdb_back(objects, monkeypatch):
    """The header comes last, so the old state outlives the new pieces that were written before it."""

    class Full(io.FileIO):
        def write(self, data):
            if self.tell() == 0:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    relink(objects)
    before = Path("out.pdb").read_bytes()
    put("0.obj", types_object(chain(0x70)))
    with monkeypatch.context() as patches, pytest.raises(typemerge.OutputError, match=f"{STATE}: cannot write: no"):
        patches.setattr(state_module, "open", lambda path, mode: Full(path, "r+"), raising=False)
        typemerge.link(objects, "out.pdb", incremental=True)
    assert (Path("out.pdb").read_bytes(), relink(objects)) == (before, (7, 1, None))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no resource limits, and locks open files")
def test_a_full_disk_and_links_at_the_same_time(objects):
    import resource

    relink(objects)
    before = {path: path.read_bytes() for path in Path().glob("out.*")}
    put("0.obj", types_object(chain(0x70)))
    command = [sys.executable, "-B", "-m", "typemerge", "link", "-o", "out.pdb", "--incremental"]
    for room in (0, 500, 30_000):
        limit = lambda room=room: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))  # noqa: E731
        assert b"cannot write" in subprocess.run([*command, *objects], preexec_fn=limit, capture_output=True).stderr
        assert {path: path.read_bytes() for path in [*Path().glob("out.*"), *Path().glob("*.tmp")]} == before
    links = [subprocess.Popen([*command, *objects[:count]]) for count in (6, 7, 8, 7)]
    assert [process.wait() for process in links] == [0] * 4
    assert typemerge.verify("out.pdb").ok
    relink(objects)


def test_the_fixtures_with_their_image():
    shutil.copytree(FIXTURES / "x86", ".", dirs_exist_ok=True)
    inputs, linked = (
        ["a.obj", "b.obj", "c.obj"],
        {"image": "app.exe", "map": "app.map", "stamp": True, "pdb_alt_path": "a.pdb"},
    )
    relink(inputs, **linked)
    put("c.obj", Path("c.obj").read_bytes() + b"\0")
    assert relink(inputs, **linked, stripped="public.pdb", natvis=put("v.natvis", "<v/>"), depfile="out.d") == (
        2,
        1,
        None,
    )
    assert "a.obj" in Path("out.d").read_text()


@pytest.mark.parametrize("machine", ["x64", "x86", "arm64"])
def test_a_grown_function_moves_the_other_modules(machine):
    project = Project(machine)
    project.relink()
    project.versions[1] = 3
    assert project.relink() == (4, 1, None)
    project.called.add(4)  # `main` changes, and a member comes.
    assert project.relink() == (4, 2, None)
    project.versions[0] = 2  # It gives a function up to part 2, and takes two strings from part 1.
    assert project.relink() == (3, 3, None)


def test_static_functions_of_one_name_stay_with_their_objects_when_those_swap():
    project = Project()
    project.versions = {1: 0, 3: 0, 5: 0, 7: 0}
    project.members, project.called = set(), {1, 3, 5, 7}
    project.relink()
    project.versions = {1: 0, 7: 0, 5: 0, 3: 0}
    assert project.relink().reused >= 4
