"""Gathers the entries of the tables, unsorted, while the modules are built."""

from typemerge.pdb._gsi import SymbolRecords


class TableEntries:
    """The records are in the PDB's own layouts."""

    def __init__(self) -> None:
        self.globals = SymbolRecords()
        self.module_contributions: list[bytes] = []
        self.contributions = bytearray()  # `build_address_tables` joins the modules', sorts them and fills the gaps.
        self.frame_data = bytearray()
        self.fpo = bytearray()
        self.header_files: list[int] = []  # Those that define types and that no object lists, as offsets in /names.
