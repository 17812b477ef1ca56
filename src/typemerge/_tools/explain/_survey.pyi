from typemerge.codeview._types import TypeRecords

def tags(records: TypeRecords) -> bytearray:
    """A TagRow for each class, union and enum, with XXH64 of its name, unique name and template, or 0 for none."""

def template_of(name: bytes) -> bytes:
    """The outermost template in a name, or nothing."""

def source_lines(items: TypeRecords) -> bytearray:
    """A LineRow for each LF_UDT_SRC_LINE and LF_UDT_MOD_SRC_LINE."""

def owners(types: TypeRecords, items: TypeRecords) -> bytearray:
    """A u32 for each type and then each id: the row of `tags`, from 1, that it is about or first used by, or 0."""

def fingerprints(types: TypeRecords) -> bytearray:
    """A u64 for each record, which leaves out methods, static members and nested types.

    Definitions with one fingerprint have one layout, as far as their own records say. The converse does not hold.
    """
