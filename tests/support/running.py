"""Runs the product. Tests start in an empty folder of their own, so names are relative."""

import contextlib
import io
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


def link(inputs, output="out.pdb", **options):
    """Link through the library. The PDB that is returned also has the `result`."""
    result = typemerge.link(inputs, output, **options)
    pdb = Pdb(output)
    pdb.result = result
    return pdb


def cli(*arguments):
    """Run a command line in this process."""
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        status = main(list(map(str, arguments)))
    return Outcome(status, out.getvalue(), err.getvalue())
