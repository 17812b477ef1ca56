"""An object's debug info in the form that the PDB wants, but with no addresses yet."""

from typing import NamedTuple

from typemerge._base.files import Buffer


class Part(NamedTuple):
    data: bytearray | memoryview
    fixups: Buffer  # One for each field of `data` that needs an address; see `fixups.pxd`.


class Parts(NamedTuple):
    stream: Part  # The module's own stream: its symbols, then its lines. Empty if it needs none.
    globals: Part  # Its records for the table of global symbols, but for typedefs and constants.
    frame_data: Part
    fpo: Part


class ModuleContent(NamedTuple):
    parts: Parts
    symbol_bytes: int  # Where the lines start in the stream.
    externals: Buffer  # The symbols whose addresses the fixups need by name.
