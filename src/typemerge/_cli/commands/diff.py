"""`typemerge diff`."""

from collections.abc import Iterator
from typing import Any

import click

from typemerge._base.errors import TypemergeError
from typemerge._base.text import counted, printable
from typemerge._cli import options
from typemerge._cli.console import Console
from typemerge._cli.process import report
from typemerge._cli.reports import json_option, wrote_json
from typemerge._tools.diff.job import AddressDifference, Difference, DiffResult, diff

_TROUBLE = 2  # As with diff and cmp, so that a script can tell "different" from "not compared".


@click.command("diff")
@click.argument("a", metavar="A.pdb")
@click.argument("b", metavar="B.pdb")
@click.option("--addresses", is_flag=True, help="Also compare addresses, lines, publics and thunks.")
@click.option("--dia", is_flag=True, help="As --addresses, and also list what Microsoft's DIA finds only in A.")
@click.option(
    "--limit", type=click.IntRange(min=0), default=20, show_default=True, metavar="N", help="Differences to list."
)
@options.strict
@json_option
def command(json_path: str | None, **arguments: Any) -> int:
    """Check that the symbols of two PDBs have the same types.

    Numbering and unreferenced types play no part, nor do addresses without --addresses. If neither PDB describes an
    image, all their definitions are compared too. The exit status is 1 if there is a difference, and 2 if the files
    cannot be compared.

    \b
    Examples:
      typemerge diff original.pdb packed.pdb
      typemerge diff linker.pdb typemerge.pdb --addresses
      typemerge diff old.pdb new.pdb --limit 1000 --json changes.json
    """
    try:
        with Console() as console:
            result = diff(**arguments, on_warning=console.warn)
        printed = wrote_json(json_path, result)
    except TypemergeError as error:
        report("error", str(error))
        return _TROUBLE
    if not printed:
        for line in (*(_line(result, difference) for difference in result.differences), *_summary(result)):
            print(printable(line))
    return 0 if result.equal else 1


def _line(result: DiffResult, difference: Difference | AddressDifference) -> str:
    change, kind, name, scope, module, index_a, index_b, within, *places = difference
    address_a, address_b, name_b = places or ("", "", "")
    what = " ".join(filter(None, (kind, name, scope and f"in {scope}", module and f"({module})")))
    if kind.startswith("DIA ") and within:
        what += f", {within}"
    if change != "changed":
        address = address_a or address_b
        return f"only in {result.a if change == 'only_a' else result.b}: {what}{address and f' at {address}'}"
    if address_a != address_b:
        return f"changed: {what}: at {address_a} against {address_b}"
    if index_a is None or index_b is None:
        cause = f"against {name_b}" if name_b else "its file's checksum" if kind == "line" else "another field differs"
        return f"changed: {what}{address_a and f' at {address_a}'}: {cause}"
    cause = f", differing in {within}" if within not in ("", name) else ""
    return f"changed: {what}: {index_a:#x} against {index_b:#x}{cause}"


def _summary(result: DiffResult) -> Iterator[str]:
    if result.total > len(result.differences) > 0:
        yield f"and {result.total - len(result.differences):,} more; --limit lists them"
    for path, count in ((result.a, result.defined_only_a), (result.b, result.defined_only_b)):
        if count:
            yield f"note: only {path} defines {counted(count, 'type')} that both declare"
    for path, count in ((result.a, result.allowed_a), (result.b, result.allowed_b)):
        if count:
            yield f"note: only {path} has {counted(count, 'record')} of kinds that not every linker writes"
    noun = "symbol" if result.compared == "symbols" else "record"
    if result.compared == "types":
        yield "note: neither PDB describes an image, so all their definitions and function ids were compared too"
    if result.dia_facts is not None:
        found = f"DIA finds {counted(result.dia_facts, 'fact')} in {result.a}"
        yield f"{found}, and {result.dia_missing:,} of them not in {result.b}"
    changed = f"{counted(result.changed, noun)} changed, {result.only_a:,} only in {result.a}"
    changed += f", {result.only_b:,} only in {result.b}"
    changed += f"; {counted(result.changed_definitions, 'definition')} changed" if result.changed_definitions else ""
    yield f"no differences in {counted(result.count_a, noun)}" if result.equal else changed
