"""Runs the product. Tests start in an empty folder of their own, so names are relative."""

import contextlib
import io
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import typemerge
from typemerge._cli.main import main

from support.objects import types_object
from support.pdbs import Pdb


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def put(name, data):
    """Write a file, and return its name."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    return name


def put_objects(*record_lists):
    return [put(f"{number}.obj", types_object(records)) for number, records in enumerate(record_lists)]


def assert_sound(pdb, inputs=()):
    """Not even a warning is allowed in a PDB of ours.

    A link carries over which ids a string is made of, so that one rule may be broken if an input breaks it too.
    """
    findings = typemerge.verify([Path(pdb).absolute()]).findings
    if findings and inputs and any(finding.rule == "id-strings" for finding in typemerge.verify(inputs).findings):
        findings = [finding for finding in findings if finding.rule != "id-strings"]
    assert not findings, "\n".join(map(str, findings))


def link(inputs, output="out.pdb", **options):
    """Link through the library, and verify the PDB. What is returned also has the `result`."""
    result = typemerge.link(inputs, output, **options)
    assert_sound(output, inputs)
    pdb = Pdb(output)
    pdb.result = result
    return pdb


def cli(*arguments):
    """Run a command line in this process. If it links a PDB, verify that."""
    arguments = list(map(str, arguments))
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        status = main(arguments)
    if status == 0 and arguments[:1] == ["link"] and not {"-h", "--help"}.intersection(arguments):
        for option, value in pairwise(arguments):
            if option in ("-o", "--output"):
                assert_sound(value)
    return Outcome(status, out.getvalue(), err.getvalue())
