"""Runs the drop-in, and tells who wrote a PDB."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pefile
import pytest

import typemerge

from support import records as r
from support.pdbs import Pdb
from support.program import compile_source
from support.running import put
from support.tools import FIXTURES, llvm, run

ENTRY = ["/entry:main", "/subsystem:console"]
OBJECTS = [FIXTURES / name for name in ("a.obj", "b.obj", "c.obj")]
SMALL = [*OBJECTS, *ENTRY, "/out:app.exe"]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a script, or it needs signals")


def lld(version=22):
    """lld-link of that version. For 22, a later one will do."""
    if version == 22:
        return os.environ.get("LLD_LINK") or llvm("lld-link")
    return llvm("lld-link", exactly=version)


def start(*arguments, entry="run", **variables):
    """A variable that is None is unset."""
    Path("temp").mkdir(exist_ok=True)
    ours = {"TMPDIR": "temp", "XDG_CACHE_HOME": "cache", "TYPEMERGE_LOG": "log"}
    environment = os.environ | {name: os.path.abspath(path) for name, path in ours.items()} | variables
    if "TYPEMERGE_LINKER" not in variables:
        environment["TYPEMERGE_LINKER"] = lld()
    command = [sys.executable, "-c", f"from typemerge._launch import {entry}; {entry}()", *map(str, arguments)]
    environment = {name: value for name, value in environment.items() if value is not None}
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, env=environment)


def drop_in(*arguments, **options):
    """Whatever happens, no temporary file may stay. What is returned also has the `log` entry."""
    before = len(log())
    with start(*arguments, **options) as process:
        out, err = process.communicate(timeout=120)
    assert not [*Path("temp").iterdir(), *Path().rglob("*.tmp"), *Path().rglob("*lock")]
    done = subprocess.CompletedProcess(process.args, process.returncode, out, err)
    done.log = next(iter(log()[before:]), None)
    return done


def log():
    return list(map(json.loads, Path("log").read_text().splitlines())) if Path("log").exists() else []


def assert_ours(done, pdb="app.pdb", image="app.exe"):
    """One silent link, with our PDB."""
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert (done.log["pdb_by"], done.log["links"], writer_of(pdb, image)) == ("typemerge", 1, "typemerge")


def writer_of(pdb="app.pdb", image="app.exe"):
    """Who wrote the PDB, which must belong to the image."""
    assert typemerge.verify([pdb], image=image).ok
    return "lld" if Pdb(pdb).guid.endswith(b"LLD PDB.") else "typemerge"


def layout(name):
    pe = pefile.PE(data=Path(name).read_bytes())
    sizes = {section.Name.rstrip(b"\0"): section.Misc_VirtualSize for section in pe.sections}
    header = pe.FILE_HEADER
    tail = pe.__data__[header.PointerToSymbolTable + 18 * header.NumberOfSymbols :]
    strings = tail.rstrip(b"\0") if header.PointerToSymbolTable else None
    return sizes | {b".rdata": None, "symbols": header.NumberOfSymbols, "strings": strings}


def script(path, text):
    Path(put(path, f"#!/bin/sh\n{text}\n")).chmod(0o755)
    return os.path.abspath(path)


def library_without_its_server(path):
    """Its one member is a /Zi object that defines `wanted`."""
    member = compile_source(put("member.c", "int wanted;"))
    run(llvm("llvm-objcopy"), "-R", ".debug$T", "-R", ".debug$S", member)
    types = put("types.bin", r.words(4) + r.type_server(bytes(range(16)), "gone.pdb"))
    run(llvm("llvm-objcopy"), "--add-section", f".debug$T={types}", "--set-section-flags=.debug$T=debug", member)
    run(llvm("llvm-lib"), f"/out:{path}", member)
