"""`typemerge dump`."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import click

from typemerge._base.text import counted, printable
from typemerge._cli import options
from typemerge._cli.console import Console
from typemerge._cli.reports import json_option, wrote_json
from typemerge._tools.explain.dump import Record, dump
from typemerge._tools.explain.layout import Field


def _index_range(text: str) -> range:
    try:
        first, dash, last = text.partition("-")
        indices = range(int(first, 0), int(last if dash else first, 0) + 1)
    except ValueError:
        indices = range(0)
    if not indices:
        raise click.BadParameter(f"'{text}' is not an index such as 0x1003, or a range such as 0x1000-0x1010")
    return indices


@click.command("dump")
@options.inputs
@click.option("--name", "names", multiple=True, metavar="PATTERN", help="Types with such a name; * and ? are wild.")
@click.option("--index", "ranges", multiple=True, type=_index_range, metavar="N[-M]", help="Records with this index.")
@click.option("--ids", is_flag=True, help="Read the ids (IPI): functions, strings and source lines.")
@options.search_paths
@options.strict
@options.jobs
@json_option
def command(ranges: tuple[range, ...], json_path: str | None, **arguments: Any) -> None:
    """Print type records, and classes with their offsets and holes.

    With neither --name nor --index, all are printed.

    \b
    Examples:
      typemerge dump app.pdb --name "net::Packet*"
      typemerge dump a.obj --index 0x1000-0x1010
    """
    with Console() as console:
        result = dump(**arguments, indices=chain(*ranges), on_warning=console.warn, on_progress=console.progress)
    if not wrote_json(json_path, result):
        for record in result:
            print(*map(printable, _lines(record)), sep="\n")


def _lines(record: Record) -> Iterator[str]:
    title = f"{record.type_index:#06x} {record.kind}"
    sources = "".join(f"  {file}:{line}" for file, line in record.sources)
    if record.fields is None and record.enumerators is None:
        references = [f"{index:#06x}" for index in record.references if index and not record.members]
        yield f"{title}  {record.text}{sources}".rstrip() + (f"  -> {' '.join(references)}" if references else "")
        yield from (f"    {member}" for member in record.members)
        return
    yield title + sources
    unused = sum(field.size or 0 for field in record.fields or () if field.kind in ("hole", "padding"))
    size = "unknown size" if record.size is None else counted(record.size, "byte")
    yield f"{record.text} {{  // {size}" + (f", {unused:,} unused" if unused else "")
    if record.fields:
        yield "    /* offset   size */"
    yield from map(_field_line, record.fields or ())
    yield from (f"    {name} = {value}," for name, value in (record.enumerators or {}).items())
    yield "};"


def _field_line(field: Field) -> str:
    offset, size = ("?" if figure is None else str(figure) for figure in (field.offset, field.size))
    if field.bit_size is not None:
        offset, size = f"{offset}:{field.bit_offset}", f":{field.bit_size}"
    text = f"{field.declaration};" if field.declaration else f"// {field.kind}"
    return f"    /* {offset:>6} {size:>6} */  {text}"
