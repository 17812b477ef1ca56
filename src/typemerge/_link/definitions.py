"""Writes the ids of a PDB with an image, in which each type's definition line names a module.

Microsoft's reader finds that line only in the form that link.exe writes, and only if the module lists the file.
"""

from typemerge._base.pipeline import Task
from typemerge._link._definitions import with_modules
from typemerge._link.context import Context
from typemerge._link.modules.module import ModuleKind
from typemerge.codeview._types import TypeRecords
from typemerge.pdb import limits


def write_ids(ctx: Context) -> Task:
    """A header that holds only types is in no object's list of files. The linker's module then lists it."""
    linker = next(number for number, module in enumerate(ctx.modules, 1) if module.kind is ModuleKind.LINKER)
    listed_by: dict[int, int] = {}
    for number, entry in reversed(list(enumerate(ctx.pdb.modules, 1))):
        listed_by |= dict.fromkeys(entry.files, number)
    # Older compilers record a file's name in lower case in one place and not in the other.
    names = ctx.pdb.names.by_offset()
    any_case = {names[offset].lower(): offset for offset in listed_by}

    def locate_offset(offset: int) -> tuple[int, int] | None:
        if offset not in listed_by:
            if len(ctx.entries.header_files) == limits.FILES_PER_MODULE:
                return None
            ctx.entries.header_files.append(offset)
            listed_by[offset] = linker
        return offset, listed_by[offset]

    def locate_name(name: bytes) -> tuple[int, int] | None:
        path = ctx.module_writer.source_file(name)
        same = ctx.pdb.names.find(path)
        return locate_offset(same if same in listed_by else any_case.get(path.lower()) or ctx.pdb.names.add(path))

    records = with_modules(TypeRecords(ctx.ids.records()), locate_name, locate_offset)
    if records:
        yield
        write = ctx.pdb.ipi.reserve(ctx.ids.count, len(records))
        yield
        write(records)
