"""What is carried over from a PDB that was given as an input, apart from its types: its typedefs and constants."""

from typemerge._base.files import open_input
from typemerge._base.text import decode, some
from typemerge._link.context import Context
from typemerge._link.modules._builder import ModuleBuilder
from typemerge.pdb import names
from typemerge.pdb._gsi import HashedSymbols
from typemerge.pdb.reader import PdbReader

_BOOKKEEPING = (names.STREAM_NAME, b"/LinkInfo", b"/TMCache", b"/UDTSRCLINEUNDONE")


def carry_over(ctx: Context, path: str) -> None:
    """Take its typedefs and constants. Its other symbols have the addresses of another image, and get a warning."""
    file, data = open_input(path)
    pdb = PdbReader(path, data)
    if not ((header := pdb.dbi_header()) and (modules := pdb.modules())):  # A type server.
        return
    builder = ModuleBuilder(ctx.types.server_maps[ctx.servers.add_input(file)])
    pdb.parse(header.records_stream, "symbol records", builder.add_global_records)
    ctx.entries.globals.add(HashedSymbols(builder.finish()[1]))
    lost = [
        f"stream {decode(name)}"
        for name, number in pdb.info.named_streams.items()
        if name not in _BOOKKEEPING and any(pdb.msf.sizes[number : number + 1])
    ]
    if builder.addressed or any(module.c13_bytes or module.c11_bytes for module in modules):
        lost.insert(0, "functions, variables, public symbols and lines")
    if lost:
        ctx.session.warn(f"{path}: only its types, typedefs and constants are merged; left out: {some(lost)}")
