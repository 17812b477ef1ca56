"""Outputs come together or not at all, and temporary files never stay."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import typemerge
from typemerge._base import outputs as staging
from typemerge._base.outputs import Outputs

from support.running import put


def files():
    return {path.name: path.read_text() for path in Path().iterdir()}


def refuse(*arguments):
    raise OSError(5, "Input/output error")


def write_three(last_step=None):
    with Outputs() as outputs:
        for name in "abc":
            outputs.write(name, b"new")
        outputs.commit(last_step)


@pytest.mark.parametrize("hard_links", [True, False])
@pytest.mark.parametrize("failure", [OSError(5, "Input/output error"), KeyboardInterrupt()])
def test_a_failure_at_any_rename_leaves_the_old_files(monkeypatch, hard_links, failure):
    put("a", "old"), put("c", "old")
    replace = os.replace

    def failing_once(source, target):
        nonlocal left
        left -= 1
        if left == 0:
            raise failure
        replace(source, target)

    monkeypatch.setattr(os, "replace", failing_once)
    if not hard_links:
        monkeypatch.setattr(os, "link", refuse)
    for left in range(1, 4 if hard_links else 6):  # noqa: B007
        with pytest.raises((typemerge.OutputError, KeyboardInterrupt)):
            write_three()
        assert files() == {"a": "old", "c": "old"}
    write_three()
    assert files() == dict.fromkeys("abc", "new")


def test_a_failure_of_the_last_step_undoes_the_renames():
    put("b", "old")
    with pytest.raises(OSError, match="Input/output"):
        write_three(refuse)
    assert files() == {"b": "old"}


def test_a_file_that_cannot_be_put_back_costs_no_other(monkeypatch):
    put("a", "old"), put("b", "old"), put("c", "old")
    replace = os.replace

    def last_step():
        monkeypatch.setattr(os, "replace", lambda old, new: refuse() if Path(new).name == "c" else replace(old, new))
        refuse()

    with pytest.raises(typemerge.OutputError, match="c: cannot put the previous file back"):
        write_three(last_step)
    assert [files()[name] for name in "abc"] == ["old", "old", "new"]
    assert sorted(files().values()) == ["new", "old", "old", "old"]


def test_the_next_link_removes_what_a_killed_one_left_and_spares_a_running_one():
    script = """
import os
from typemerge._base import outputs as staging
from typemerge._base.outputs import Outputs
outputs = Outputs()
outputs.can_be_remade = True
outputs.write("a", b"killed")
os._exit(0)
"""
    with Outputs() as running, Outputs() as following:
        running.can_be_remade = following.can_be_remade = True
        running.write("a", b"running")
        before = set(os.listdir())
        subprocess.run([sys.executable, "-c", script], check=True)
        assert set(os.listdir()) > before
        following.write("a", b"following")
        following.commit()
        assert set(os.listdir()) == {*before, "a"}
        running.commit()
    assert files() == {"a": "running"}


def test_a_clean_up_that_was_cut_short_is_finished_at_exit():
    script = """
import os, shutil
from typemerge._base.temporary import Temporary
folder, remove = Temporary("."), shutil.rmtree
os.makedirs(folder.path + "/inner")
def interrupted(*arguments, **options):
    shutil.rmtree = remove
    raise KeyboardInterrupt
shutil.rmtree = interrupted
folder.remove()
"""
    assert b"KeyboardInterrupt" in subprocess.run([sys.executable, "-c", script], capture_output=True).stderr
    assert not os.listdir()


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("has_ctypes", [False, True])
def test_large_files_that_can_be_remade_take_their_places_together(fails, has_ctypes, monkeypatch):
    """On Linux they swap names with the old ones."""
    if not has_ctypes:
        monkeypatch.setitem(sys.modules, "ctypes", None)
    new = bytes(8 << 20)
    for name in "ab":
        Path(name).write_text("old")

    def last_step():
        assert Path("a").read_bytes() == Path("b").read_bytes() == new
        if fails:
            raise KeyboardInterrupt

    with suppress(KeyboardInterrupt), Outputs() as outputs:
        outputs.can_be_remade = True
        for name in "ab":
            outputs.write(name, new)
        outputs.commit(last_step)
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == dict.fromkeys("ab", b"old" if fails else new)


def test_a_large_file_that_replaces_an_input_is_renamed_over_it(monkeypatch):
    """Only that makes ext4 write the new file out before the old one goes."""
    renamed = []
    monkeypatch.setattr(os, "replace", lambda source, target: renamed.append(Path(target).name))
    Path("app.exe").write_text("old")
    with Outputs() as outputs:
        outputs.can_be_remade = True
        outputs.stage("app.exe", like=os.stat("app.exe")).write(bytes(8 << 20))
        outputs.commit()
    assert renamed == ["app.exe"]


def test_a_linkers_new_image_that_a_scanner_holds_is_waited_for(tmp_path, monkeypatch):
    """Only Windows refuses to open it meanwhile, hence the stand-in."""
    refusals, opened = [PermissionError(13, "Access is denied")], staging.StagedFile

    def held(*arguments):
        if refusals:
            raise refusals.pop()
        return opened(*arguments)

    monkeypatch.setattr(staging, "StagedFile", held)
    monkeypatch.setattr(staging, "_WAITS_FOR_LOCK", (0,))
    (tmp_path / "new.exe").write_bytes(b"image")
    with Outputs() as outputs:
        outputs.stage(str(tmp_path / "a.exe"), source=str(tmp_path / "new.exe")).write(b"I")
        outputs.commit()
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a.exe": b"Image"}
