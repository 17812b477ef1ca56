from typemerge.coff._object import ObjectFile

def dwarf_sections(
    coff: ObjectFile,
) -> dict[int, tuple[bytes, int, int, int, bytes, int | None, dict[int, tuple[int, int]]]]: ...
